// A row of the product is a sum of the matrix's rows, one for each entry in
// that row of the encoding. A row of the gradient is likewise a sum of the
// upstream rows, one for each entry in that column. So the gradient sorts the
// entries by column, and then runs the same loop: no row is written twice, and
// no two threads share one.
#include "cc/product/product.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>
#include <utility>

namespace tf_onehot::cpu {
namespace {

// Entries in a task. Their list fits the first-level cache.
constexpr int64_t kTaskEntries = 1024;
// Listing an entry takes about as long as writing this many bytes.
constexpr int64_t kBytesPerEntry = 64;
// With more columns than this for each entry, a comparison sort of the entries
// is faster than a visit to every column.
constexpr int64_t kSparseColumns = 16;

template <typename Sum>
constexpr Type kTypeOf = sizeof(Sum) == 8 ? Type::kDouble : Type::kFloat;

// `ParallelFor`, for a function that allocates.
template <typename Fn>
void ParallelOrThrow(const Machine& machine, int64_t units, int64_t unit_bytes,
                     Fn fn) {
  std::atomic<bool> failed = false;
  ParallelFor(machine.threads, units, unit_bytes,
              [&](int64_t first, int64_t last) {
                try {
                  fn(first, last);
                } catch (const std::bad_alloc&) {
                  failed = true;
                }
              });
  if (failed) throw std::bad_alloc();
}

int64_t RowBytes(const ProductJob& job) { return job.units * SizeOf(job.type); }

void* OutRow(const ProductJob& job, int64_t row) {
  return static_cast<char*>(job.out) + row * RowBytes(job);
}

// On average, and at least 1.
int64_t EntriesPerRow(const ProductJob& job) {
  const Encoding& encoding = job.encoding;
  return std::max<int64_t>(
      1, CeilDiv(encoding.MostEntries(), std::max<int64_t>(encoding.rows, 1)));
}

// Reads rows [first, last), counted through all batches, a task at a time.
// Calls `fn(rows, product_row)`; an entry's index is a row of the matrix.
template <typename Sum, typename Fn>
void ReadRows(const Machine& machine, const ProductJob& job, int64_t first,
              int64_t last, Fn fn) {
  RowReader<Sum> reader(*machine.simd, job.encoding);
  const int64_t most = CeilDiv(kTaskEntries, EntriesPerRow(job));
  while (first < last) {
    const Batch batch = job.batch(first / job.batch_rows);
    const int64_t row = first % job.batch_rows;
    const int64_t count = std::min({most, last - first, job.batch_rows - row});
    fn(reader.Read(batch.encoding + row, count, batch.matrix),
       batch.product + row);
    first += count;
  }
}

// The same, calling `fn(matrix_row, entry)` with the product's row as index.
template <typename Sum, typename Fn>
void ReadEntries(const Machine& machine, const ProductJob& job, int64_t first,
                 int64_t last, Fn fn) {
  ReadRows<Sum>(machine, job, first, last, [=](Rows<Sum> rows, uint32_t row) {
    for (int64_t r = 0; r < rows.count; ++r, ++row) {
      const Entry<Sum>* const end = rows.entries + rows.ends[r];
      for (auto* e = rows.entries + rows.begins[r]; e < end; ++e) {
        fn(e->index, Entry<Sum>{row, e->value});
      }
    }
  });
}

template <typename Sum>
void MultiplyIn(const Machine& machine, const ProductJob& job) {
  // A row in cache is read faster than one is written.
  const int64_t row_cost =
      EntriesPerRow(job) * (kBytesPerEntry + RowBytes(job) / 2) + RowBytes(job);
  const auto sum = [&](Rows<Sum> rows, int64_t row) {
    SumRows<Sum>(job.vector_bytes, {rows, job.units, job.in, job.type,
                                    OutRow(job, row), job.type});
  };
  ParallelOrThrow(machine, job.batches * job.batch_rows, row_cost,
                  [&](int64_t first, int64_t last) {
                    ReadRows<Sum>(machine, job, first, last, sum);
                  });
}

// The entries of each row of the gradient, in the order of the encoding's rows.
template <typename Sum>
struct Sorted {
  Rows<Sum> Slice(int64_t first, int64_t count) const {
    return {entries.get(), &bounds[first], &bounds[first + 1], count};
  }

