// What the metrics need of each class. Over the positions that are not ignored,
// each with its weight:
//
//   chosen    adds up those where the class was chosen,
//   hits      those where it is the label as well, and
//   labelled  those where it is the label.
//
// A bad label makes the first class's last two NaN.
#ifndef TF_ONEHOT_CC_METRIC_TALLY_H_
#define TF_ONEHOT_CC_METRIC_TALLY_H_

#include <cstdint>

#include "cc/loss/strips.h"

namespace tf_onehot::cpu {

// It has no predictions, and `inner` is 1. `type` is that of its reals.
struct TallyJob : Labelled {
  const int64_t* choices;  // One that names no class is none.
  const void* weights;     // Reals.
  bool has_one_weight;
};

// How many doubles `Tally` works in.
int64_t TallyScratch(const TallyJob& job);

// Writes reals, [3, classes], in the order above. They are the same bits on any
// number of threads.
void Tally(const Machine& machine, const TallyJob& job, double* scratch,
           void* out);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_METRIC_TALLY_H_
