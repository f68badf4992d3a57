// Vectors of floats, as the compiler's own types, which reach every
// instruction set.
#ifndef TF_ONEHOT_CC_BASE_VECTORS_H_
#define TF_ONEHOT_CC_BASE_VECTORS_H_

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cc/base/types.h"

namespace tf_onehot::cpu {

// The widest that this processor has: 16, 32 or 64 bytes.
inline int BestVectorBytes() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return 64;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return 32;
#endif
  return 16;
}

template <typename T, int kLanes>
struct Lanes {
  typedef T Vector __attribute__((vector_size(kLanes * sizeof(T))));
};

// GCC keeps a vector of one lane in memory, which takes three times as long.
template <typename T>
struct Lanes<T, 1> {
  using Vector = T;
};

// Vectors go by reference, since their ABI depends on the instruction set.
template <int kLanes, typename In, typename Vector>
TF_ONEHOT_INLINE void Load(const In* from, Vector& to) {
  if constexpr (std::is_floating_point_v<In>) {
    memcpy(&to, from, sizeof(to));
  } else if constexpr (kLanes == 1) {
    to = static_cast<float>(*from);
  } else {
    using Bits = typename Lanes<int32_t, kLanes>::Vector;
    using Unsigned = typename Lanes<uint32_t, kLanes>::Vector;
    typename Lanes<uint16_t, kLanes>::Vector narrow;
    memcpy(&narrow, from, sizeof(narrow));
    const Unsigned bits = __builtin_convertvector(narrow, Unsigned);
    if constexpr (std::is_same_v<In, Bfloat16>) {
      to = reinterpret_cast<Vector>(bits << 16);
    } else {
      // As `Half` converts itself. A shift of the sign makes each mask.
      const Bits rest = reinterpret_cast<Bits>(bits & 0x7fff);
      const Bits tiny = (rest - 0x400) >> 31, special = (0x7bff - rest) >> 31;
      const Vector subnormal = __builtin_convertvector(rest, Vector) * 0x1p-24f;
      const Bits rebiased = (rest << 13) + 0x38000000 + (special & 0x38000000);
      to = reinterpret_cast<Vector>(
          (reinterpret_cast<Bits>(subnormal) & tiny) | (rebiased & ~tiny) |
          reinterpret_cast<Bits>((bits & 0x8000) << 16));
    }
  }
}

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_BASE_VECTORS_H_
