// The loops of class_sums.h for logits, on one strip. The softmax p is made as
// it is needed. If s is the gradient for p, that for the logits is
//
//   p * (s - sum(p * s)) + u * (p - t),
//
// where u is that for any cross-entropy, and t its target.

#include "cc/loss/exp_log.h"
#include "cc/loss/tile.h"

template <typename In>
class SoftmaxLoops {
  using Real = RealFor<In>;

 public:
  // Adds to `out`, which is [3, classes].
  static void Add(const ClassSumsJob& job, const Strip& strip, double* out) {
    const int64_t classes = job.classes;
    Terms terms;
    (!Tile<In>::Holds(job) ? AddRows
     : job.losses          ? AddTiles<true>
                           : AddTiles<false>)(job, strip, out, &terms);
    if (job.losses) WriteLosses(job, strip, terms);
    for (int i = 0; i < strip.count; ++i) {
      if (const int32_t label = strip.labels[i]; label >= 0) {
        out[classes + label] += terms.hits[i];
        out[2 * classes + label] += 1;
      }
    }
  }

  // `out` is the whole gradient.
  static void Spread(const ClassSumsJob& job, const Strip& strip,
                     const Real* for_sums, const Real* for_hits, In* out) {
    Slopes given;
    const Real* const for_losses = static_cast<const Real*>(job.for_losses);
    for (int i = 0; i < Strip::kMost; ++i) {
      const int32_t label = strip.labels[i];
      given.hits[i] = label >= 0 ? for_hits[label] : 0;
      given.losses[i] = !for_losses || label == Strip::kIgnored ? 0
                        : label == Strip::kBad ? NAN
                                               : for_losses[strip.first + i];
    }
    (Tile<In>::Holds(job) ? SpreadTiles : SpreadRows)(job, strip, for_sums,
                                                      given, out);
  }

 private:
  using V = Vectors<Real>;
  using S = StripVectors<Real>;
  using F = ExpLog<Real>;
  using Vector = typename V::Vector;
  using Ints = typename V::Ints;
  using Int = typename V::Int;
  using Doubles = typename V::Doubles;
  static constexpr int kLanes = V::kLanes;

  // For each position: its label's probability and, of the logits less their
  // peak, the sum of the powers, the label's and the mean.
  struct Terms {
    Real hits[Strip::kMost], totals[Strip::kMost], owns[Strip::kMost],
        means[Strip::kMost];
  };

  // For each position, the gradients for its hit and for its loss.
  struct Slopes {
    Real hits[Strip::kMost], losses[Strip::kMost];
  };

  static void WriteLosses(const ClassSumsJob& job, const Strip& strip,
                          const Terms& terms) {
    Real* const out = static_cast<Real*>(job.losses) + strip.first;
    const Real soft = job.smoothing, hard = 1 - job.smoothing;
    for (int i = 0; i < strip.count; i += kLanes) {
      const auto read = [&](const Real* x) {
        return V::Read(x + i, x + strip.count);
      };
      Vector loss = F::Log(read(terms.totals)) - hard * read(terms.owns);
      if (soft != 0) loss -= soft * read(terms.means);  // That may be infinite.
      const Ints labels = S::Labels(strip, i);
      loss = labels == Strip::kBad ? V::All(NAN) : loss;
      V::Write(labels != Strip::kIgnored ? loss : Vector{}, out + i,
               out + strip.count);
    }
  }

  // Turns every other vector from logits into powers, and gives their sum. It
  // calls `fn(gap, c)` on each logit less the peak, or on 0 if it is ignored.
  template <typename Fn>
  static TF_ONEHOT_INLINE Vector Raise(Vector* x, Int classes, Ints kept,
                                       Fn fn) {
    Vector peak = V::All(-V::kInfinity), total = {};
    for (Int c = 0; c < classes; ++c) peak = V::Larger(x[2 * c], peak);
    for (Int c = 0; c < classes; ++c) {
      const Vector gap = kept ? x[2 * c] - peak : Vector{};
      fn(gap, c);
      total += x[2 * c] = F::Exp(gap);
    }
    return total;
  }

  template <bool kHasLosses>
  static void AddTiles(const ClassSumsJob& job, const Strip& strip, double* out,
                       Terms* terms) {
    const Int classes = job.classes;
    const Real share = Real{1} / classes;
    Tile<In> tiles;
    Vector sums[Tile<In>::kMostPlanes];
    std::fill_n(sums, classes, Vector{});
    for (int i = 0; i < strip.count; i += 2 * kLanes) {
      Vector* const tile = tiles.Read(job, strip, i);
      for (int half = 0; half < 2; ++half) {
        const int at = i + half * kLanes;
        const Ints labels = S::Labels(strip, at),
                   kept = labels != Strip::kIgnored;
        Vector own = {}, mean = {};
        const Vector total =
            Raise(tile + half, classes, kept, [&](Vector gap, Int c) {
              own = labels == c ? gap : own;
              if (kHasLosses) mean += gap * share;
            });
        const Vector scale = kept ? 1 / total : Vector{};
        for (Int c = 0; c < classes; ++c) sums[c] += tile[2 * c + half] * scale;
        V::Write(F::Exp(own) * scale, terms->hits + at);
        V::Write(total, terms->totals + at);
        V::Write(own, terms->owns + at);
        V::Write(mean, terms->means + at);
      }
    }
    for (Int c = 0; c < classes; ++c)
      out[c] += V::Sum(__builtin_convertvector(sums[c], Doubles));
  }

