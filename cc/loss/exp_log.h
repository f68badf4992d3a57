// `exp` and `log` of a vector. Loops for each_target.h include this, so it has
// no guard.

template <typename Real>
class ExpLog {
  using V = Vectors<Real>;
  using Vector = typename V::Vector;
  using Int = typename V::Int;
  using Bits = typename V::Bits;

 public:
  // For x <= 0, or NaN. What would be subnormal may be 0.
  // With x = n * log(2) + r, this is 2^n times a short series in r.
  static TF_ONEHOT_INLINE Vector Exp(Vector x) {
    // At `lowest`, 2^n has all bits clear. Hiding the number from GCC lets it
    // use one instruction for the maximum.
    Int lowest = BitCast<Int>(static_cast<Real>(-kBias * M_LN2));
    asm("" : "+r"(lowest));
    x = V::Larger(V::All(BitCast<Real>(lowest)), x);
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
        (bits - reinterpret_cast<Bits>(V::All(M_SQRT1_2))) >> kFraction;
    const Vector m = reinterpret_cast<Vector>(bits - (power << kFraction));
    const Vector n = reinterpret_cast<Vector>(
                         power | reinterpret_cast<Bits>(V::All(kRounder))) -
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

 private:
  static constexpr bool kIsDouble = sizeof(Real) == 8;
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
};
