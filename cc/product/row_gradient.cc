// The gradient's rows that have entries. A radix sort groups those, since a
// counter for each row of the matrix would cost a pass over them all.
#include <numeric>
#include <utility>
#include <vector>

#include "cc/product/sorted.h"
#include "cc/product/walk.h"

namespace tf_onehot::cpu {
namespace {

// A digit's counters fit the first-level cache, and two digits name 16 million
// rows.
constexpr int kMostDigitBits = 12;
// Enough entries to be worth a thread.
constexpr int64_t kPieceEntries = 32768;

template <typename Sum>
struct Keyed {
  uint32_t row;
  Entry<Sum> entry;
};

// Consecutive runs of a list, one for each thread.
template <typename Sum>
using Pieces = std::vector<std::pair<const Keyed<Sum>*, const Keyed<Sum>*>>;

// A stable sort by one digit, so the number of pieces does not show.
template <typename Sum>
void SortByDigit(const Machine& machine, const Pieces<Sum>& pieces,
                 int64_t total, int shift, int bits, Keyed<Sum>* to) {
  const int64_t count = pieces.size(), digits = int64_t{1} << bits;
  std::vector<int64_t> cursors(count * digits);
  const auto for_each = [&](auto fn) {
    const auto run = [&, shift, mask = digits - 1](int64_t first,
                                                   int64_t last) {
      for (int64_t p = first; p < last; ++p) {
        int64_t* const own = &cursors[p * digits];
        for (auto [each, end] = pieces[p]; each < end; ++each) {
          fn(own[each->row >> shift & mask], *each);
        }
      }
    };
    ParallelFor(machine.threads, count, total / count * kBytesPerEntry, run);
  };
  for_each([](int64_t& seen, const Keyed<Sum>&) { ++seen; });
  for (int64_t digit = 0, start = 0; digit < digits; ++digit) {
    for (int64_t p = 0; p < count; ++p) {
      start += std::exchange(cursors[p * digits + digit], start);
    }
  }
  for_each([to](int64_t& cursor, const Keyed<Sum>& x) { to[cursor++] = x; });
}

// Gives the entries by row, and adds the rows that have any to `rows`.
template <typename Sum>
Sorted<Sum> Group(const Machine& machine, const ProductJob& job, int64_t most,
                  std::vector<uint32_t>* rows) {
  const int64_t given = job.encoding.rows;
  const int64_t count =
      std::clamp<int64_t>(most / kPieceEntries, 1, machine.threads.count);
  std::vector<std::vector<Keyed<Sum>>> lists(count);
  const auto list = [&](int64_t first, int64_t last) {
    for (int64_t p = first; p < last; ++p) {
      std::vector<Keyed<Sum>> own;
      own.reserve(most / count);
      ReadEntries<Sum>(
          machine, job, given * p / count, given * (p + 1) / count,
          [&](uint32_t row, Entry<Sum> entry) { own.push_back({row, entry}); });
      lists[p] = std::move(own);
    }
  };
  ParallelOrThrow(machine, count, most / count * kBytesPerEntry, list);

  Pieces<Sum> pieces;
  int64_t total = 0;
  for (const auto& each : lists) {
    pieces.emplace_back(each.data(), each.data() + each.size());
    total += each.size();
  }
  const int bits = 64 - __builtin_clzll((job.matrix_rows - 1) | 1);
  const int passes = CeilDiv(bits, kMostDigitBits),
            step = CeilDiv(bits, passes);
  std::unique_ptr<Keyed<Sum>[]> keyed;
  for (int pass = 0; pass < passes; ++pass) {
    std::unique_ptr<Keyed<Sum>[]> next(new Keyed<Sum>[total]);
    SortByDigit(machine, pieces, total, pass * step, step, next.get());
    lists.clear();
    keyed = std::move(next);
    for (int64_t p = 0; p < count; ++p) {
      pieces[p] = {keyed.get() + total * p / count,
                   keyed.get() + total * (p + 1) / count};
    }
  }

  Sorted<Sum> sorted = {std::unique_ptr<Entry<Sum>[]>(new Entry<Sum>[total]),
                        std::vector<int64_t>(total + 1)};
  rows->resize(total);
  int64_t distinct = 0;
  for (int64_t i = 0; i < total; ++i) {
    // The next row overwrites a repeat: no branch to mispredict.
    sorted.entries[i] = keyed[i].entry;
    sorted.bounds[distinct] = i;
    (*rows)[distinct] = keyed[i].row;
    distinct += i == 0 || keyed[i].row != keyed[i - 1].row;
  }
  rows->resize(distinct);
  sorted.bounds.resize(distinct + 1);
  sorted.bounds.back() = total;
  return sorted;
}

template <typename Sum>
void DifferentiateRowsIn(const Machine& machine, ProductJob job,
                         const std::function<ListedRows(int64_t)>& allocate) {
  const int64_t most = job.encoding.rows * EntriesPerRow(job);
  if (job.matrix_rows <= most) {  // Listing them all then costs less.
    const ListedRows out = allocate(job.matrix_rows);
    if (!(job.out = out.sums)) return;
    std::iota(out.rows, out.rows + job.matrix_rows, int64_t{0});
    return Differentiate(machine, job);
  }
  std::vector<uint32_t> rows;
  const Sorted<Sum> sorted = Group<Sum>(machine, job, most, &rows);
  const ListedRows out = allocate(job.matrix_rows = rows.size());
  if (!(job.out = out.sums)) return;
  std::copy(rows.begin(), rows.end(), out.rows);
  SumSorted(machine, job, sorted);
}

}  // namespace

void DifferentiateRows(const Machine& machine, const ProductJob& job,
                       const std::function<ListedRows(int64_t)>& allocate) {
  if (job.type == Type::kDouble)
    return DifferentiateRowsIn<double>(machine, job, allocate);
  DifferentiateRowsIn<float>(machine, job, allocate);
}

}  // namespace tf_onehot::cpu
