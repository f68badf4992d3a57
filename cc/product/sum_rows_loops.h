// The loops of sum_rows.h, for each_target.h.

// As many sums as leave registers free on every instruction set.
constexpr int kMostVectors = 8;

template <typename V, int kVectors, typename Out>
TF_ONEHOT_INLINE void WriteAll(const typename V::Vector (&sums)[kVectors],
                               Out* to) {
#pragma GCC unroll 8
  for (int v = 0; v < kVectors; ++v) V::Write(sums[v], to + v * V::kLanes);
}

// Sums `kVectors` vectors of every row, from column `column` on.
template <typename In, int kLanes, int kVectors, typename Sum>
TF_ONEHOT_INLINE void SumColumns(const SumJob<Sum> job, int64_t column) {
  using V = Vectors<Sum, kLanes>;
  using Vector = typename V::Vector;
  const In* const in = static_cast<const In*>(job.in) + column;
  for (int64_t r = 0; r < job.rows.count; ++r) {
    Vector sums[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) sums[v] = Vector{};
    const Entry<Sum>* const end = job.rows.entries + job.rows.ends[r];
    for (auto* e = job.rows.entries + job.rows.begins[r]; e < end; ++e) {
      const In* const row = in + e->index * job.units;
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        sums[v] += e->value * V::Read(row + v * kLanes);
      }
    }
    const int64_t at = r * job.units + column;
    if (SizeOf(job.out_type) == sizeof(Sum)) {
      WriteAll<V>(sums, static_cast<Sum*>(job.out) + at);
    } else if constexpr (std::is_same_v<Sum, float>) {
      if (job.out_type == Type::kHalf) {
        WriteAll<V>(sums, static_cast<Half*>(job.out) + at);
      } else {
        WriteAll<V>(sums, static_cast<Bfloat16*>(job.out) + at);
      }
    }
  }
}

// Spreads `kVectors` vectors of every row, from column `column` on.
template <typename In, int kLanes, int kVectors, typename Sum>
TF_ONEHOT_INLINE void SpreadColumns(const SumJob<Sum> job, int64_t column) {
  using V = Vectors<Sum, kLanes>;
  using Vector = typename V::Vector;
  Sum* const out = static_cast<Sum*>(job.out) + column;
  for (int64_t r = 0; r < job.rows.count; ++r) {
    const In* const in =
        static_cast<const In*>(job.in) + r * job.units + column;
    Vector terms[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) terms[v] = V::Read(in + v * kLanes);
    const Entry<Sum>* const end = job.rows.entries + job.rows.ends[r];
    for (auto* e = job.rows.entries + job.rows.begins[r]; e < end; ++e) {
      Sum* const row = out + e->index * job.units;
      const Sum value = e->value;
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        V::Write(V::Read(row + v * kLanes) + value * terms[v],
                 row + v * kLanes);
      }
    }
  }
}

// Takes as many columns at this width as it can, and then halves the width.
template <bool kSpreads, typename In, int kLanes, int kVectors, typename Sum>
TF_ONEHOT_INLINE void RunFrom(const SumJob<Sum>& job, int64_t column) {
  for (; column + kLanes * kVectors <= job.units; column += kLanes * kVectors) {
    if constexpr (kSpreads) {
      SpreadColumns<In, kLanes, kVectors>(job, column);
    } else {
      SumColumns<In, kLanes, kVectors>(job, column);
    }
  }
  if constexpr (kVectors > 1) {
    RunFrom<kSpreads, In, kLanes, kVectors / 2>(job, column);
  } else if constexpr (kLanes > 1) {
    RunFrom<kSpreads, In, kLanes / 2, 1>(job, column);
  }
}

template <bool kSpreads, typename Sum>
void Run(const SumJob<Sum>& job) {
  constexpr int kLanes = kBytes / sizeof(Sum);
  if constexpr (std::is_same_v<Sum, float>) {
    // Conversions need registers of their own.
    if (job.in_type == Type::kHalf) {
      return RunFrom<kSpreads, Half, kLanes, kMostVectors / 2>(job, 0);
    }
    if (job.in_type == Type::kBfloat16) {
      return RunFrom<kSpreads, Bfloat16, kLanes, kMostVectors / 2>(job, 0);
    }
  }
  RunFrom<kSpreads, Sum, kLanes, kMostVectors>(job, 0);
}
