// The loops of update.h, for each_target.h. The compiler vectorises them.

// Rows lie far apart, so they are asked for this many ahead. The processor
// follows a long row by itself.
constexpr int64_t kRowsAhead = 8, kMostBytesAhead = 256, kLineBytes = 64;

template <bool kKeepsLargest, typename T>
TF_ONEHOT_INLINE void Adam(const T* numbers, int64_t units,
                           const T* __restrict g, T* __restrict w,
                           T* __restrict momentum, T* __restrict velocity,
                           T* __restrict largest) {
  const T size = numbers[0], share_1 = numbers[1], share_2 = numbers[2],
          epsilon = numbers[3];
  for (int64_t i = 0; i < units; ++i) {
    const T m = momentum[i] += (g[i] - momentum[i]) * share_1;
    T v = velocity[i] += (g[i] * g[i] - velocity[i]) * share_2;
    if constexpr (kKeepsLargest)
      v = largest[i] = largest[i] > v ? largest[i] : v;
    w[i] -= m * size / (std::sqrt(v) + epsilon);
  }
}

template <typename T>
TF_ONEHOT_INLINE void Adagrad(const T* numbers, int64_t units,
                              const T* __restrict g, T* __restrict w,
                              T* __restrict accumulator) {
  const T rate = numbers[0], epsilon = numbers[1];
  for (int64_t i = 0; i < units; ++i) {
    w[i] -= rate * g[i] / std::sqrt((accumulator[i] += g[i] * g[i]) + epsilon);
  }
}

template <bool kIsRoot, typename T>
TF_ONEHOT_INLINE void Ftrl(const T* numbers, int64_t units,
                           const T* __restrict g, T* __restrict w,
                           T* __restrict accumulator, T* __restrict linear) {
  const T rate = numbers[0], power = numbers[1], l1 = numbers[2],
          l2 = numbers[3], shrinkage = numbers[4];
  for (int64_t i = 0; i < units; ++i) {
    const T old = accumulator[i], sum = accumulator[i] = old + g[i] * g[i];
    const T before = kIsRoot ? std::sqrt(old) : std::pow(old, power);
    const T after = kIsRoot ? std::sqrt(sum) : std::pow(sum, power);
    const T z = linear[i] +=
        g[i] + shrinkage * w[i] - (after - before) / rate * w[i];
    const T clipped = z > l1 ? l1 : z < -l1 ? -l1 : z;
    w[i] = (clipped - z) / (after / rate + l2);
  }
}

template <Rule kRule, typename T>
void RunRule(const UpdateJob<T> job, int64_t first, int64_t last) {
  constexpr int kMatrices = MatricesOf(kRule);
  const int64_t units = job.units;
  const int64_t ahead = std::min<int64_t>(units, kMostBytesAhead / sizeof(T));
  for (int64_t r = first; r < last; ++r) {
    if (job.rows && r + kRowsAhead < job.count) {
      for (int m = 0; m < kMatrices; ++m) {
        const T* const row = job.matrices[m] + job.rows[r + kRowsAhead] * units;
        for (int64_t i = 0; i < ahead; i += kLineBytes / sizeof(T)) {
          __builtin_prefetch(row + i, 1);
        }
      }
    }
    const T* const g = job.gradient + r * units;
    typename Vectors<T>::Int is_touched = 0;
    for (int64_t i = 0; i < units; ++i) is_touched |= g[i] != 0;
    if (!is_touched) continue;

    T* at[kMostMatrices] = {};
    for (int m = 0; m < kMatrices; ++m) {
      at[m] = job.matrices[m] + (job.rows ? job.rows[r] : r) * units;
    }
    if constexpr (kRule == Rule::kAdagrad) {
      Adagrad(job.numbers, units, g, at[0], at[1]);
    } else if constexpr (kRule != Rule::kFtrl) {
      Adam<kRule == Rule::kAmsgrad>(job.numbers, units, g, at[0], at[1], at[2],
                                    at[3]);
    } else if (job.numbers[1] == T{0.5}) {
      Ftrl<true>(job.numbers, units, g, at[0], at[1], at[2]);
    } else {
      Ftrl<false>(job.numbers, units, g, at[0], at[1], at[2]);
    }
  }
}

template <typename T>
void Run(const UpdateJob<T>& job, int64_t first, int64_t last) {
  switch (job.rule) {
    case Rule::kAdam:
      return RunRule<Rule::kAdam>(job, first, last);
    case Rule::kAmsgrad:
      return RunRule<Rule::kAmsgrad>(job, first, last);
    case Rule::kAdagrad:
      return RunRule<Rule::kAdagrad>(job, first, last);
    case Rule::kFtrl:
      return RunRule<Rule::kFtrl>(job, first, last);
  }
}