  std::unique_ptr<Entry<Sum>[]> entries;
  std::vector<int64_t> bounds;
  std::vector<uint32_t> rows;  // Which are listed, unless all are.
};

// Lists every row. Each piece of the encoding has counters of its own, and the
// sort is stable, so the number of pieces does not show in the result.
template <typename Sum>
Sorted<Sum> CountingSort(const Machine& machine, const ProductJob& job,
                         int64_t entries) {
  const int64_t width = job.matrix_rows, rows = job.batches * job.batch_rows;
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

// Lists only the rows that have entries.
template <typename Sum>
Sorted<Sum> ComparisonSort(const Machine& machine, const ProductJob& job) {
  std::vector<std::pair<uint32_t, Entry<Sum>>> all;
  ReadEntries<Sum>(
      machine, job, 0, job.batches * job.batch_rows,
      [&](uint32_t row, Entry<Sum> entry) { all.emplace_back(row, entry); });
  std::stable_sort(all.begin(), all.end(), [](const auto& a, const auto& b) {
    return a.first < b.first;
  });
  Sorted<Sum> sorted;
  sorted.entries.reset(new Entry<Sum>[all.size()]);
  for (size_t i = 0; i < all.size(); ++i) {
    sorted.entries[i] = all[i].second;
    if (i > 0 && all[i].first == all[i - 1].first) continue;
    sorted.rows.push_back(all[i].first);
    sorted.bounds.push_back(i);
  }
  sorted.bounds.push_back(all.size());
  return sorted;
}

// Cuts the sums into tasks of like size, however skewed the ids: short rows go
// together, and a long row is cut into partial sums, which are added last.
template <typename Sum>
void SumSorted(const Machine& machine, const ProductJob& job,
               const Sorted<Sum>& sorted) {
  struct Task {
    int64_t first, count;  // Short rows, or the partial sums of a long one.
    int64_t target;        // The first row of the gradient that it makes.
  };
  std::vector<Task> short_rows, long_rows;
  std::vector<int64_t> begins, ends;  // The entries of each partial sum.
  const std::vector<int64_t>& bounds = sorted.bounds;
  for (int64_t i = 0, size = bounds.size() - 1, work = 0; i < size; ++i) {
    const int64_t target = sorted.rows.empty() ? i : sorted.rows[i];
    const int64_t length = bounds[i + 1] - bounds[i];
    if (length > kTaskEntries) {
      long_rows.push_back({static_cast<int64_t>(begins.size()),
                           CeilDiv(length, kTaskEntries), target});
      for (int64_t at = bounds[i]; at < bounds[i + 1]; at += kTaskEntries) {
        begins.push_back(at);
        ends.push_back(std::min(at + kTaskEntries, bounds[i + 1]));
      }
    } else if (!short_rows.empty() && work < kTaskEntries &&
               short_rows.back().target + short_rows.back().count == target) {
      ++short_rows.back().count;
      work += length + 1;
    } else {
      short_rows.push_back({i, 1, target});
      work = length + 1;
    }
  }

  const int64_t partials = begins.size(), tasks = partials + short_rows.size();
  const std::unique_ptr<Sum[]> sums(new Sum[partials * job.units]);
  const auto sum = [&](int64_t first, int64_t last) {
    for (int64_t t = first; t < last; ++t) {
      if (t < partials) {
        const Rows<Sum> rows = {sorted.entries.get(), &begins[t], &ends[t], 1};
        SumRows<Sum>(job.vector_bytes, {rows, job.units, job.in, job.type,
                                        &sums[t * job.units], kTypeOf<Sum>});
      } else {
        const Task& task = short_rows[t - partials];
        SumRows<Sum>(job.vector_bytes,
                     {sorted.Slice(task.first, task.count), job.units, job.in,
                      job.type, OutRow(job, task.target), job.type});
      }
    }
  };
  const int64_t cost =
      (bounds.back() + bounds.size()) * (kBytesPerEntry + RowBytes(job)) / 2;
  ParallelFor(machine.threads, tasks, cost / (tasks + 1), sum);

  std::vector<Entry<Sum>> ones;
  for (uint32_t i = 0; i < partials; ++i) ones.push_back({i, 1});
  for (const Task& task : long_rows) {
    const int64_t end = task.first + task.count;
    SumRows<Sum>(job.vector_bytes, {{ones.data(), &task.first, &end, 1},
                                    job.units,
                                    sums.get(),
                                    kTypeOf<Sum>,
                                    OutRow(job, task.target),
                                    job.type});
  }
}

template <typename Sum>
void DifferentiateIn(const Machine& machine, const ProductJob& job) {
  const int64_t entries = job.batches * job.batch_rows * EntriesPerRow(job);
  if (entries >= job.matrix_rows / kSparseColumns) {
    return SumSorted(machine, job, CountingSort<Sum>(machine, job, entries));
  }
  ParallelFor(machine.threads, job.matrix_rows * RowBytes(job), 1,
              [&](int64_t first, int64_t last) {
                memset(static_cast<char*>(job.out) + first, 0, last - first);
              });
  SumSorted(machine, job, ComparisonSort<Sum>(machine, job));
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
