// The loops of cross_entropy.h, for one strip. They are for each_target.h.
//
// There are four ways to fill a vector:
//
// - Along: the classes are last. Each position's row is read twice, the second
//   time from the cache, while the next row is fetched.
// - Across: the classes are not last, so the positions lie side by side.
// - Turned: the classes are last, but too few to be worth adding up a vector's
//   lanes for each row. A tile of rows is transposed, and then read across.
// - Flat: the gradient of such rows, which needs no sums. A vector holds
//   whatever comes next in memory, through as many rows as that takes.

#include "cc/loss/exp_log.h"
#include "cc/loss/tile.h"

template <typename In>
class Loops {
 public:
  // Gives the losses if there is no `upstream`, and otherwise the gradient.
  static void Run(const CrossEntropyJob& job, const Strip& strip,
                  const void* upstream, void* out) {
    Loops loops(job, strip);
    if (upstream == nullptr)
      return loops.Losses(static_cast<Real*>(out) + strip.first);
    loops.Gradient(static_cast<const Real*>(upstream) + strip.first,
                   static_cast<In*>(out) + strip.offset);
  }

 private:
  using Real = RealFor<In>;
  using V = Vectors<Real>;
  using S = StripVectors<Real>;
  using F = ExpLog<Real>;
  using Vector = typename V::Vector;
  using Ints = typename V::Ints;
  using Int = typename V::Int;
  using Doubles = typename V::Doubles;
  static constexpr int kLanes = V::kLanes, kStrip = Strip::kMost;
  static constexpr int32_t kIgnored = Strip::kIgnored;

  static constexpr int kTileRows = Tile<In>::kRows;
  // Up to this many, a gradient along the rows would leave many lanes idle.
  static constexpr int kMostFlat = kBytes == 16 ? kLanes / 2 : 3 * kLanes;
  // Classes read across at once. Planes that lie a power of two apart compete
  // for the same lines of a cache, which has at least this many ways.
  static constexpr int kPlanes = 8;
  // Vectors of a row that are summed before the sum is carried.
  static constexpr int kRun = 16;

  Loops(const CrossEntropyJob& job, const Strip& strip)
      : job_(job),
        strip_(strip),
        classes_(job.classes),
        count_(strip.count),
        logits_(static_cast<const In*>(job.predictions) + strip.offset),
        end_(static_cast<const In*>(job.predictions) + job.size()) {
    // The lanes that fill the last tile are worked on, but never written out.
    for (int i = count_; i % kTileRows != 0; ++i) {
      weight_[i] = peak_[i] = total_[i] = on_[i] = off_[i] = 0;
    }
    const int32_t* const labels = strip.labels;
    for (int i = 0; i < count_; ++i)
      weight_[i] = labels[i] == Strip::kBad ? NAN : 1;
    const Real* const weights = static_cast<const Real*>(job.class_weights);
    for (int i = 0; i < count_ && job.weighted_classes > 0; ++i) {
      if (labels[i] >= 0 && labels[i] < job.weighted_classes)
        weight_[i] = weights[labels[i]];
    }
  }

  void Losses(Real* out) {
    if (job_.inner > 1) {
      const In *const x = logits_, *const end = end_;
      const auto read = [x, end, &strip = strip_](int64_t plane, int i) {
        return S::Read(strip, x + plane, i, end);
      };
      SumAcross(read, job_.inner, 0, count_, x + count_);
    } else if (Tile<In>::Holds(job_)) {
      Tile<In> tiles;
      for (int i = 0; i < count_; i += kTileRows) {
        const Real* const tile =
            reinterpret_cast<Real*>(tiles.Read(job_, strip_, i));
        const auto read = [tile](int64_t plane, int at) {
          return V::Read(tile + plane + at);
        };
        SumAcross(read, kTileRows, i, kTileRows,
                  logits_ + std::min(i + kTileRows, count_) * classes_);
      }
    } else {
      for (int i = 0; i < count_; ++i) SumAlong(i);
    }

    const int64_t inner = job_.inner;
    for (int i = 0; i < count_; ++i) {
      const int64_t place = strip_.PlaceOf(job_, i);
      on_[i] = static_cast<Real>(
          logits_[place + std::max(strip_.labels[i], 0) * inner]);
    }
    const Real soft = job_.smoothing, hard = 1 - job_.smoothing;
    Real* const peaks = static_cast<Real*>(job_.peaks) + strip_.first;
    Real* const totals = static_cast<Real*>(job_.totals) + strip_.first;
    for (int i = 0; i < count_; i += kLanes) {
      const Vector peak = V::Read(peak_ + i), total = V::Read(total_ + i);
      Vector loss = F::Log(total) - hard * (V::Read(on_ + i) - peak);
      if (soft != 0) loss -= soft * V::Read(off_ + i);  // That may be infinite.
      const Ints kept = S::Labels(strip_, i) != kIgnored;
      V::Write(kept ? loss * V::Read(weight_ + i) : Vector{}, out + i,
               out + count_);
      V::Write(kept ? peak : Vector{}, peaks + i, peaks + count_);
      V::Write(kept ? total : V::All(classes_), totals + i, totals + count_);
    }
  }

