// The loops of choices.h, for one strip. They are for each_target.h. Each folds
// vectors of predictions lane by lane: a tile's lanes are positions, and a
// row's are classes, which are then folded too.

#include "cc/loss/tile.h"

template <typename In>
class Loops {
 public:
  // Looks for the labels among the `k` best or, if that is 0, for the best.
  static void Run(const Labelled& job, const Strip& strip, int64_t k,
                  bool blank, int64_t* out) {
    if (!Tile<In>::Holds(job)) {
      for (int i = 0; i < strip.count; ++i) {
        const Row<In> row(job, strip, i);
        out[i] = k ? InTop(row, strip.labels[i], k) : BestOf(row, blank);
      }
      return;
    }
    Tile<In> tiles;
    Int chosen[Strip::kMost];
    const Int classes = job.classes, most = std::min(k, job.classes);
    for (int i = 0; i < strip.count; i += 2 * kLanes) {
      const Vector* const tile = tiles.Read(job, strip, i);
      for (int half = 0; half < 2; ++half) {
        const int at = i + half * kLanes;
        const Ints each =
            k ? InTop(tile + half, classes, S::Labels(strip, at), most)
              : BestOf(tile + half, classes, blank);
        memcpy(chosen + at, &each, sizeof(each));
      }
    }
    std::copy_n(chosen, strip.count, out);
  }

 private:
  using Real = RealFor<In>;
  using V = Vectors<Real>;
  using S = StripVectors<Real>;
  using Vector = typename V::Vector;
  using Ints = typename V::Ints;
  using Int = typename V::Int;
  static constexpr int kLanes = V::kLanes;
  static constexpr Int kNone = kNoChoice;
  // A row is given up on, if its label is beaten, after so many classes.
  static constexpr int kRun = 64 * kLanes;

  // The largest comes first, and then its place, from the last class back. In
  // a tile that is quicker than carrying both.
  static TF_ONEHOT_INLINE Ints BestOf(const Vector* x, Int classes,
                                      bool blank) {
    Vector top = V::All(-V::kInfinity);
    for (Int c = 0; c < classes; ++c) top = V::Larger(x[2 * c], top);
    Ints best = Ints{} + kNone, place = Ints{} + classes;
    for (Int c = classes; c-- > 0;) {
      place -= 1;
      best = x[2 * c] == top ? place : best;
    }
    if (!blank) return top > -V::kInfinity ? best : Ints{} + kNone;
    Ints stands_out = top > 0;
    for (Int c = 0; c < classes; ++c) stands_out |= x[2 * c] < top;
    return stands_out ? best : Ints{} + kNone;
  }

  static int64_t BestOf(const Row<In>& row, bool blank) {
    Vector tops = V::All(-V::kInfinity), lows = V::All(V::kInfinity);
    Ints firsts = {};
    row.ForEach(NAN, [&](Vector x, int64_t c) {
      firsts = x > tops ? Ints{} + static_cast<Int>(c) : firsts;
      tops = V::Larger(x, tops);
      lows = x < lows ? x : lows;
    });
    Real top = -V::kInfinity, low = V::kInfinity;
    int64_t best = kNoChoice;
    for (int lane = 0; lane < kLanes; ++lane) {
      const int64_t c = int64_t{firsts[lane]} + lane;
      if (tops[lane] > top || (tops[lane] == top && c < best)) best = c;
      top = std::max(top, tops[lane]);
      low = std::min(low, lows[lane]);
    }
    return blank && !(low < top || top > 0) ? kNoChoice : best;
  }

  // -1 where class `c`, with `x`, comes before the label, with `own`.
  static TF_ONEHOT_INLINE Ints Beats(Vector x, Ints c, Vector own, Ints label) {
    return (x > own) | ((x == own) & (c < label));
  }

  static TF_ONEHOT_INLINE Ints InTop(const Vector* x, Int classes, Ints labels,
                                     Int k) {
    Vector own = V::All(NAN);
    for (Int c = 0; c < classes; ++c) own = labels == c ? x[2 * c] : own;
    Ints rank = {};
    for (Int c = 0; c < classes; ++c)
      rank -= Beats(x[2 * c], Ints{} + c, own, labels);
    return (own > -V::kInfinity) & (rank < k) ? labels : Ints{} + kNone;
  }

  static int64_t InTop(const Row<In>& row, int32_t label, int64_t k) {
    if (label < 0 || !(row[label] > -V::kInfinity)) return kNoChoice;
    const Vector own = V::All(row[label]);
    for (int64_t first = 0; first < row.size() && k > 0; first += kRun) {
      Ints ranks = {};
      const auto count = [&](Vector x, int64_t c) {
        ranks -= Beats(x, V::LaneNumbers(), own,
                       Ints{} + static_cast<Int>(label - c));
      };
      row.ForEach(NAN, count, first, first + kRun);
      for (int lane = 0; lane < kLanes; ++lane) k -= ranks[lane];
    }
    return k > 0 ? label : kNoChoice;
  }
};