  static void SpreadTiles(const ClassSumsJob& job, const Strip& strip,
                          const Real* for_sums, const Slopes& given, In* out) {
    const Int classes = job.classes;
    const Real hard = 1 - job.smoothing, soft = job.smoothing / classes;
    Tile<In> tiles;
    for (int i = 0; i < strip.count; i += 2 * kLanes) {
      Vector* const tile = tiles.Read(job, strip, i);
      for (int half = 0; half < 2; ++half) {
        const int at = i + half * kLanes;
        Vector* const x = tile + half;
        const Ints labels = S::Labels(strip, at),
                   kept = labels != Strip::kIgnored;
        Vector own = {}, mean = {};
        const Vector scale =
            1 / Raise(x, classes, kept, [&](Vector gap, Int c) {
              own = labels == c ? gap : own;
            });
        for (Int c = 0; c < classes; ++c) mean += x[2 * c] * for_sums[c];
        const Vector loss = V::Read(given.losses + at);
        const Vector hit = F::Exp(own) * scale * V::Read(given.hits + at);
        const Vector common = loss - mean * scale - hit;
        const Vector off = -loss * soft, on = off + hit - loss * hard;
        for (Int c = 0; c < classes; ++c) {
          const Vector slope = x[2 * c] * scale * (for_sums[c] + common) +
                               (labels == c ? on : off);
          x[2 * c] = kept ? slope : Vector{};
        }
      }
      tiles.Write(tile, job, strip, i, out);
    }
  }

  static TF_ONEHOT_INLINE Real PeakOf(const Row<In>& row) {
    Vector peaks = V::All(-V::kInfinity);
    row.ForEach(-V::kInfinity,
                [&](Vector x, int64_t) { peaks = V::Larger(x, peaks); });
    Real peak = peaks[0];
    for (int lane = 1; lane < kLanes; ++lane)
      peak = std::max(peak, peaks[lane]);
    return peak;
  }

  static void AddRows(const ClassSumsJob& job, const Strip& strip, double* out,
                      Terms* terms) {
    for (int i = 0; i < strip.count; ++i) {
      terms->totals[i] = terms->owns[i] = terms->means[i] = 0;
      if (strip.labels[i] == Strip::kIgnored) continue;
      const Row<In> row(job, strip, i);
      const Real peak = PeakOf(row);
      Doubles totals = {};
      row.ForEach(-V::kInfinity, [&](Vector x, int64_t) {
        totals += __builtin_convertvector(F::Exp(x - peak), Doubles);
      });
      const Real total = V::Sum(totals), scale = 1 / total;
      Doubles gaps = {};
      if (job.smoothing != 0) {
        row.ForEach(peak, [&](Vector x, int64_t) {
          gaps += __builtin_convertvector(x - peak, Doubles);
        });
      }
      row.ForEach(-V::kInfinity, [&](Vector x, int64_t c) {
        Real p[kLanes];
        V::Write(F::Exp(x - peak) * scale, p);
        for (int lane = 0, count = row.Count(c); lane < count; ++lane)
          out[c + lane] += p[lane];
      });
      const Real own = row[std::max(strip.labels[i], 0)] - peak;
      terms->hits[i] = F::Exp(V::All(own))[0] * scale;
      terms->totals[i] = total;
      terms->owns[i] = own;
      terms->means[i] = V::Sum(gaps) / job.classes;
    }
  }

  static void SpreadRows(const ClassSumsJob& job, const Strip& strip,
                         const Real* for_sums, const Slopes& given, In* out) {
    for (int i = 0; i < strip.count; ++i) {
      const Row<In> row(job, strip, i);
      const int64_t label = strip.labels[i];
      if (label == Strip::kIgnored) {
        for (int64_t c = 0; c < job.classes; c += kLanes)
          row.Write(Vector{}, c, out);
        continue;
      }
      const auto for_sum = [&](int64_t c) {
        return V::Read(for_sums + c, for_sums + job.classes);
      };
      const Real peak = PeakOf(row), loss = given.losses[i];
      Doubles totals = {}, means = {};
      row.ForEach(-V::kInfinity, [&](Vector x, int64_t c) {
        const Vector power = F::Exp(x - peak);
        totals += __builtin_convertvector(power, Doubles);
        means += __builtin_convertvector(power * for_sum(c), Doubles);
      });
      const Real scale = 1 / V::Sum(totals);
      const Real own = row[std::max<int64_t>(label, 0)] - peak;
      const Real hit = F::Exp(V::All(own))[0] * scale * given.hits[i];
      const Real common = loss - V::Sum(means) * scale - hit;
      const Real off = -loss * job.smoothing / job.classes;
      const Real on = off + hit - loss * (1 - job.smoothing);
      row.ForEach(-V::kInfinity, [&](Vector x, int64_t c) {
        const Ints is_own = V::LaneNumbers() == static_cast<Int>(label - c);
        row.Write(F::Exp(x - peak) * scale * (for_sum(c) + common) +
                      (is_own ? V::All(on) : V::All(off)),
                  c, out);
      });
    }
  }
};