  void SumAlong(int i) {
    peak_[i] = total_[i] = off_[i] = 0;
    if (strip_.labels[i] == kIgnored) return;
    const int64_t classes = classes_, whole = classes / kLanes * kLanes;
    const In* const row = logits_ + i * classes;

    // The last vector overlaps the one before it.
    const Vector last = V::Read(row + classes - kLanes);
    Vector even = last, odd = V::Read(row + whole - kLanes);
    for (int64_t c = 0; c + kLanes < whole; c += 2 * kLanes) {
      even = V::Larger(V::Read(row + c), even);
      odd = V::Larger(V::Read(row + c + kLanes), odd);
    }
    even = V::Larger(even, odd);
    Real peak = even[0];
    for (int lane = 1; lane < kLanes; ++lane)
      peak = even[lane] > peak ? even[lane] : peak;

    const Real share = Real{1} / classes;
    const Ints is_new =
        V::LaneNumbers() >= static_cast<Int>(kLanes - (classes - whole));
    Vector total = is_new ? F::Exp(last - peak) : Vector{};
    Vector mean = is_new ? (last - peak) * share : Vector{};
    Doubles totals = {}, means = {};
    for (int64_t c = 0; c < whole; total = mean = Vector{}) {
      for (const int64_t stop = std::min(whole, c + kRun * kLanes); c < stop;
           c += kLanes) {
        V::Fetch(row, classes + c);
        const Vector gap = V::Read(row + c) - peak;
        total += F::Exp(gap);
        mean += gap * share;
      }
      totals += __builtin_convertvector(total, Doubles);
      means += __builtin_convertvector(mean, Doubles);
    }
    peak_[i] = peak;
    total_[i] = V::Sum(totals);
    off_[i] = V::Sum(means);
  }

  // For the strip's positions [at, at + count). `read(c * stride, i)` gives
  // class c of those from `at + i` on. Meanwhile it fetches as many logits from
  // `next`.
  template <typename Reader>
  TF_ONEHOT_INLINE void SumAcross(Reader read, int64_t stride, int at,
                                  int count, const In* next) {
    const int64_t classes = classes_;
    for (int64_t first = 0; first < classes; first += kPlanes) {
      const int64_t last = std::min(classes, first + kPlanes);
      for (int i = 0; i < count; i += kLanes) {
        Vector peak =
            first == 0 ? V::All(-V::kInfinity) : V::Read(peak_ + at + i);
        for (int64_t c = first; c < last; ++c) {
          peak = V::Larger(read(c * stride, i), peak);
        }
        V::Write(peak, peak_ + at + i);
      }
    }
    const Real share = Real{1} / classes;
    Doubles carried[kStrip / kLanes][2];
    for (int64_t first = 0; first < classes; first += kPlanes) {
      const int64_t last = std::min(classes, first + kPlanes);
      for (int i = 0; i < count; i += kLanes) {
        const Vector peak = V::Read(peak_ + at + i);
        Vector total = {}, mean = {};
        for (int64_t c = first; c < last; ++c) {
          V::Fetch(next, c * stride + i);
          const Vector gap = read(c * stride, i) - peak;
          total += F::Exp(gap);
          mean += gap * share;
        }
        if (classes > kPlanes) {
          auto& [totals, means] = carried[i / kLanes];
          if (first == 0) totals = means = Doubles{};
          totals += __builtin_convertvector(total, Doubles);
          means += __builtin_convertvector(mean, Doubles);
          if (last < classes) continue;
          total = __builtin_convertvector(totals, Vector);
          mean = __builtin_convertvector(means, Vector);
        }
        V::Write(total, total_ + at + i);
        V::Write(mean, off_ + at + i);
      }
    }
  }

