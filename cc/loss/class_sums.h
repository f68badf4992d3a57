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
  int64_t samples;         // Divides `outer`.
  bool is_logits = false;  // If so, the predictions are their softmax.

  // For logits, each position's cross-entropy may come from the same pass, as
  // cross_entropy.h has it but with no class weights. These are reals, or null:
  // where `ClassSums` writes it, and the gradient for it.
  void* losses = nullptr;
  const void* for_losses = nullptr;
  double smoothing = 0;
};

// How many doubles `ClassSums` works in.
int64_t ClassSumsScratch(const ClassSumsJob& job);

// Writes reals, [3, samples, classes], in the order above. They are the same
// bits on any number of threads.
void ClassSums(const Machine& machine, const ClassSumsJob& job, double* scratch,
               void* out);

// `upstream` is like that result. `gradient` is like the predictions, which are
// read only if they are logits.
void ClassSumsGradient(const Machine& machine, const ClassSumsJob& job,
                       const void* upstream, void* gradient);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_LOSS_CLASS_SUMS_H_
