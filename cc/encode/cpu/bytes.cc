#include "cc/encode/cpu/bytes.h"

#include <cstring>

#include "cc/encode/cpu/stores.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif
#ifdef __aarch64__
#include <arm_neon.h>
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
  for (int block = 0; block < blocks; ++block, keys += run) {
    Vector wanted = first, head;
    memcpy(&head, keys, kWidth);
    if (run <= kWidth) {
#pragma GCC unroll 2
      for (int j = 0; j < planes; ++j, wanted += 1, out += run) {
        const Vector v =
            (reinterpret_cast<Vector>(head == wanted) & flip) ^ off;
        memcpy(out, &v, kWidth);
      }
      continue;
    }
    for (int j = 0; j < planes; ++j, wanted += 1, out += run) {
      for (int64_t b = 0; b < run; b += kWidth) {
        Vector v;
        memcpy(&v, keys + b, kWidth);
        v = (reinterpret_cast<Vector>(v == wanted) & flip) ^ off;
        memcpy(out + b, &v, kWidth);
      }
    }
  }
}

// How far ahead to prefetch. On a Cascade Lake, anything from 2 to 8 kB gave
// half as much again as plain or streaming stores.
constexpr int kAheadBytes = 4 << 10;

TF_ONEHOT_INLINE void Prefetch(const void* out, int64_t ahead) {
  // As a number, since it may lie past the end.
  __builtin_prefetch(
      reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(out) + ahead), 1);
}

template <typename Vector>
TF_ONEHOT_INLINE void Copy(const char* from, int64_t bytes, char* out) {
  int64_t i = 0;
  for (; i + 64 <= bytes; i += 64) {
    Prefetch(out + i, kAheadBytes);
    for (size_t k = 0; k < 64; k += sizeof(Vector)) {
      Vector v;
      memcpy(&v, from + i + k, sizeof(v));
      memcpy(out + i + k, &v, sizeof(v));
    }
  }
  memcpy(out + i, from + i, bytes - i);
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

// Compilers do not find the saturating packs, which are twice as fast.
TF_ONEHOT_AVX2 void NarrowAvx2(const uint32_t* classes, int count,
                               uint32_t base, int copies, uint8_t* keys) {
  const __m256i bases = _mm256_set1_epi32(base);
  const __m256i none = _mm256_set1_epi32(kNoKey);
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  int i = 0;
  for (; copies == 1 && i + 32 <= count; i += 32) {
    __m256i v[4];
    for (int k = 0; k < 4; ++k) {
      v[k] = _mm256_min_epu32(
          _mm256_sub_epi32(Load32(classes + i + 8 * k), bases), none);
    }
    const __m256i packed = _mm256_packus_epi16(_mm256_packus_epi32(v[0], v[1]),
                                               _mm256_packus_epi32(v[2], v[3]));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(keys + i),
                        _mm256_permutevar8x32_epi32(packed, order));
  }
  Narrow(classes + i, count - i, base, copies, keys + i);
}

