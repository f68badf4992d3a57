// The scan that tells probabilities from logits.
#ifndef TF_ONEHOT_CC_LOSS_EXTREMES_H_
#define TF_ONEHOT_CC_LOSS_EXTREMES_H_

#include "cc/loss/strips.h"

namespace tf_onehot::cpu {

struct Range {
  double low = 0, high = 1;
};

// [0, 1], widened to hold every prediction that is neither ignored nor NaN.
Range Extremes(const Machine& machine, const Labelled& job);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_LOSS_EXTREMES_H_
