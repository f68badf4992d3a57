// What an id means, for every encoder and device.
#ifndef TF_ONEHOT_CC_BASE_IDS_H_
#define TF_ONEHOT_CC_BASE_IDS_H_

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "cc/base/types.h"

namespace tf_onehot {

struct Ids {
  const void* data;
  Type type;
  int32_t ignored;  // Lights nothing. Negative when there is no such id.
};

// Subnormals count as zero. TensorFlow's CPU threads and XLA flush them, so no
// stock form could tell them from zero.
TF_ONEHOT_INLINE bool IsNegligible(float x) { return fabsf(x) < FLT_MIN; }
TF_ONEHOT_INLINE bool IsNegligible(double x) { return fabs(x) < DBL_MIN; }

template <typename Id>
using Arithmetic = std::conditional_t<std::is_class_v<Id>, float, Id>;

// The class that `id` names, or 2^31 or more if it names none. Has no branch,
// so that loops over it vectorise.
template <typename Id>
TF_ONEHOT_INLINE uint32_t ToClass(Id id, int32_t ignored) {
  uint32_t result;
  if constexpr (std::is_integral_v<Id>) {
    result = static_cast<uint32_t>(id);
    if constexpr (sizeof(Id) == 8) {
      result |= 0u - (static_cast<uint32_t>(id >> 32) != 0);
    }
  } else if constexpr (std::is_same_v<Id, Half>) {
    // In fixed point, which takes a third of the steps of going through float.
    const uint32_t exponent = (id.bits >> 10) - 15u;  // 0 to 15 for [1, 65504].
    const uint32_t fixed = (0x400u | (id.bits & 0x3ffu)) << (exponent & 15);
    const uint32_t bad = (exponent > 15) | ((fixed & 0x3ffu) != 0);
    result = (fixed >> 10 | (0u - bad)) & (0u - ((id.bits & 0x7fffu) != 0));
#ifndef __CUDA_ARCH__  // There, this would spill registers.
  } else if constexpr (std::is_same_v<Id, Bfloat16>) {
    const uint32_t exponent = (id.bits >> 7) - 127u;  // 0 to 30 for [1, 2^31).
    const uint32_t digits = 0x80000000u | uint32_t{id.bits} << 24;
    const uint32_t bad =
        (exponent > 30) | (digits << 1 << (exponent & 31) != 0);
    result = (digits >> (~exponent & 31) | (0u - bad)) &
             (0u - ((id.bits & 0x7f80u) != 0));
#endif
  } else {
    using Float = Arithmetic<Id>;
    const Float x = static_cast<Float>(id);
    const Float bounded = Max(Float{-1}, Min(x, Float{0x1p31}));
    const int32_t whole =
        static_cast<int32_t>(bounded < Float{0x1p31} ? bounded : Float{-1});
    result = whole | (0u - !IsNegligible(x - static_cast<Float>(whole)));
  }
  return result | (0u - (result == static_cast<uint32_t>(ignored)));
}

// Whether `id` is that number, which need not be a class.
template <typename Id>
bool Equals(Id id, int64_t value) {
  if constexpr (std::is_integral_v<Id>) {
    return static_cast<int64_t>(id) == value;
  } else {
    const double x = static_cast<Arithmetic<Id>>(id);
    if (IsNegligible(static_cast<Arithmetic<Id>>(id))) return value == 0;
    return x == static_cast<double>(value) && x < 0x1p63 &&
           static_cast<int64_t>(x) == value;
  }
}

// Calls `fn` with the ids as a typed pointer.
template <typename Fn>
TF_ONEHOT_INLINE auto WithIds(const Ids& ids, Fn fn) {
  switch (ids.type) {
    case Type::kInt32:
      return fn(static_cast<const int32_t*>(ids.data));
    case Type::kInt64:
      return fn(static_cast<const int64_t*>(ids.data));
    case Type::kInt8:
      return fn(static_cast<const int8_t*>(ids.data));
    case Type::kInt16:
      return fn(static_cast<const int16_t*>(ids.data));
    case Type::kUint16:
      return fn(static_cast<const uint16_t*>(ids.data));
    case Type::kUint32:
      return fn(static_cast<const uint32_t*>(ids.data));
    case Type::kUint64:
      return fn(static_cast<const uint64_t*>(ids.data));
    case Type::kHalf:
      return fn(static_cast<const Half*>(ids.data));
    case Type::kBfloat16:
      return fn(static_cast<const Bfloat16*>(ids.data));
    case Type::kFloat:
      return fn(static_cast<const float*>(ids.data));
    case Type::kDouble:
      return fn(static_cast<const double*>(ids.data));
    default:  // uint8 and bool.
      return fn(static_cast<const uint8_t*>(ids.data));
  }
}

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_BASE_IDS_H_
