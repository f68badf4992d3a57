// Which class a position's predictions choose. Ties go to the first class, and
// neither NaN nor -inf is ever chosen.
#ifndef TF_ONEHOT_CC_METRIC_CHOICES_H_
#define TF_ONEHOT_CC_METRIC_CHOICES_H_

#include <cstdint>
#include <vector>

#include "cc/loss/strips.h"

namespace tf_onehot::cpu {

constexpr int64_t kNoChoice = -1;

// The best class of each position. The job needs no labels, and its predictions
// may be of any real type. With `blank`, none is chosen where all are equal and
// not above zero.
void BestClass(const Machine& machine, const Labelled& job, bool blank,
               int64_t* out);

// The same within each block of classes, as [outer, blocks, inner]. `starts`
// rise from 0 to the number of classes, which may be none.
void BestInBlocks(const Machine& machine, const Labelled& job, bool blank,
                  const std::vector<int64_t>& starts, int64_t* out);

// Each position's label, if that is among its `k` best classes.
void LabelInTop(const Machine& machine, const Labelled& job, int64_t k,
                int64_t* out);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_METRIC_CHOICES_H_
