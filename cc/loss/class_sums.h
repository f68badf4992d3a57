// What Dice needs of each class in each sample, and its gradient. Over the
// sample's positions that are not ignored:
//
//   sums    adds up the class's predictions,
//   hits    adds up those where the class is the label, and
//   counts  is the number of such positions.
//
// A bad label makes its sample's first hit NaN.
#ifndef TF_ONEHOT_CC_LOSS_CLASS_SUMS_H_
#define TF_ONEHOT_CC_LOSS_CLASS_SUMS_H_

#include <cstdint>

#include "cc/loss/strips.h"

namespace tf_onehot::cpu {

struct ClassSumsJob : Labelled {
  int64_t samples;  // Divides `outer`.
};

// How many doubles `ClassSums` works in.
int64_t ClassSumsScratch(const ClassSumsJob& job);

// Writes reals, [3, samples, classes], in the order above. They are the same
// bits on any number of threads.
void ClassSums(const Machine& machine, const ClassSumsJob& job, double* scratch,
               void* out);

// `upstream` is like that result. `gradient` is like the predictions, which are
// not read.
void ClassSumsGradient(const Machine& machine, const ClassSumsJob& job,
                       const void* upstream, void* gradient);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_LOSS_CLASS_SUMS_H_
