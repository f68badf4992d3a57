#include "cc/update/update.h"

// The time goes to memory and to division, which wider vectors do not hasten.
#define TF_ONEHOT_NO_AVX512
#define TF_ONEHOT_LOOPS "cc/update/update_loops.h"
#include "cc/base/each_target.h"

namespace tf_onehot::cpu {
namespace {

// Fetching a row from anywhere takes as long as writing this many bytes.
constexpr int64_t kBytesPerFetch = 256;

}  // namespace

template <typename T>
void Update(const Machine& machine, const UpdateJob<T>& job) {
  const auto run = TF_ONEHOT_FOR_TARGET(machine.target, Run<T>);
  const int64_t row_cost =
      2 * job.units * sizeof(T) + (job.rows ? kBytesPerFetch : 0);
  ParallelFor(machine.threads, job.count, MatricesOf(job.rule) * row_cost,
              [&](int64_t first, int64_t last) { run(job, first, last); });
}

template void Update(const Machine&, const UpdateJob<float>&);
template void Update(const Machine&, const UpdateJob<double>&);

}  // namespace tf_onehot::cpu
