// Vectors of floats, as the compiler's own types, and how they are read and
// written. each_target.h includes this once for each instruction set, so it has
// no guard.

#include "cc/base/halves.h"

constexpr int kBytes = TF_ONEHOT_BYTES;

template <typename T, int kLanes>
struct Lanes {
  typedef T Vector __attribute__((vector_size(kLanes * sizeof(T))));
};

// GCC keeps a vector of one lane in memory, which takes three times as long.
template <typename T>
struct Lanes<T, 1> {
  using Vector = T;
};

// The type in which numbers of a float type are worked on.
template <typename T>
using RealFor = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <typename Real, int kCount = kBytes / sizeof(Real)>
struct Vectors {
  static constexpr int kLanes = kCount;
  static constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

  using Int = std::conditional_t<sizeof(Real) == 8, int64_t, int32_t>;
  using Vector = typename Lanes<Real, kLanes>::Vector;
  using Ints = typename Lanes<Int, kLanes>::Vector;
  using Bits = typename Lanes<std::make_unsigned_t<Int>, kLanes>::Vector;
  // Long sums are carried in these, so that they stay accurate.
  using Doubles = typename Lanes<double, kLanes>::Vector;

  static TF_ONEHOT_INLINE Vector All(Real x) { return x - Vector{}; }

  // Passes over a NaN in `x`.
  static TF_ONEHOT_INLINE Vector Larger(Vector x, Vector y) {
    return x > y ? x : y;
  }

  static TF_ONEHOT_INLINE Ints LaneNumbers() {
    Ints numbers = {};
    for (int i = 0; i < kLanes; ++i) numbers[i] = i;
    return numbers;
  }

  static TF_ONEHOT_INLINE double Sum(const Doubles& x) {
    double parts[kLanes];
    memcpy(parts, &x, sizeof(x));
#pragma GCC unroll 4
    for (int half = kLanes / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) parts[i] += parts[half + i];
    }
    return parts[0];
  }

  // Reads a vector. Lanes at `end` and past it are 0.
  template <typename T>
  static TF_ONEHOT_INLINE Vector Read(const T* from, const T* end) {
    if (__builtin_expect(end - from >= kLanes, true)) return Read(from);
    T padded[kLanes] = {};
    CopyFew(from, end, padded);
    return Read(padded);
  }

  template <typename T>
  static TF_ONEHOT_INLINE Vector Read(const T* from) {
    if constexpr (std::is_same_v<T, Real>) {
      Vector x;
      memcpy(&x, from, sizeof(x));
      return x;
    } else if constexpr (kLanes == 1) {
      return static_cast<float>(*from);
    } else {
      Narrow narrow;
      memcpy(&narrow, from, sizeof(narrow));
      return Widen(narrow, T{});
    }
  }

  // Asks the cache for `base[i]`, which need not exist.
  template <typename T>
  static TF_ONEHOT_INLINE void Fetch(const T* base, int64_t i) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(base) + i * sizeof(T);
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
  }

  // Writes the lanes that lie before `end`.
  template <typename T>
  static TF_ONEHOT_INLINE void Write(Vector x, T* to, const T* end) {
    if (__builtin_expect(end - to >= kLanes, true)) return Write(x, to);
    T padded[kLanes];
    Write(x, padded);
    CopyFew(padded, padded + (end - to), to);
  }

  template <typename T>
  static TF_ONEHOT_INLINE void Write(Vector x, T* to) {
    if constexpr (std::is_same_v<T, Real>) {
      memcpy(to, &x, sizeof(x));
    } else if constexpr (kLanes == 1) {
      *to = T::From(x);
    } else {
      const Narrow narrow = Round(x, T{});
      memcpy(static_cast<void*>(to), &narrow, sizeof(narrow));
    }
  }

  // Lane i is lane `Pick(i)` of the two vectors, counted through both.
  template <int (*Pick)(int)>
  static TF_ONEHOT_INLINE Vector Shuffle(Vector a, Vector b) {
    return Shuffle<Pick>(a, b, std::make_integer_sequence<int, kLanes>());
  }

  // Lane i is `x[places[i]]`.
  template <typename V>
  static TF_ONEHOT_INLINE V Take(V x, Ints places) {
#ifdef __clang__
    V taken;
    for (int i = 0; i < kLanes; ++i) taken[i] = x[places[i]];
    return taken;
#else
    return __builtin_shuffle(x, places);
#endif
  }

 private:
  using Narrow = typename Lanes<uint16_t, kLanes>::Vector;
  using Convert = Halves<Vector, Bits>;

  template <typename T>
  __attribute__((noinline)) static void CopyFew(const T* from, const T* end,
                                                T* to) {
    std::copy(from, end, to);
  }

  template <int (*Pick)(int), int... i>
  static TF_ONEHOT_INLINE Vector Shuffle(Vector a, Vector b,
                                         std::integer_sequence<int, i...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Pick(i)...);
#else
    return __builtin_shuffle(a, b, Ints{Pick(i)...});
#endif
  }

  // x86 has instructions for float16. And with 16 lanes, GCC would change the
  // width of half a vector at a time.

  template <typename T>
  static TF_ONEHOT_INLINE Vector Widen(Narrow narrow, T) {
    constexpr bool kIsHalf = std::is_same_v<T, Half>;
#if TF_ONEHOT_BYTES > 16
    if constexpr (kIsHalf && kLanes == 8) {
      return _mm256_cvtph_ps(reinterpret_cast<__m128i>(narrow));
    } else if constexpr (kIsHalf && kLanes == 16) {
      return _mm512_maskz_cvtph_ps(-1, reinterpret_cast<__m256i>(narrow));
    } else if constexpr (kLanes == 16) {
      return Convert::FromBfloat16(reinterpret_cast<Bits>(
          _mm512_maskz_cvtepu16_epi32(-1, reinterpret_cast<__m256i>(narrow))));
    }
#endif
    const Bits bits = __builtin_convertvector(narrow, Bits);
    return kIsHalf ? Convert::FromHalf(bits) : Convert::FromBfloat16(bits);
  }

  template <typename T>
  static TF_ONEHOT_INLINE Narrow Round(Vector x, T) {
    constexpr bool kIsHalf = std::is_same_v<T, Half>;
#if TF_ONEHOT_BYTES > 16
    if constexpr (kIsHalf && kLanes == 8) {
      return reinterpret_cast<Narrow>(
          _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
    } else if constexpr (kIsHalf && kLanes == 16) {
      return reinterpret_cast<Narrow>(
          _mm512_maskz_cvtps_ph(-1, x, _MM_FROUND_TO_NEAREST_INT));
    } else if constexpr (kLanes == 16) {
      return reinterpret_cast<Narrow>(_mm512_maskz_cvtepi32_epi16(
          -1, reinterpret_cast<__m512i>(Convert::ToBfloat16(x))));
    }
#endif
    return __builtin_convertvector(
        kIsHalf ? Convert::ToHalf(x) : Convert::ToBfloat16(x), Narrow);
  }
};
