// Conversions between float32 and the two half types, for one number or for a
// vector of them. `Bits` has 32 bits for each, a half's being the low 16.
// types.h includes this for numbers, and vectors.h again for each instruction
// set, so it has no guard.

template <typename Floats, typename Bits>
struct Halves {
  static TF_ONEHOT_INLINE Floats FromHalf(Bits half) {
    const Bits rest = half & 0x7fffu, rebiased = (rest << 13) + 0x38000000u;
    // Floats in [0.5, 1) are spaced like subnormal halves.
    const Bits subnormal = BitsOf(FloatsOf(rest | 0x3f000000u) - 0.5f);
    const Floats size = FloatsOf(rebiased);
    Bits bits = size < 0x1p-14f ? subnormal : rebiased;
    bits = size >= 0x1p16f ? rebiased + 0x38000000u : bits;
    return FloatsOf(bits | (half & 0x8000u) << 16);
  }

  static TF_ONEHOT_INLINE Floats FromBfloat16(Bits half) {
    return FloatsOf(half << 16);
  }

  // Both round to nearest, ties to even.

  static TF_ONEHOT_INLINE Bits ToHalf(Floats x) {
    const Bits rest = BitsOf(x) & 0x7fffffffu;
    const Floats size = FloatsOf(rest);
    Bits bits = (rest - 0x38000000u + 0xfffu + (rest >> 13 & 1u)) >> 13;
    bits = size < 0x1p-14f ? BitsOf(size + 0.5f) - 0x3f000000u : bits;
    bits = size >= 0x1p16f ? Bits{} + 0x7c00u : bits;
    bits = x == x ? bits : Bits{} + 0x7e00u;
    return bits | (BitsOf(x) >> 16 & 0x8000u);
  }

  static TF_ONEHOT_INLINE Bits ToBfloat16(Floats x) {
    const Bits bits = BitsOf(x);
    return x == x ? (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16
                  : Bits{} + 0x7fc0u;
  }

 private:
  // Not `BitCast`, which would pass a vector to another instruction set.
  static TF_ONEHOT_INLINE Bits BitsOf(Floats x) {
    Bits bits;
    memcpy(&bits, &x, sizeof(bits));
    return bits;
  }

  static TF_ONEHOT_INLINE Floats FloatsOf(Bits bits) {
    Floats x;
    memcpy(&x, &bits, sizeof(x));
    return x;
  }
};
