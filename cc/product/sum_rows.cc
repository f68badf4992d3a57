#include "cc/product/sum_rows.h"

#define TF_ONEHOT_LOOPS "cc/product/sum_rows_loops.h"
#include "cc/base/each_target.h"

namespace tf_onehot::cpu {

template <typename Sum>
void SumRows(Target target, const SumJob<Sum>& job) {
  TF_ONEHOT_FOR_TARGET(target, Run<false, Sum>)(job);
}

template <typename Sum>
void SpreadRows(Target target, const SumJob<Sum>& job) {
  TF_ONEHOT_FOR_TARGET(target, Run<true, Sum>)(job);
}

template void SumRows(Target, const SumJob<float>&);
template void SumRows(Target, const SumJob<double>&);
template void SpreadRows(Target, const SumJob<float>&);
template void SpreadRows(Target, const SumJob<double>&);

}  // namespace tf_onehot::cpu
