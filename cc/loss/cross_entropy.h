// Softmax cross-entropy from ids, and its gradient.
//
// A position has logits x, one for each of C classes, and a label k. With
// smoothing s, its target is t = (1 - s) * one_hot(k) + s / C. Let
//
//   peak = max(x),  d = x - peak,  total = sum(exp(d)).
//
// Then log(softmax(x)) = d - log(total), and t adds up to 1, so
//
//   loss     = -sum(t * log(softmax(x)))
//            = log(total) - (1 - s) * d[k] - s * mean(d),
//   gradient = exp(d) / total - t.
//
// `peak` and `total` are kept for the gradient. Their log-sum-exp alone would
// not do: beside a peak of 1e4, float32 keeps three decimals of it.
#ifndef TF_ONEHOT_CC_LOSS_CROSS_ENTROPY_H_
#define TF_ONEHOT_CC_LOSS_CROSS_ENTROPY_H_

#include <cstdint>

#include "cc/loss/strips.h"

namespace tf_onehot::cpu {

// The predictions are logits.
struct CrossEntropyJob : Labelled {
  double smoothing;
  // Reals that multiply the loss of the first so many classes' positions.
  const void* class_weights;
  int64_t weighted_classes;
  // Reals. An ignored position's are 0 and `classes`, as if its logits were 0.
  void* peaks;
  void* totals;
};

// Results are the same bits on any number of threads.

// Writes the real `losses`, and the job's peaks and totals.
void CrossEntropy(const Machine& machine, const CrossEntropyJob& job,
                  void* losses);

// Reads those peaks and totals, and the losses' real gradients. `gradient` is
// like the logits.
void CrossEntropyGradient(const Machine& machine, const CrossEntropyJob& job,
                          const void* upstream, void* gradient);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_LOSS_CROSS_ENTROPY_H_
