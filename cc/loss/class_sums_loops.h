// The loops of class_sums.h, for one strip. They are for each_target.h. A
// vector lies along one position's classes if they are last, and otherwise
// across one class's positions.

#include "cc/loss/softmax_sums_loops.h"

template <typename In>
class Loops {
 public:
  // Without `upstream`, adds to the doubles at `out`, which are [3, classes].
  // With it, writes the strip's part of the gradient at `out`.
  static void Run(const ClassSumsJob& job, const Strip& strip, int64_t sample,
                  const void* upstream, void* out) {
    if (upstream == nullptr) {
      double* const sums = static_cast<double*>(out);
      if (job.is_logits) {
        SoftmaxLoops<In>::Add(job, strip, sums);
      } else {
        (job.inner > 1 ? AddAcross : AddAlong)(job, strip, sums);
      }
      bool is_bad = false;
      for (int i = 0; i < strip.count; ++i)
        is_bad |= strip.labels[i] == Strip::kBad;
      if (is_bad) sums[job.classes] = NAN;
      return;
    }
    const Real* const for_sums =
        static_cast<const Real*>(upstream) + sample * job.classes;
    const Real* const for_hits = for_sums + job.samples * job.classes;
    if (job.is_logits) {
      return SoftmaxLoops<In>::Spread(job, strip, for_sums, for_hits,
                                      static_cast<In*>(out));
    }
    (job.inner > 1 ? SpreadAcross : SpreadAlong)(
        job, strip, for_sums, for_hits, static_cast<In*>(out) + strip.offset);
  }

 private:
  using Real = RealFor<In>;
  using V = Vectors<Real>;
  using S = StripVectors<Real>;
  using Vector = typename V::Vector;
  using Ints = typename V::Ints;
  using Int = typename V::Int;
  static constexpr int kLanes = V::kLanes;
  // Rows that are summed before the sums are carried in doubles.
  static constexpr int kRun = 64;

  struct Sums {
    Vector of[3];

    TF_ONEHOT_INLINE void Add(Vector x, Ints labels, Ints classes) {
      of[0] += labels != Strip::kIgnored ? x : Vector{};
      of[1] += labels == classes ? x : Vector{};
      of[2] += labels == classes ? V::All(1) : Vector{};
    }
  };

  static void AddAlong(const ClassSumsJob& job, const Strip& strip,
                       double* out) {
    const In* const all = static_cast<const In*>(job.predictions);
    const In *const x = all + strip.offset, *const end = all + job.size();
    const int64_t classes = job.classes;
    for (int first = 0; first < strip.count; first += kRun) {
      const int last = std::min(strip.count, first + kRun);
      for (int64_t c = 0; c < classes; c += kLanes) {
        const Ints lanes = V::LaneNumbers() + static_cast<Int>(c);
        Sums sums = {};
        for (int i = first; i < last; ++i) {
          V::Fetch(x, (i + kRun) * classes + c);
          sums.Add(V::Read(x + i * classes + c, end), Ints{} + strip.labels[i],
                   lanes);
        }
        const int count = std::min<int64_t>(kLanes, classes - c);
#pragma GCC unroll 3
        for (int kind = 0; kind < 3; ++kind) {
          Real parts[kLanes];
          V::Write(sums.of[kind], parts);
          for (int i = 0; i < count; ++i)
            out[kind * classes + c + i] += parts[i];
        }
      }
    }
  }

  static void AddAcross(const ClassSumsJob& job, const Strip& strip,
                        double* out) {
    const In* const all = static_cast<const In*>(job.predictions);
    const In* const end = all + job.size();
    for (Int c = 0; c < job.classes; ++c) {
      const In* const x = all + strip.offset + c * job.inner;
      Sums sums = {};
      for (int i = 0; i < strip.count; i += kLanes) {
        V::Fetch(x, job.inner + i);
        sums.Add(S::Read(strip, x, i, end), S::Labels(strip, i), Ints{} + c);
      }
#pragma GCC unroll 3
      for (int kind = 0; kind < 3; ++kind) {
        out[kind * job.classes + c] +=
            V::Sum(__builtin_convertvector(sums.of[kind], typename V::Doubles));
      }
    }
  }

  static TF_ONEHOT_INLINE Vector Slope(Vector for_sum, Vector for_hit,
                                       Ints labels, Ints classes) {
    const Vector slope = labels == classes ? for_sum + for_hit : for_sum;
    return labels != Strip::kIgnored ? slope : Vector{};
  }

  // A row may spill into the next, which is written later.
  static void SpreadAlong(const ClassSumsJob& job, const Strip& strip,
                          const Real* for_sums, const Real* for_hits, In* out) {
    const int64_t classes = job.classes;
    const In* const stop = out + strip.count * classes;
    const Real* const end =
        for_hits + (job.samples + 1) * classes;  // Within the counts' part.
    for (int i = 0, count = strip.count; i < count; ++i, out += classes) {
      const Ints label = Ints{} + strip.labels[i];
      for (int64_t c = 0; c < classes; c += kLanes) {
        V::Write(Slope(V::Read(for_sums + c, end), V::Read(for_hits + c, end),
                       label, V::LaneNumbers() + static_cast<Int>(c)),
                 out + c, stop);
      }
    }
  }

  static void SpreadAcross(const ClassSumsJob& job, const Strip& strip,
                           const Real* for_sums, const Real* for_hits,
                           In* out) {
    const int count = strip.count;
    for (Int c = 0; c < job.classes; ++c) {
      const Vector for_sum = V::All(for_sums[c]), for_hit = V::All(for_hits[c]);
      In* const to = out + c * job.inner;
      for (int i = 0; i < count; i += kLanes) {
        S::Write(Slope(for_sum, for_hit, S::Labels(strip, i), Ints{} + c),
                 strip, to, i);
      }
    }
  }
};