  void Gradient(const Real* upstream, In* out) {
    const Real* const peaks =
        static_cast<const Real*>(job_.peaks) + strip_.first;
    const Real* const totals =
        static_cast<const Real*>(job_.totals) + strip_.first;
    const Real off = job_.smoothing / classes_;
    const Real on = 1 - job_.smoothing + job_.smoothing / classes_;
    for (int i = 0; i < count_; ++i) {
      const Real scale = upstream[i] * weight_[i];
      peak_[i] = peaks[i];
      weight_[i] = scale / totals[i];
      on_[i] = scale * on;
      off_[i] = scale * off;
    }

    if (job_.inner > 1) return SlopesAcross(out);
    if (classes_ <= kMostFlat) return SlopesFlat(out);
    for (int i = 0; i < count_; ++i)
      SlopesAlong(i, out + i * classes_, out + count_ * classes_);
  }

  // May spill into the next row, which is written later, but not past `stop`.
  TF_ONEHOT_INLINE void SlopesAlong(int i, In* out, const In* stop) const {
    const int64_t classes = classes_;
    if (strip_.labels[i] == kIgnored) {
      for (int64_t c = 0; c < classes; c += kLanes)
        V::Write(Vector{}, out + c, stop);
      return;
    }
    const In *const row = logits_ + i * classes, *const end = end_;
    const Vector on = V::All(on_[i]), off = V::All(off_[i]);
    const Real peak = peak_[i], weight = weight_[i];
    auto ahead =
        reinterpret_cast<typename V::Bits>(strip_.labels[i] - V::LaneNumbers());
    for (int64_t c = 0; c < classes; c += kLanes, ahead -= kLanes) {
      const Vector power = F::Exp(V::Read(row + c, end) - peak);
      V::Write(power * weight - (ahead == 0 ? on : off), out + c, stop);
    }
  }

  // The numbers of `kLanes` positions.
  struct Group {
    Ints labels;
    Vector peak, weight, on, off;

    TF_ONEHOT_INLINE Vector Slope(Vector x, Ints classes) const {
      const Vector slope =
          F::Exp(x - peak) * weight - (labels == classes ? on : off);
      return labels != kIgnored ? slope : Vector{};
    }
  };

  TF_ONEHOT_INLINE Group GroupAt(int i) const {
    return {S::Labels(strip_, i), V::Read(peak_ + i), V::Read(weight_ + i),
            V::Read(on_ + i), V::Read(off_ + i)};
  }

  void SlopesAcross(In* out) const {
    const int64_t stride = job_.inner;
    const int count = count_;
    const In *from = logits_, *const end = end_;
    for (Int c = 0; c < classes_; ++c) {
      for (int i = 0; i < count; i += kLanes) {
        V::Fetch(from, c * stride + stride + i);
        const Vector slope = GroupAt(i).Slope(
            S::Read(strip_, from + c * stride, i, end), Ints{} + c);
        S::Write(slope, strip_, out + c * stride, i);
      }
    }
  }

  // A group's rows fill `classes` vectors. Each lane takes its own row's
  // numbers.
  void SlopesFlat(In* out) const {
    const int classes = classes_;
    Ints rows[kMostFlat], columns[kMostFlat];
    for (int row = 0, i = 0; row < kLanes; ++row) {
      for (int c = 0; c < classes; ++c, ++i) {
        rows[i / kLanes][i % kLanes] = row;
        columns[i / kLanes][i % kLanes] = c;
      }
    }
    const In *const x = logits_, *const end = end_;
    for (int i = 0, at = 0, size = count_ * classes; at < size; i += kLanes) {
      const Group all = GroupAt(i);
      for (int v = 0; v < classes && at < size; ++v, at += kLanes) {
        const Ints row = rows[v];
        const Group own = {V::Take(all.labels, row), V::Take(all.peak, row),
                           V::Take(all.weight, row), V::Take(all.on, row),
                           V::Take(all.off, row)};
        V::Write(own.Slope(V::Read(x + at, end), columns[v]), out + at,
                 out + size);
      }
    }
  }

  const CrossEntropyJob& job_;
  const Strip& strip_;
  const int64_t classes_;
  const int count_;
  const In *const logits_, *const end_;

  // One of each for each position.
  //
  //             For the losses          For the gradient
  //   weight_   its class's, or NaN     that times upstream, over the total
  //   on_       its label's logit       what its label's class loses
  //   off_      mean(d)                 what every other class loses
  alignas(kBytes) Real peak_[kStrip], total_[kStrip], weight_[kStrip],
      on_[kStrip], off_[kStrip];
};
