// One step of an optimizer, in place, on each row whose gradient is not all
// zero. A row's result depends on that row alone.
#ifndef TF_ONEHOT_CC_UPDATE_UPDATE_H_
#define TF_ONEHOT_CC_UPDATE_UPDATE_H_

#include <cstdint>

#include "cc/base/machine.h"

namespace tf_onehot::cpu {

// Keras's, with these slots and numbers:
//
//   kAdam     momentum, velocity    step size, 1 - beta 1, 1 - beta 2, epsilon
//   kAmsgrad  and largest velocity  the same
//   kAdagrad  accumulator           rate, epsilon
//   kFtrl     accumulator, linear   rate, -power, l1, 2 * l2, 2 * shrinkage
enum class Rule { kAdam, kAmsgrad, kAdagrad, kFtrl };

constexpr int kMostMatrices = 4;

// The variable and its slots.
constexpr int MatricesOf(Rule rule) {
  return rule == Rule::kAdagrad ? 2 : rule == Rule::kAmsgrad ? 4 : 3;
}

constexpr int NumbersOf(Rule rule) {
  return rule == Rule::kAdagrad ? 2 : rule == Rule::kFtrl ? 5 : 4;
}

// All matrices are row-major and `units` wide, and none overlaps another.
template <typename T>
struct UpdateJob {
  Rule rule;
  const T* numbers;
  int64_t count, units;
  const T* gradient;
  // For each of the gradient's `count` rows, a distinct one of the matrices'.
  // Null if they are the same.
  const int64_t* rows;
  T* matrices[kMostMatrices];
};

// `T` is float or double.
template <typename T>
void Update(const Machine& machine, const UpdateJob<T>& job);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_UPDATE_UPDATE_H_
