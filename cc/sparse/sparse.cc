#include "cc/sparse/sparse.h"

#include <algorithm>
#include <atomic>
#include <new>
#include <numeric>
#include <utility>
#include <vector>

#include "cc/base/decode.h"

namespace tf_onehot::cpu {
namespace {

// Sorting an id takes about as long as writing this many bytes.
constexpr int kBytesPerId = 256;
// Estimates of the same for checking a coordinate, and for finding a row.
constexpr int kBytesPerCoordinate = 16, kBytesPerRow = 32;
// A bag is tallied rather than sorted if its classes reach no further than this
// for each id: a cell of the tally costs about 1 ns, and sorting an id 10
// to 50.
constexpr int kTallyCellsPerId = 8;

// Wraps for coordinates that lie outside.
int64_t RowOf(const Coordinates& c, int64_t i) {
  uint64_t row = 0;
  for (int64_t axis = 0; axis + 1 < c.rank; ++axis) {
    row = row * c.shape[axis] + c.data[i * c.rank + axis];
  }
  return row;
}

RowOrder Inspect(const Threads& threads, const Coordinates& coordinates) {
  std::atomic<bool> outside = false, mixed = false;
  const auto inspect = [&, c = coordinates](int64_t first, int64_t last) {
    bool strays = false, falls = false;
    int64_t previous = RowOf(c, std::max<int64_t>(first - 1, 0));
    for (int64_t i = first; i < last; ++i) {
      for (int64_t axis = 0; axis < c.rank; ++axis) {
        const int64_t at = c.data[i * c.rank + axis];
        strays |= (at < 0) | (at >= c.shape[axis]);
      }
      const int64_t row = RowOf(c, i);
      falls |= row < previous;
      previous = row;
    }
    if (strays) outside = true;
    if (falls) mixed = true;
  };
  if (coordinates.count > 0) {
    ParallelFor(threads, coordinates.count,
                kBytesPerCoordinate * coordinates.rank, inspect);
  }
  return outside ? RowOrder::kOutside
         : mixed ? RowOrder::kMixed
                 : RowOrder::kGrouped;
}

// Reduces `classes[0, n)`, all below `range`, to the distinct ones in order,
// with their `counts`. Returns how many those are. `tally` is all zeros between
// calls.
int64_t Reduce(uint32_t* classes, int64_t n, uint32_t range, int64_t* counts,
               std::vector<int64_t>& tally) {
  int64_t distinct = 0;
  if (range <= kTallyCellsPerId * n) {
    if (tally.size() < range) tally.resize(range);
    for (int64_t i = 0; i < n; ++i) ++tally[classes[i]];
    // The last class occurs, so no store here passes the last entry.
    for (uint32_t c = 0; c < range; ++c) {
      classes[distinct] = c;
      counts[distinct] = tally[c];
      distinct += tally[c] != 0;
      tally[c] = 0;
    }
    return distinct;
  }
  std::sort(classes, classes + n);
  for (int64_t i = 0, next = 0; i < n; i = next) {
    while (next < n && classes[next] == classes[i]) ++next;
    classes[distinct] = classes[i];
    counts[distinct++] = next - i;
  }
  return distinct;
}

}  // namespace

RowOrder GroupByRow(const Threads& threads, const Coordinates& coordinates,
                    int64_t* splits, int64_t* order) {
  const Coordinates c = coordinates;
  const RowOrder found = Inspect(threads, c);
  if (found == RowOrder::kGrouped) {
    // Each value is the bound of all rows since the one before it.
    ParallelFor(threads, c.count, kBytesPerRow,
                [=](int64_t first, int64_t last) {
                  int64_t row = first == 0 ? -1 : RowOf(c, first - 1);
                  for (int64_t i = first; i < last; ++i) {
                    for (const int64_t own = RowOf(c, i); row < own;)
                      splits[++row] = i;
                    order[i] = i;
                  }
                });
    const int64_t filled = c.count == 0 ? 0 : RowOf(c, c.count - 1) + 1;
    std::fill(splits + filled, splits + c.rows + 1, c.count);
  } else if (found == RowOrder::kMixed) {
    // A counting sort, in which each bound falls from its row's end to its
    // start.
    std::fill_n(splits, c.rows + 1, 0);
    for (int64_t i = 0; i < c.count; ++i) ++splits[RowOf(c, i)];
    std::partial_sum(splits, splits + c.rows + 1, splits);
    for (int64_t i = c.count - 1; i >= 0; --i) order[--splits[RowOf(c, i)]] = i;
  }
  return found;
}

RowOrder GroupByFilledRow(const Threads& threads,
                          const Coordinates& coordinates, int64_t* splits,
                          int64_t* order) {
  const Coordinates c = coordinates;
  const RowOrder found = Inspect(threads, c);
  if (found == RowOrder::kOutside) return found;
  std::iota(order, order + c.count, 0);
  if (found == RowOrder::kMixed) {
    int64_t* const rows = splits;  // Not yet in use.
    for (int64_t i = 0; i < c.count; ++i) rows[i] = RowOf(c, i);
    std::stable_sort(order, order + c.count,
                     [=](int64_t a, int64_t b) { return rows[a] < rows[b]; });
  }
  int64_t filled = 0;
  for (int64_t i = 0, previous = -1; i < c.count; ++i) {
    const int64_t row = RowOf(c, order[i]);
    if (std::exchange(previous, row) != row) splits[filled++] = i;
  }
  std::fill(splits + filled, splits + c.count + 1, c.count);
  return found;
}

int64_t BagCounts::BytesPerBag() const {
  return (num_ids_ / rows_ + 1) * kBytesPerId;
}

int64_t BagCounts::Count() {
  if (rows_ == 0) return 0;
  classes_.reset(new (std::nothrow) uint32_t[num_ids_]);
  counts_.reset(new (std::nothrow) int64_t[num_ids_]);
  first_entry_.reset(new (std::nothrow) int64_t[rows_ + 1]);
  if (!classes_ || !counts_ || !first_entry_) return -1;

  std::atomic<bool> ok = true;
  const auto count = [&](int64_t first, int64_t last) {
    uint32_t* next = &classes_[Start(first)];
    ForEachBatch(machine_.target, ids_, Start(first),
                 Start(last) - Start(first),
                 [&](const uint32_t* classes, int n) {
                   next = std::copy_n(classes, n, next);
                 });
    std::vector<int64_t> tally;
    try {
      for (int64_t row = first, start = Start(first); row < last; ++row) {
        const int64_t end = Start(row + 1);
        uint32_t* const bag = &classes_[start];
        uint32_t* const valid_end = std::remove_if(
            bag, bag + (end - start), [&](uint32_t c) { return c >= depth_; });
        const uint32_t range =
            bag == valid_end ? 0 : *std::max_element(bag, valid_end) + 1;
        first_entry_[row + 1] =
            Reduce(bag, valid_end - bag, range, &counts_[start], tally);
        start = end;
      }
    } catch (const std::bad_alloc&) {
      ok = false;
    }
  };
  ParallelFor(machine_.threads, rows_, BytesPerBag(), count);
  if (!ok) return -1;
  int64_t* const bounds = first_entry_.get();
  bounds[0] = 0;
  std::partial_sum(bounds, bounds + rows_ + 1, bounds);
  return bounds[rows_];
}

void BagCounts::Write(int64_t* cells, int64_t* counts, int64_t* entries) const {
  if (rows_ == 0) return;
  const auto write = [&](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) {
      const int64_t start = Start(row), base = first_entry_[row];
      const int64_t distinct = first_entry_[row + 1] - base;
      const uint32_t* const bag = &classes_[start];
      for (int64_t k = 0; k < distinct; ++k) {
        cells[2 * (base + k)] = row;
        cells[2 * (base + k) + 1] = bag[k];
        counts[base + k] = counts_[start + k];
      }
      if (entries == nullptr) continue;
      int64_t* entry = entries + start;
      ForEachBatch(machine_.target, ids_, start, Start(row + 1) - start,
                   [&](const uint32_t* classes, int n) {
                     for (int i = 0; i < n; ++i) {
                       const int64_t k =
                           std::lower_bound(bag, bag + distinct, classes[i]) -
                           bag;
                       *entry++ = classes[i] < depth_ ? base + k : -1;
                     }
                   });
    }
  };
  ParallelFor(machine_.threads, rows_, BytesPerBag(), write);
}

}  // namespace tf_onehot::cpu
