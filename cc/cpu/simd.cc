#include "cc/cpu/simd.h"

#include <cstring>
#include <type_traits>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tf_onehot::cpu {
namespace {

// The generic loops. Inlined into a function with a wider target, each is
// compiled again for that target.

TF_ONEHOT_INLINE const uint32_t* Decode(const Ids& ids, int64_t first,
                                        int count, uint32_t* scratch) {
  const int32_t ignored = ids.ignored;
  if (ignored < 0 && (ids.type == Type::kInt32 || ids.type == Type::kUint32)) {
    return static_cast<const uint32_t*>(ids.data) + first;
  }
  WithIds(ids, [=](const auto* data) {
    for (int i = 0; i < count; ++i) {
      scratch[i] = ToClass(data[first + i], ignored);
    }
  });
  return scratch;
}

template <typename Word, int kWords = 1>
TF_ONEHOT_INLINE void NarrowTo(const uint32_t* __restrict classes, int count,
                               uint32_t base, uint8_t* __restrict keys) {
  for (int64_t i = 0; i < count; ++i) {
    const Word key = static_cast<Word>(
        Min<uint32_t>(classes[i] - base, kNoKey) * 0x01010101u);
    for (int w = 0; w < kWords; ++w) {
      memcpy(keys + (i * kWords + w) * sizeof(Word), &key, sizeof(Word));
    }
  }
}

TF_ONEHOT_INLINE void Narrow(const uint32_t* classes, int count, uint32_t base,
                             int copies, uint8_t* keys) {
  switch (copies) {
    case 1:
      return NarrowTo<uint8_t>(classes, count, base, keys);
    case 2:
      return NarrowTo<uint16_t>(classes, count, base, keys);
    case 4:
      return NarrowTo<uint32_t>(classes, count, base, keys);
    case 8:
      return NarrowTo<uint32_t, 2>(classes, count, base, keys);
    default:
      return NarrowTo<uint32_t, 4>(classes, count, base, keys);
  }
}

template <typename Vector>
TF_ONEHOT_INLINE void Broadcast(const Value& pattern, Vector& vector) {
  const Value twice[2] = {pattern, pattern};
  memcpy(&vector, twice, sizeof(vector));
}

template <typename Vector>
TF_ONEHOT_INLINE void Fill(char* out, int64_t bytes, Value pattern) {
  const Value same = Repeat(static_cast<uint8_t>(pattern.low));
  if (pattern.low == same.low && pattern.high == same.high) {
    memset(out, static_cast<uint8_t>(pattern.low), bytes);
    return;
  }
  Vector vector;
  Broadcast(pattern, vector);
  constexpr int64_t kWidth = sizeof(Vector);
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kWidth <= bytes; i += kWidth) memcpy(out + i, &vector, kWidth);
  const Value twice[2] = {pattern, pattern};
  memcpy(out + i, twice, bytes - i);
}

template <typename Vector>
TF_ONEHOT_INLINE void Compare(const uint8_t* keys, int blocks, int first_key,
                              int planes, int run, const Paint& paint,
                              char* out) {
  constexpr int kWidth = sizeof(Vector);
  Vector off, flip;
  Broadcast(paint.off, off);
  Broadcast(paint.on, flip);
  flip ^= off;
  const Vector first = Vector{} + static_cast<uint8_t>(first_key);
  // A run's last vector spills into the next run, which then overwrites it.
  // Only those near the end of `out` need a partial store.
  int room = blocks * planes * run;
  for (int block = 0; block < blocks; ++block, keys += run) {
    Vector wanted = first;
    for (int j = 0; j < planes; ++j, wanted += 1, out += run, room -= run) {
      const int whole = Min(run, room - kWidth + 1);
      Vector v;
      int b = 0;
      for (; b < whole; b += kWidth) {
        memcpy(&v, keys + b, kWidth);
        v = (reinterpret_cast<Vector>(v == wanted) & flip) ^ off;
        memcpy(out + b, &v, kWidth);
      }
      if (__builtin_expect(b < run, 0)) {
        memcpy(&v, keys + b, kWidth);
        const Vector last =
            (reinterpret_cast<Vector>(v == wanted) & flip) ^ off;
        memcpy(out + b, &last, run - b);
      }
    }
  }
}

using Bytes16 = uint8_t __attribute__((vector_size(16)));

#ifdef __x86_64__
#define TF_ONEHOT_AVX2 __attribute__((target("avx2"), flatten))

using Bytes32 = uint8_t __attribute__((vector_size(32)));

template <auto kLoop, typename... Args>
TF_ONEHOT_AVX2 auto WithAvx2(Args... args) {
  return kLoop(args...);
}

TF_ONEHOT_AVX2 inline __m256i Load32(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

TF_ONEHOT_AVX2 inline __m256i Load16Twice(const void* from) {
  return _mm256_broadcastsi128_si256(
      _mm_loadu_si128(static_cast<const __m128i*>(from)));
}

TF_ONEHOT_AVX2 void Shuffle(const uint8_t* keys, const Step* steps,
                            int num_steps, int periods, int period_keys,
                            const Paint& paint, char* out) {
  const __m256i off = Load16Twice(&paint.off);
  const __m256i flip = _mm256_xor_si256(Load16Twice(&paint.on), off);
  for (int period = 0; period < periods; ++period, keys += period_keys) {
#pragma GCC unroll 2
    for (int i = 0; i < num_steps; ++i, out += kVectorBytes) {
      const Step& step = steps[i];
      const __m256i spread = _mm256_shuffle_epi8(
          Load16Twice(keys + step.first_key), Load32(step.source));
      const __m256i hot = _mm256_cmpeq_epi8(spread, Load32(step.key));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out),
                          _mm256_xor_si256(_mm256_and_si256(hot, flip), off));
    }
  }
}

// Only whole cache lines are streamed: a partial one is far slower than a
// store.
TF_ONEHOT_AVX2 void Stream(const char* from, int64_t bytes, char* out) {
  int64_t i = Min<int64_t>(bytes, -reinterpret_cast<uintptr_t>(out) % 64);
  memcpy(out, from, i);
  for (; i + 64 <= bytes; i += 64) {
    __m256i* line = reinterpret_cast<__m256i*>(out + i);
    _mm256_stream_si256(line, Load32(from + i));
    _mm256_stream_si256(line + 1, Load32(from + i + 32));
  }
  memcpy(out + i, from + i, bytes - i);
}

constexpr Simd kAvx2 = {
    "avx2",
    WithAvx2<Decode, const Ids&, int64_t, int, uint32_t*>,
    WithAvx2<Narrow, const uint32_t*, int, uint32_t, int, uint8_t*>,
    WithAvx2<Fill<Bytes32>, char*, int64_t, Value>,
    WithAvx2<Compare<Bytes32>, const uint8_t*, int, int, int, int, const Paint&,
             char*>,
    Shuffle,
    Stream,
    [] { _mm_sfence(); },
};
#endif  // __x86_64__

constexpr Simd kPortable = {
    "portable",       Decode,  Narrow,  Fill<Bytes16>,
    Compare<Bytes16>, nullptr, nullptr, nullptr,
};

}  // namespace

const Simd& PortableSimd() { return kPortable; }

const Simd& BestSimd() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return kAvx2;
#endif
  return kPortable;
}

}  // namespace tf_onehot::cpu
