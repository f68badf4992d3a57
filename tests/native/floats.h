// Random choices, and floats of any type, for the tests of loops that sum.
#ifndef TF_ONEHOT_TESTS_NATIVE_FLOATS_H_
#define TF_ONEHOT_TESTS_NATIVE_FLOATS_H_

#include <random>
#include <vector>

#include "cc/base/types.h"

namespace tf_onehot::test {

using Cells = std::vector<double>;

inline std::mt19937_64 random(0);  // Hides the C function.

template <typename T>
T Pick(std::initializer_list<T> options) {
  return options.begin()[random() % options.size()];
}

inline std::vector<char> Pack(const Cells& values, Type type) {
  std::vector<char> bytes(values.size() * SizeOf(type));
  for (size_t i = 0; i < values.size(); ++i) {
    const Value value = ToValue(values[i], type);
    memcpy(&bytes[i * SizeOf(type)], &value, SizeOf(type));
  }
  return bytes;
}

}  // namespace tf_onehot::test

#endif  // TF_ONEHOT_TESTS_NATIVE_FLOATS_H_
