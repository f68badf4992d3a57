// The loops of bytes.h, as `kLoops`, for each_target.h.

// How far ahead to prefetch. On a Cascade Lake, anything from 2 to 8 kB gave
// half as much again as plain or streaming stores.
constexpr int kAheadBytes = 4 << 10;

TF_ONEHOT_INLINE void Prefetch(const void* out, int64_t ahead) {
  // As a number, since it may lie past the end.
  __builtin_prefetch(
      reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(out) + ahead), 1);
}

#if TF_ONEHOT_BYTES < 64
using Vector = Lanes<uint8_t, kBytes>::Vector;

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

void Narrow(const uint32_t* classes, int count, uint32_t base, int copies,
            uint8_t* keys) {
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

TF_ONEHOT_INLINE void Broadcast(const Value& pattern, Vector& vector) {
  const Value twice[2] = {pattern, pattern};
  memcpy(&vector, twice, sizeof(vector));
}

void Fill(char* out, int64_t bytes, Value pattern) {
  Vector vector;
  Broadcast(pattern, vector);
  constexpr int64_t kWidth = sizeof(Vector);
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kWidth <= bytes; i += kWidth) memcpy(out + i, &vector, kWidth);
  const Value twice[2] = {pattern, pattern};
  memcpy(out + i, twice, bytes - i);
}

void Compare(const uint8_t* keys, int blocks, int first_key, int planes,
             int run, const Paint& paint, char* out) {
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

void Copy(const char* from, int64_t bytes, char* out) {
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
#endif

#if TF_ONEHOT_BYTES == 32
inline __m256i Load32(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

inline __m256i Load16Twice(const void* from) {
  return _mm256_broadcastsi128_si256(
      _mm_loadu_si128(static_cast<const __m128i*>(from)));
}

// Compilers do not find the saturating packs, which are twice as fast.
void NarrowByPacks(const uint32_t* classes, int count, uint32_t base,
                   int copies, uint8_t* keys) {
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

// Each line goes through all the periods, so that it stays in registers.
template <Stores kStores>
void Shuffle(const uint8_t* keys, const Line* lines, int num_lines, int periods,
             int period_keys, const Paint& paint, char* out) {
  const int64_t bytes = int64_t{periods} * num_lines * kLineBytes;
  const __m256i off = Load16Twice(&paint.off);
  const __m256i flip = _mm256_xor_si256(Load16Twice(&paint.on), off);
  for (int i = 0; i < num_lines; ++i) {
    const Line& line = lines[i];
    const __m256i source[] = {Load32(line.source), Load32(line.source + 32)};
    const __m256i key[] = {Load32(line.key), Load32(line.key + 32)};
    const int64_t first[] = {line.first_key[0], line.first_key[1],
                             line.first_key[2], line.first_key[3]};
    const uint8_t* from = keys;
    __m256i* to = reinterpret_cast<__m256i*>(out + i * kLineBytes);
    for (int n = periods; n > 0;
         --n, from += period_keys, to += 2 * num_lines) {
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
void Stream(const char* from, int64_t bytes, char* out) {
  int64_t i = Min<int64_t>(bytes, -reinterpret_cast<uintptr_t>(out) % 64);
  memcpy(out, from, i);
  for (; i + 64 <= bytes; i += 64) {
    __m256i* to = reinterpret_cast<__m256i*>(out + i);
    _mm256_stream_si256(to, Load32(from + i));
    _mm256_stream_si256(to + 1, Load32(from + i + 32));
  }
  memcpy(out + i, from + i, bytes - i);
}

void Fence() { _mm_sfence(); }

constexpr ByteLoops kLoops = {
    NarrowByPacks,
    Fill,
    Compare,
    Shuffle<Stores::kPlain>,
    Shuffle<Stores::kPrefetch>,
    Shuffle<Stores::kStream>,
    Copy,
    Stream,
    Fence,
};

#elif TF_ONEHOT_BYTES == 64
// One permute makes a whole line: on a Zen 5, a third less time while the
// output fits in a cache. Without VBMI, wider vectors gained nothing.
template <Stores kStores>
void Shuffle(const uint8_t* keys, const Line* lines, int num_lines, int periods,
             int period_keys, const Paint& paint, char* out) {
  const int64_t bytes = int64_t{periods} * num_lines * kLineBytes;
  const Value ons[] = {paint.on, paint.on, paint.on, paint.on};
  const Value offs[] = {paint.off, paint.off, paint.off, paint.off};
  const __m512i on = _mm512_loadu_si512(ons), off = _mm512_loadu_si512(offs);
  for (int i = 0; i < num_lines; ++i) {
    const __m512i source = _mm512_loadu_si512(lines[i].wide_source);
    const __m512i key = _mm512_loadu_si512(lines[i].key);
    const uint8_t* from = keys + lines[i].wide_first_key;
    char* to = out + i * kLineBytes;
    for (int n = periods; n > 0;
         --n, from += period_keys, to += num_lines * kLineBytes) {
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
constexpr ByteLoops kLoops = {
    avx2::NarrowByPacks,
    avx2::Fill,
    avx2::Compare,
    Shuffle<Stores::kPlain>,
    Shuffle<Stores::kPrefetch>,
    avx2::Shuffle<Stores::kStream>,
    avx2::Copy,
    avx2::Stream,
    avx2::Fence,
};

#else
#ifdef __aarch64__
// As on AVX2, with plain stores only.
void Shuffle(const uint8_t* keys, const Line* lines, int num_lines, int periods,
             int period_keys, const Paint& paint, char* out) {
  const auto load = [](const void* from) {
    return vld1q_u8(static_cast<const uint8_t*>(from));
  };
  const uint8x16_t on = load(&paint.on), off = load(&paint.off);
  for (int i = 0; i < num_lines; ++i) {
    const Line line = lines[i];
    const uint8_t* from = keys;
    uint8_t* to = reinterpret_cast<uint8_t*>(out) + i * kLineBytes;
    for (int n = periods; n > 0;
         --n, from += period_keys, to += num_lines * kLineBytes) {
      for (int at = 0; at < kLineBytes; at += kWindow) {
        const uint8x16_t window = load(from + line.first_key[at / kWindow]);
        const uint8x16_t hot = vceqq_u8(
            vqtbl1q_u8(window, load(line.source + at)), load(line.key + at));
        vst1q_u8(to + at, vbslq_u8(hot, on, off));
      }
    }
  }
}
#else
constexpr ByteLoops::Shuffle* Shuffle = nullptr;
#endif

constexpr ByteLoops kLoops = {
    Narrow, Fill, Compare, Shuffle, nullptr, nullptr, Copy, nullptr, nullptr,
};
#endif
