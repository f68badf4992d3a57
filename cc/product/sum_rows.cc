#include "cc/product/sum_rows.h"

#include <cstring>
#include <type_traits>

namespace tf_onehot::cpu {
namespace {

// As many sums as leave registers free on every instruction set.
constexpr int kMostVectors = 8;

template <typename Out>
void StoreNarrow(const float* sums, int count, Out* out) {
  for (int i = 0; i < count; ++i) out[i] = Out::From(sums[i]);
}

// Sums `kVectors` vectors of every row, from column `column` on.
template <typename In, int kLanes, int kVectors, typename Sum>
TF_ONEHOT_INLINE void SumColumns(const SumJob<Sum> job, int64_t column) {
  using Vector = typename Lanes<Sum, kLanes>::Vector;
  constexpr int kWidth = kLanes * kVectors;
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
        Vector x;
        Load<kLanes>(row + v * kLanes, x);
        sums[v] += e->value * x;
      }
    }
    const int64_t at = r * job.units + column;
    const auto store = [&](Sum* to) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        const Vector sum = sums[v];
        memcpy(to + v * kLanes, &sum, sizeof(sum));
      }
    };
    if (SizeOf(job.out_type) == sizeof(Sum)) {
      store(static_cast<Sum*>(job.out) + at);
    } else if constexpr (std::is_same_v<Sum, float>) {
      float staged[kWidth];
      store(staged);
      if (job.out_type == Type::kHalf) {
        StoreNarrow(staged, kWidth, static_cast<Half*>(job.out) + at);
      } else {
        StoreNarrow(staged, kWidth, static_cast<Bfloat16*>(job.out) + at);
      }
    }
  }
}

// Spreads `kVectors` vectors of every row, from column `column` on.
template <typename In, int kLanes, int kVectors, typename Sum>
TF_ONEHOT_INLINE void SpreadColumns(const SumJob<Sum> job, int64_t column) {
  using Vector = typename Lanes<Sum, kLanes>::Vector;
  Sum* const out = static_cast<Sum*>(job.out) + column;
  for (int64_t r = 0; r < job.rows.count; ++r) {
    const In* const in =
        static_cast<const In*>(job.in) + r * job.units + column;
    Vector terms[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      Vector x;
      Load<kLanes>(in + v * kLanes, x);
      terms[v] = x;
    }
    const Entry<Sum>* const end = job.rows.entries + job.rows.ends[r];
    for (auto* e = job.rows.entries + job.rows.begins[r]; e < end; ++e) {
      Sum* const row = out + e->index * job.units;
      const Sum value = e->value;
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        Vector sum;
        Load<kLanes>(row + v * kLanes, sum);
        sum += value * terms[v];
        memcpy(row + v * kLanes, &sum, sizeof(sum));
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

template <bool kSpreads, int kBytes, typename Sum>
TF_ONEHOT_INLINE void RunWith(const SumJob<Sum>& job) {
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

#ifdef __x86_64__
template <bool kSpreads, typename Sum>
__attribute__((target("avx2,fma"),
               flatten)) void RunWithAvx2(const SumJob<Sum>& job) {
  RunWith<kSpreads, 32>(job);
}

template <bool kSpreads, typename Sum>
__attribute__((target("avx512f,fma"), flatten)) void RunWithAvx512(
    const SumJob<Sum>& job) {
  RunWith<kSpreads, 64>(job);
}
#endif

template <bool kSpreads, typename Sum>
void Run([[maybe_unused]] int vector_bytes, const SumJob<Sum>& job) {
#ifdef __x86_64__
  if (vector_bytes == 64) return RunWithAvx512<kSpreads>(job);
  if (vector_bytes == 32) return RunWithAvx2<kSpreads>(job);
#endif
  RunWith<kSpreads, 16>(job);
}

}  // namespace

template <typename Sum>
void SumRows(int vector_bytes, const SumJob<Sum>& job) {
  Run<false>(vector_bytes, job);
}

template <typename Sum>
void SpreadRows(int vector_bytes, const SumJob<Sum>& job) {
  Run<true>(vector_bytes, job);
}

template void SumRows(int, const SumJob<float>&);
template void SumRows(int, const SumJob<double>&);
template void SpreadRows(int, const SumJob<float>&);
template void SpreadRows(int, const SumJob<double>&);

}  // namespace tf_onehot::cpu
