#include "cc/product/sorted.h"

#include "cc/product/walk.h"

namespace tf_onehot::cpu {

template <typename Sum>
void SumSorted(const Machine& machine, const ProductJob& job,
               const Sorted<Sum>& sorted) {
  struct Task {
    int64_t row;           // The first of the gradient's that it makes.
    int64_t first, count;  // Short rows, or the partial sums of a long one.
  };
  std::vector<Task> short_rows, long_rows;
  std::vector<int64_t> begins, ends;  // The entries of each partial sum.
  const std::vector<int64_t>& bounds = sorted.bounds;
  for (int64_t row = 0; row < job.matrix_rows;) {
    const int64_t first = row++;
    if (bounds[row] - bounds[first] > kTaskEntries) {
      long_rows.push_back({first, static_cast<int64_t>(begins.size()),
                           CeilDiv(bounds[row] - bounds[first], kTaskEntries)});
      for (int64_t at = bounds[first]; at < bounds[row]; at += kTaskEntries) {
        begins.push_back(at);
        ends.push_back(std::min(at + kTaskEntries, bounds[row]));
      }
      continue;
    }
    // Writing a row counts as one entry.
    while (row < job.matrix_rows &&
           bounds[row + 1] - bounds[first] + row - first <= kTaskEntries) {
      ++row;
    }
    short_rows.push_back({first, first, row - first});
  }

  const int64_t partials = begins.size(), tasks = partials + short_rows.size();
  const std::unique_ptr<Sum[]> sums(new Sum[partials * job.units]);
  const auto sum = [&](int64_t first, int64_t last) {
    for (int64_t t = first; t < last; ++t) {
      if (t < partials) {
        const Rows<Sum> rows = {sorted.entries.get(), &begins[t], &ends[t], 1};
        SumRows<Sum>(machine.target, {rows, job.units, job.in, job.type,
                                      &sums[t * job.units], kTypeOf<Sum>});
      } else {
        const Task& task = short_rows[t - partials];
        const Rows<Sum> rows = {sorted.entries.get(), &bounds[task.first],
                                &bounds[task.first + 1], task.count};
        SumRows<Sum>(machine.target, {rows, job.units, job.in, job.type,
                                      OutRow(job, task.row), job.type});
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
    SumRows<Sum>(machine.target, {{ones.data(), &task.first, &end, 1},
                                  job.units,
                                  sums.get(),
                                  kTypeOf<Sum>,
                                  OutRow(job, task.row),
                                  job.type});
  }
}

template void SumSorted(const Machine&, const ProductJob&,
                        const Sorted<float>&);
template void SumSorted(const Machine&, const ProductJob&,
                        const Sorted<double>&);

}  // namespace tf_onehot::cpu