// Each step goes through all the periods, so that it stays in registers.
template <Stores kStores>
TF_ONEHOT_AVX2 void Shuffle(const uint8_t* keys, const Step* steps,
                            int num_steps, int periods, int period_keys,
                            const Paint& paint, char* out) {
  const int64_t bytes = int64_t{periods} * num_steps * kStepBytes;
  const __m256i off = Load16Twice(&paint.off);
  const __m256i flip = _mm256_xor_si256(Load16Twice(&paint.on), off);
  for (int i = 0; i < num_steps; ++i) {
    const Step& step = steps[i];
    const __m256i source[] = {Load32(step.source), Load32(step.source + 32)};
    const __m256i key[] = {Load32(step.key), Load32(step.key + 32)};
    const int64_t first[] = {step.first_key[0], step.first_key[1],
                             step.first_key[2], step.first_key[3]};
    const uint8_t* from = keys;
    __m256i* to = reinterpret_cast<__m256i*>(out + i * kStepBytes);
    for (int n = periods; n > 0;
         --n, from += period_keys, to += 2 * num_steps) {
      // The same line of the next call, as the order within one is not linear.
      if (kStores == Stores::kPrefetch) Prefetch(to, bytes);
      for (int k = 0; k < 2; ++k) {
        const __m256i windows = _mm256_loadu2_m128i(
            reinterpret_cast<const __m128i*>(from + first[2 * k + 1]),
            reinterpret_cast<const __m128i*>(from + first[2 * k]));
        const __m256i hot =
            _mm256_cmpeq_epi8(_mm256_shuffle_epi8(windows, source[k]), key[k]);
        const __m256i v = _mm256_xor_si256(_mm256_and_si256(hot, flip), off);
        if (kStores == Stores::kStream) {
          _mm256_stream_si256(to + k, v);
        } else {
          _mm256_storeu_si256(to + k, v);
        }
      }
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
    NarrowAvx2,
    WithAvx2<Fill<Bytes32>, char*, int64_t, Value>,
    WithAvx2<Compare<Bytes32>, const uint8_t*, int, int, int, int, const Paint&,
             char*>,
    Shuffle<Stores::kPlain>,
    Shuffle<Stores::kPrefetch>,
    Shuffle<Stores::kStream>,
    WithAvx2<Copy<Bytes32>, const char*, int64_t, char*>,
    Stream,
    [] { _mm_sfence(); },
};

// One permute makes a whole line: on a Zen 5, a third less time while the
// output fits in a cache. Without VBMI, wider vectors gained nothing.
template <Stores kStores>
__attribute__((target("avx512bw,avx512vbmi"))) void ShuffleLines(
    const uint8_t* keys, const Step* steps, int num_steps, int periods,
    int period_keys, const Paint& paint, char* out) {
  const int64_t bytes = int64_t{periods} * num_steps * kStepBytes;
  const Value ons[] = {paint.on, paint.on, paint.on, paint.on};
  const Value offs[] = {paint.off, paint.off, paint.off, paint.off};
  const __m512i on = _mm512_loadu_si512(ons), off = _mm512_loadu_si512(offs);
  for (int i = 0; i < num_steps; ++i) {
    const __m512i source = _mm512_loadu_si512(steps[i].line_source);
    const __m512i key = _mm512_loadu_si512(steps[i].key);
    const uint8_t* from = keys + steps[i].line_first_key;
    char* to = out + i * kStepBytes;
    for (int n = periods; n > 0;
         --n, from += period_keys, to += num_steps * kStepBytes) {
      if (kStores == Stores::kPrefetch) Prefetch(to, bytes);
      // With a full mask, as GCC 12 warns falsely of the unmasked form.
      const __m512i spread = _mm512_maskz_permutexvar_epi8(
          ~__mmask64{0}, source, _mm512_loadu_si512(from));
      const __mmask64 hot = _mm512_cmpeq_epi8_mask(spread, key);
      _mm512_storeu_si512(to, _mm512_mask_blend_epi8(hot, off, on));
    }
  }
}

// The other loops wait for their stores, which are no faster when wider.
constexpr Simd kAvx512 = [] {
  Simd simd = kAvx2;
  simd.name = "avx512";
  simd.shuffle = ShuffleLines<Stores::kPlain>;
  simd.shuffle_and_prefetch = ShuffleLines<Stores::kPrefetch>;
  return simd;
}();
#endif  // __x86_64__

#ifdef __aarch64__
// As on AVX2, with plain stores only.
void Shuffle(const uint8_t* keys, const Step* steps, int num_steps, int periods,
             int period_keys, const Paint& paint, char* out) {
  const auto load = [](const void* from) {
    return vld1q_u8(static_cast<const uint8_t*>(from));
  };
  const uint8x16_t on = load(&paint.on), off = load(&paint.off);
  for (int i = 0; i < num_steps; ++i) {
    const Step step = steps[i];
    const uint8_t* from = keys;
    uint8_t* to = reinterpret_cast<uint8_t*>(out) + i * kStepBytes;
    for (int n = periods; n > 0;
         --n, from += period_keys, to += num_steps * kStepBytes) {
      for (int at = 0; at < kStepBytes; at += kWindow) {
        const uint8x16_t window = load(from + step.first_key[at / kWindow]);
        const uint8x16_t hot = vceqq_u8(
            vqtbl1q_u8(window, load(step.source + at)), load(step.key + at));
        vst1q_u8(to + at, vbslq_u8(hot, on, off));
      }
    }
  }
}

constexpr Simd kNeon = {
    "neon",  Decode,  Narrow,        Fill<Bytes16>, Compare<Bytes16>, Shuffle,
    nullptr, nullptr, Copy<Bytes16>, nullptr,       nullptr,
};
#endif  // __aarch64__

constexpr Simd kPortable = {
    "portable",       Decode,  Narrow,  Fill<Bytes16>,
    Compare<Bytes16>, nullptr, nullptr, nullptr,
    Copy<Bytes16>,    nullptr, nullptr,
};

}  // namespace

std::vector<const Simd*> SupportedSimd() {
  std::vector<const Simd*> sets = {&kPortable};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) sets.push_back(&kAvx2);
  if (__builtin_cpu_supports("avx512vbmi")) sets.push_back(&kAvx512);
#endif
#ifdef __aarch64__
  sets.push_back(&kNeon);
#endif
  return sets;
}

const Simd& BestSimd() {
  static const Simd* const best = SupportedSimd().back();
  return *best;
}

}  // namespace tf_onehot::cpu
