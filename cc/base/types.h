// Element types and their conversions, shared by the CPU and CUDA loops.
#ifndef TF_ONEHOT_CC_BASE_TYPES_H_
#define TF_ONEHOT_CC_BASE_TYPES_H_

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define TF_ONEHOT_INLINE __host__ __device__ __forceinline__
#else
#define TF_ONEHOT_INLINE inline __attribute__((always_inline))
#endif

namespace tf_onehot {

// Every type of fixed size: its name here, its bytes and its name in
// TensorFlow. The complex ones are values only, never ids, and come last.
// clang-format off
#define TF_ONEHOT_FOR_EACH_TYPE(X) \
  X(kBool, 1, DT_BOOL)             \
  X(kInt8, 1, DT_INT8)             \
  X(kUint8, 1, DT_UINT8)           \
  X(kInt16, 2, DT_INT16)           \
  X(kUint16, 2, DT_UINT16)         \
  X(kInt32, 4, DT_INT32)           \
  X(kUint32, 4, DT_UINT32)         \
  X(kInt64, 8, DT_INT64)           \
  X(kUint64, 8, DT_UINT64)         \
  X(kHalf, 2, DT_HALF)             \
  X(kBfloat16, 2, DT_BFLOAT16)     \
  X(kFloat, 4, DT_FLOAT)           \
  X(kDouble, 8, DT_DOUBLE)         \
  X(kComplex64, 8, DT_COMPLEX64)   \
  X(kComplex128, 16, DT_COMPLEX128)
// clang-format on

#define TF_ONEHOT_NAME(name, bytes, dtype) name,
enum class Type { TF_ONEHOT_FOR_EACH_TYPE(TF_ONEHOT_NAME) };
#undef TF_ONEHOT_NAME

constexpr int SizeOf(Type type) {
#define TF_ONEHOT_SIZE(name, bytes, dtype) bytes,
  constexpr int kSizes[] = {TF_ONEHOT_FOR_EACH_TYPE(TF_ONEHOT_SIZE)};
#undef TF_ONEHOT_SIZE
  return kSizes[static_cast<int>(type)];
}

template <typename To, typename From>
TF_ONEHOT_INLINE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

template <typename T>
TF_ONEHOT_INLINE T Min(T a, T b) {
  return a < b ? a : b;
}

template <typename T>
TF_ONEHOT_INLINE T Max(T a, T b) {
  return a < b ? b : a;
}

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Multiplying by this hashes a number into the product's top bits.
constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

#include "cc/base/halves.h"

struct Half {
  uint16_t bits;

  TF_ONEHOT_INLINE explicit operator float() const {
    return Halves<float, uint32_t>::FromHalf(bits);
  }

  static TF_ONEHOT_INLINE Half From(float value) {
    return {static_cast<uint16_t>(Halves<float, uint32_t>::ToHalf(value))};
  }
};

struct Bfloat16 {
  uint16_t bits;

  TF_ONEHOT_INLINE explicit operator float() const {
    return Halves<float, uint32_t>::FromBfloat16(bits);
  }

  static TF_ONEHOT_INLINE Bfloat16 From(float value) {
    return {static_cast<uint16_t>(Halves<float, uint32_t>::ToBfloat16(value))};
  }
};

// The bytes of one output element of any type, little-endian.
struct Value {
  uint64_t low;
  uint64_t high = 0;
};

// Truncates `x` into [lowest, highest]; NaN becomes 0.
TF_ONEHOT_INLINE uint64_t Saturate(double x, int64_t lowest, uint64_t highest) {
  if (x >= static_cast<double>(highest)) return highest;
  if (x >= 0) return static_cast<uint64_t>(x);
  if (x > static_cast<double>(lowest)) return static_cast<int64_t>(x);
  return x < 0 ? lowest : 0;
}

// Converts a count or a sum of weights. Integer types saturate.
TF_ONEHOT_INLINE Value ToValue(double x, Type type) {
  switch (type) {
    case Type::kBool:
      return {x != 0};
    case Type::kInt8:
      return {Saturate(x, INT8_MIN, INT8_MAX)};
    case Type::kUint8:
      return {Saturate(x, 0, UINT8_MAX)};
    case Type::kInt16:
      return {Saturate(x, INT16_MIN, INT16_MAX)};
    case Type::kUint16:
      return {Saturate(x, 0, UINT16_MAX)};
    case Type::kInt32:
      return {Saturate(x, INT32_MIN, INT32_MAX)};
    case Type::kUint32:
      return {Saturate(x, 0, UINT32_MAX)};
    case Type::kInt64:
      return {Saturate(x, INT64_MIN, INT64_MAX)};
    case Type::kUint64:
      return {Saturate(x, 0, UINT64_MAX)};
    case Type::kHalf:
      return {Half::From(static_cast<float>(x)).bits};
    case Type::kBfloat16:
      return {Bfloat16::From(static_cast<float>(x)).bits};
    case Type::kFloat:
    case Type::kComplex64:
      return {BitCast<uint32_t>(static_cast<float>(x))};
    default:
      return {BitCast<uint64_t>(x)};
  }
}

// Reads `data[i]` of one of the four float types.
TF_ONEHOT_INLINE double LoadFloat(const void* data, Type type, int64_t i) {
  switch (type) {
    case Type::kHalf:
      return static_cast<float>(static_cast<const Half*>(data)[i]);
    case Type::kBfloat16:
      return static_cast<float>(static_cast<const Bfloat16*>(data)[i]);
    case Type::kFloat:
      return static_cast<const float*>(data)[i];
    default:
      return static_cast<const double*>(data)[i];
  }
}

// Calls `fn(T{})` with one of the four float types.
template <typename Fn>
auto WithFloat(Type type, Fn fn) {
  return type == Type::kHalf       ? fn(Half{})
         : type == Type::kBfloat16 ? fn(Bfloat16{})
         : type == Type::kFloat    ? fn(float{})
                                   : fn(double{});
}

// Encoders only copy values, so loops are specialised by element size: calls
// `fn(Word{})` with a plain type of `size` bytes.
template <typename Fn>
void WithWord(int size, Fn fn) {
  switch (size) {
    case 1:
      return fn(uint8_t{});
    case 2:
      return fn(uint16_t{});
    case 4:
      return fn(uint32_t{});
    case 8:
      return fn(uint64_t{});
    default:
      return fn(Value{});
  }
}

template <typename Word>
TF_ONEHOT_INLINE Word ToWord(Value value) {
  if constexpr (sizeof(Word) == sizeof(Value)) {
    return value;
  } else {
    return static_cast<Word>(value.low);
  }
}

// Sixteen bytes of copies of `word`.
template <typename Word>
TF_ONEHOT_INLINE Value Repeat(Word word) {
  if constexpr (sizeof(Word) == sizeof(Value)) {
    return word;
  } else {
    const uint64_t copies = word * (UINT64_MAX / static_cast<Word>(UINT64_MAX));
    return {copies, copies};
  }
}

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_BASE_TYPES_H_
