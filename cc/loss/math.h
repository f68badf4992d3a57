// Vectors of `kBytes` bytes, and their arithmetic. targets.h includes this
// once for each instruction set, so it has no guard.

template <typename Number>
struct Math {
  using Real = Number;
  static constexpr int kLanes = kBytes / sizeof(Real);
  static constexpr bool kIsDouble = sizeof(Real) == 8;
  static constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

  using Int = std::conditional_t<kIsDouble, int64_t, int32_t>;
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

  static TF_ONEHOT_INLINE Ints Labels(const Strip& strip, int i) {
    typename Lanes<int32_t, kLanes>::Vector labels;
    memcpy(&labels, strip.labels + i, sizeof(labels));
    return __builtin_convertvector(labels, Ints);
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

  // For x <= 0, or NaN. What would be subnormal may be 0.
  // With x = n * log(2) + r, this is 2^n times a short series in r.
  static TF_ONEHOT_INLINE Vector Exp(Vector x) {
    // At `lowest`, 2^n has all bits clear. Hiding the number from GCC lets it
    // use one instruction for the maximum.
    Int lowest = BitCast<Int>(static_cast<Real>(-kBias * M_LN2));
    asm("" : "+r"(lowest));
    x = Larger(All(BitCast<Real>(lowest)), x);
    const Vector biased = x * static_cast<Real>(M_LOG2E) + (kRounder + kBias);
    const Vector n = biased - (kRounder + kBias);
    // A fused multiply-add makes one part enough for a float.
    const Vector r = kIsDouble || kBytes == 16
                         ? x - n * kLog2Head - n * kLog2Tail
                         : x - n * static_cast<Real>(M_LN2);
    // Terms go in pairs, since it is their chain that sets the pace.
    const Vector square = r * r;
    constexpr int kDegree = kIsDouble ? 13 : 7;
    Vector series = r * Term(kDegree) + Term(kDegree - 1);
#pragma GCC unroll 6
    for (int i = kDegree - 2; i > 0; i -= 2) {
      series = series * square + (r * Term(i) + Term(i - 1));
    }
    return series * reinterpret_cast<Vector>(reinterpret_cast<Bits>(biased)
                                             << kFraction);
  }

  // For x >= 1, or NaN. With x = 2^n * m, and m within a factor of sqrt(2) of
  // 1, this is n * log(2) + 2 * atanh((m - 1) / (m + 1)).
  static TF_ONEHOT_INLINE Vector Log(Vector x) {
    const Bits bits = reinterpret_cast<Bits>(x);
    const Bits power =
        (bits - reinterpret_cast<Bits>(All(M_SQRT1_2))) >> kFraction;
    const Vector m = reinterpret_cast<Vector>(bits - (power << kFraction));
    const Vector n = reinterpret_cast<Vector>(
                         power | reinterpret_cast<Bits>(All(kRounder))) -
                     kRounder;
    const Vector z = (m - 1) / (m + 1), square = z * z;
    Vector series = {};
#pragma GCC unroll 10
    for (int i = kIsDouble ? 21 : 9; i > 1; i -= 2) {
      series = (series + Real{2} / i) * square;
    }
    const Vector log = n * kLog2Head + (2 * z + (z * series + n * kLog2Tail));
    return x >= 1 ? log : x;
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
#ifdef __x86_64__
    if constexpr (std::is_same_v<T, Half> && kBytes == 64) {
      return _mm512_maskz_cvtph_ps(
          -1, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
    } else if constexpr (std::is_same_v<T, Half> && kBytes == 32) {
      return _mm256_cvtph_ps(
          _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
    } else if constexpr (std::is_same_v<T, Bfloat16> && kBytes == 64) {
      // GCC would convert half a vector at a time, here and in `Write`.
      const __m256i narrow =
          _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
      return reinterpret_cast<Vector>(
          reinterpret_cast<Bits>(_mm512_maskz_cvtepu16_epi32(-1, narrow))
          << 16);
    }
#endif
    Vector x;
    Load<kLanes>(from, x);
    return x;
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
#ifdef __x86_64__
    } else if constexpr (std::is_same_v<T, Half> && kBytes == 64) {
      _mm256_storeu_si256(
          reinterpret_cast<__m256i*>(to),
          _mm512_maskz_cvtps_ph(-1, x, _MM_FROUND_TO_NEAREST_INT));
    } else if constexpr (std::is_same_v<T, Half> && kBytes == 32) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                       _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
    } else if constexpr (kBytes == 64) {
      const __m512i wide = reinterpret_cast<__m512i>(Round(x, T{}));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                          _mm512_maskz_cvtepi32_epi16(-1, wide));
#endif
    } else {
      using Narrow = typename Lanes<uint16_t, kLanes>::Vector;
      const Narrow narrow = __builtin_convertvector(Round(x, T{}), Narrow);
      memcpy(static_cast<void*>(to), &narrow, sizeof(narrow));
    }
  }

  // Reads a class's numbers for the positions from the strip's `i` on, where
  // `plane` holds that of its first.
  template <typename T>
  static TF_ONEHOT_INLINE Vector Read(const Strip& strip, const T* plane, int i,
                                      const T* end) {
    if (!strip.is_scattered) return Read(plane + i, end);
    T gathered[kLanes];
    for (int lane = 0; lane < kLanes; ++lane)
      gathered[lane] = plane[strip.places[i + lane]];
    return Read(gathered);
  }

  template <typename T>
  static TF_ONEHOT_INLINE void Write(Vector x, const Strip& strip, T* plane,
                                     int i) {
    if (!strip.is_scattered) return Write(x, plane + i, plane + strip.count);
    T lanes[kLanes];
    Write(x, lanes);
    const int count = std::min(kLanes, strip.count - i);
    for (int lane = 0; lane < count; ++lane)
      plane[strip.places[i + lane]] = lanes[lane];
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
  static constexpr int kFraction = std::numeric_limits<Real>::digits - 1;
  static constexpr int kBias = std::numeric_limits<Real>::max_exponent - 1;
  // Adding this rounds a small number, and leaves it in the lowest bits.
  static constexpr Real kRounder = Real{1.5} * (Int{1} << kFraction);
  // log(2) in two parts. The first has few bits, so its multiples are exact.
  static constexpr Real kLog2Head = 0x1.62e4p-1;
  static constexpr Real kLog2Tail = 0x1.7f7d1cf79abcap-20;

  // 1 / n!
  static constexpr Real Term(int n) {
    double factorial = 1;
    while (n > 1) factorial *= n--;
    return 1 / factorial;
  }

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

  // As `Bfloat16::From` and `Half::From` do.
  static TF_ONEHOT_INLINE Bits Round(Vector x, Bfloat16) {
    const Bits bits = reinterpret_cast<Bits>(x);
    return x == x ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : Bits{} + 0x7fc0;
  }

  static TF_ONEHOT_INLINE Bits Round(Vector x, Half) {
    const Bits rest = reinterpret_cast<Bits>(x) & 0x7fffffff;
    const Vector size = reinterpret_cast<Vector>(rest);
    Bits bits = (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13;
    bits = size < 0x1p-14f ? reinterpret_cast<Bits>(size + 0.5f) - 0x3f000000
                           : bits;
    bits = size >= 0x1p16f ? Bits{} + 0x7c00 : bits;
    bits = x == x ? bits : Bits{} + 0x7e00;
    return bits | (reinterpret_cast<Bits>(x) >> 16 & 0x8000);
  }
};

template <typename In>
using MathFor =
    Math<std::conditional_t<std::is_same_v<In, double>, double, float>>;
