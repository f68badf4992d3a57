// A row of the product is a sum of the matrix's rows, one for each entry in
// that row of the encoding. A row of the gradient is likewise a sum of the
// upstream rows, one for each entry in that column. It is made in one of two
// ways, neither of which needs atomics or minds how skewed the ids are:
//
// - Spreading cuts the batch into pieces, and adds each piece's upstream rows
//   into a gradient of its own. That suits a small matrix, or few entries.
// - Sorting orders the entries by column, and then runs the product's loop.
#include "cc/product/product.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cc/product/sorted.h"
#include "cc/product/walk.h"

namespace tf_onehot::cpu {
namespace {

// A piece has enough entries to be worth a thread, and enough for each row of
// the matrix to be worth clearing and adding up a copy of it.
constexpr int64_t kPieceEntries = 8192, kPieceEntriesPerRow = 4;
// The copies take no more than this, or than the upstream gradient does.
constexpr int64_t kCopyBytes = 4 << 20;
// Bounds the adding up, and so how many threads can spread.
constexpr int64_t kMostPieces = 64;
// With this many rows for each entry, most of the time goes to clearing them.
constexpr int64_t kRowsPerEntry = 4;
// One thread spreads this many entries in the time that several sort them.
constexpr int64_t kFewEntries = 32768;

template <typename Sum>
void MultiplyIn(const Machine& machine, const ProductJob& job) {
  // A row in cache is read faster than one is written.
  const int64_t row_cost =
      EntriesPerRow(job) * (kBytesPerEntry + RowBytes(job) / 2) + RowBytes(job);
  const auto sum = [&](Rows<Sum> rows, int64_t row) {
    SumRows<Sum>(machine.target, {rows, job.units, job.in, job.type,
                                  OutRow(job, row), job.type});
  };
  ParallelOrThrow(machine, job.encoding.rows, row_cost,
                  [&](int64_t first, int64_t last) {
                    ReadRows<Sum>(machine, job, first, last, sum);
                  });
}

template <typename Sum>
void Spread(const Machine& machine, const ProductJob& job, int64_t entries,
            int64_t pieces) {
  // The first piece's gradient is the output, if that has the type for it.
  const bool in_place = job.type == kTypeOf<Sum>;
  const int64_t size = job.matrix_rows * job.units;
  const std::unique_ptr<Sum[]> copies(new Sum[(pieces - in_place) * size]);
  const auto gradient_of = [&](int64_t piece) {
    return in_place && piece == 0 ? static_cast<Sum*>(job.out)
                                  : &copies[(piece - in_place) * size];
  };
  const auto clear = [](Sum* sums, int64_t count) {
    memset(sums, 0, count * sizeof(Sum));
  };
  if (pieces == 1) {
    ParallelFor(machine.threads, size, sizeof(Sum),
                [&](int64_t first, int64_t last) {
                  clear(gradient_of(0) + first, last - first);
                });
  }

  const int64_t rows = job.encoding.rows;
  const auto spread = [&](int64_t first, int64_t last) {
    for (int64_t p = first; p < last; ++p) {
      if (pieces > 1) clear(gradient_of(p), size);
      const auto add = [&](Rows<Sum> read, int64_t row) {
        const char* in = static_cast<const char*>(job.in) + row * RowBytes(job);
        SpreadRows<Sum>(machine.target, {read, job.units, in, job.type,
                                         gradient_of(p), kTypeOf<Sum>});
      };
      ReadRows<Sum>(machine, job, rows * p / pieces, rows * (p + 1) / pieces,
                    add);
    }
  };
  ParallelOrThrow(machine, pieces,
                  entries / pieces * (kBytesPerEntry + RowBytes(job)), spread);
  if (pieces == 1 && in_place) return;

  const auto add_up = [&](int64_t first, int64_t last) {
    Sum* const total = gradient_of(0);
    for (int64_t p = 1; p < pieces; ++p) {
      const Sum* const part = gradient_of(p);
      for (int64_t i = first; i < last; ++i) total[i] += part[i];
    }
    if (in_place) return;
    // A sum of one row converts it.
    const Entry<Sum> one = {0, 1};
    const int64_t bounds[] = {0, 1};
    char* const out = static_cast<char*>(job.out) + first * SizeOf(job.type);
    SumRows<Sum>(machine.target, {{&one, bounds, bounds + 1, 1},
                                  last - first,
                                  total + first,
                                  kTypeOf<Sum>,
                                  out,
                                  job.type});
  };
  ParallelFor(machine.threads, size, (pieces + 1) * sizeof(Sum), add_up);
}

// Each piece of the encoding has counters of its own, and the
// sort is stable, so the number of pieces does not show in the result.
template <typename Sum>
Sorted<Sum> CountingSort(const Machine& machine, const ProductJob& job,
                         int64_t entries) {
  const int64_t width = job.matrix_rows, rows = job.encoding.rows;
  const int64_t pieces =
      std::clamp<int64_t>(entries / width, 1, machine.threads.count);
  std::vector<int64_t> cursors(pieces * width);
  const auto for_each_piece = [&](auto fn) {
    const auto run = [&](int64_t first, int64_t last) {
      for (int64_t p = first; p < last; ++p) {
        int64_t* const own = &cursors[p * width];
        ReadEntries<Sum>(
            machine, job, rows * p / pieces, rows * (p + 1) / pieces,
            [=](uint32_t row, Entry<Sum> entry) { fn(own[row], entry); });
      }
    };
    ParallelOrThrow(machine, pieces, entries / pieces * kBytesPerEntry, run);
  };

  for_each_piece([](int64_t& count, Entry<Sum>) { ++count; });
  Sorted<Sum> sorted;
  sorted.bounds.resize(width + 1);
  int64_t total = 0;
  for (int64_t row = 0; row < width; ++row) {
    for (int64_t p = 0; p < pieces; ++p) {
      total += std::exchange(cursors[p * width + row], total);
    }
    sorted.bounds[row + 1] = total;
  }
  sorted.entries.reset(new Entry<Sum>[total]);
  for_each_piece([to = sorted.entries.get()](int64_t& cursor, Entry<Sum> e) {
    to[cursor++] = e;
  });
  return sorted;
}

template <typename Sum>
void DifferentiateIn(const Machine& machine, const ProductJob& job) {
  const int64_t rows = job.encoding.rows;
  const int64_t entries = rows * EntriesPerRow(job);
  const int64_t copy_bytes = job.matrix_rows * job.units * sizeof(Sum);
  const int64_t pieces =
      std::min({kMostPieces, entries / kPieceEntries,
                entries / kPieceEntriesPerRow / job.matrix_rows,
                std::max(kCopyBytes, rows * RowBytes(job)) / copy_bytes});
  // One piece does if the time goes to clearing rows, which all threads share.
  if (pieces > 1 ||
      entries <= std::max(kFewEntries, job.matrix_rows / kRowsPerEntry)) {
    return Spread<Sum>(machine, job, entries, std::max<int64_t>(pieces, 1));
  }
  SumSorted(machine, job, CountingSort<Sum>(machine, job, entries));
}

}  // namespace

void Multiply(const Machine& machine, const ProductJob& job) {
  if (job.type == Type::kDouble) return MultiplyIn<double>(machine, job);
  MultiplyIn<float>(machine, job);
}

void Differentiate(const Machine& machine, const ProductJob& job) {
  if (job.type == Type::kDouble) return DifferentiateIn<double>(machine, job);
  DifferentiateIn<float>(machine, job);
}

}  // namespace tf_onehot::cpu
