// Two ways to bring a strip's predictions into vectors, whatever their layout.
// Loops for each_target.h include this, so it has no guard.

#include "cc/loss/strip_vectors.h"

// Two vectors of positions, for each of a few classes: class c's are `2 * c`
// and the next.
template <typename In>
class Tile {
  using Real = RealFor<In>;
  using V = Vectors<Real>;
  using S = StripVectors<Real>;
  using Vector = typename V::Vector;
  static constexpr int kLanes = V::kLanes;

 public:
  static constexpr int kRows = 2 * kLanes;
  // Turning drew level with reading along at about this many classes.
  static constexpr int kMostTurned = 6 * kLanes;
  static constexpr int kMostPlanes = 256;

  static bool Holds(const Labelled& job) {
    return job.classes <= (job.inner > 1 ? kMostPlanes : kMostTurned);
  }

  // The strip's positions from `i` on. Lanes past its end hold anything.
  TF_ONEHOT_INLINE Vector* Read(const Labelled& job, const Strip& strip,
                                int i) {
    const In* const all = static_cast<const In*>(job.predictions);
    const In *const x = all + strip.offset, *const end = all + job.size();
    const int classes = job.classes;
    if (job.inner == 1) return Turn(x + i * classes, classes, end);
    const bool has_second = i + kLanes < strip.count;
    for (int c = 0; c < classes; ++c) {
      const In* const plane = x + c * job.inner;
      V::Fetch(plane, i + kAhead * kRows);
      first_[2 * c] = S::Read(strip, plane, i, end);
      first_[2 * c + 1] =
          has_second ? S::Read(strip, plane, i + kLanes, end) : Vector{};
    }
    return first_;
  }

  // Undoes `Read`, into a tensor like the predictions, and spoils the tile.
  TF_ONEHOT_INLINE void Write(Vector* tile, const Labelled& job,
                              const Strip& strip, int i, In* all) {
    In* const out = all + strip.offset;
    const int classes = job.classes;
    if (job.inner == 1) {
      return TurnBack(tile, classes, out + i * classes,
                      out + strip.count * classes);
    }
    for (int c = 0; c < classes; ++c) {
      S::Write(tile[2 * c], strip, out + c * job.inner, i);
      if (i + kLanes < strip.count)
        S::Write(tile[2 * c + 1], strip, out + c * job.inner, i + kLanes);
    }
  }

 private:
  // Tiles by which memory is fetched ahead.
  static constexpr int kAhead = 4;

  // Interleaving the halves of N numbers moves the one at i to 2 * i, modulo
  // N - 1. Doing so log2(R) times, for R rows of C, moves the one at r * C + c
  // to r * N + c * R, which is c * R + r: a transpose, whatever C is.
  //
  // AVX2 shuffles quickly only within each half of a vector. So there each half
  // is a part, with rows of its own, and is loaded and stored by itself.
  static constexpr int kParts = kBytes == 32 ? 2 : 1, kPart = kLanes / kParts;

  static constexpr int Low(int i) {
    return i / kPart * kPart + i % kPart / 2 + i % 2 * kLanes;
  }
  static constexpr int High(int i) { return Low(i) + kPart / 2; }
  static constexpr int Even(int i) {
    return i / kPart * kPart + 2 * i % kPart + 2 * (i % kPart) / kPart * kLanes;
  }
  static constexpr int Odd(int i) { return Even(i) + 1; }

  // A vector whose parts lie `gap` apart.
  static TF_ONEHOT_INLINE Vector ReadParts(const Real* x,
                                           [[maybe_unused]] int gap) {
#if TF_ONEHOT_BYTES == 32
    return reinterpret_cast<Vector>(
        _mm256_loadu2_m128(reinterpret_cast<const float*>(x + gap),
                           reinterpret_cast<const float*>(x)));
#else
    return V::Read(x);
#endif
  }

  static TF_ONEHOT_INLINE void WriteParts(Vector x, Real* to,
                                          [[maybe_unused]] int gap) {
#if TF_ONEHOT_BYTES == 32
    _mm256_storeu2_m128(reinterpret_cast<float*>(to + gap),
                        reinterpret_cast<float*>(to),
                        reinterpret_cast<__m256>(x));
#else
    V::Write(x, to);
#endif
  }

  TF_ONEHOT_INLINE Vector* Turn(const In* x, int half, const In* end) {
    const Real* rows = reinterpret_cast<const Real*>(x);
    if (!std::is_same_v<In, Real> || end - x < kRows * half) {
      for (int v = 0; v < 2 * half; ++v) {
        second_[v] =
            v * kLanes < end - x ? V::Read(x + v * kLanes, end) : Vector{};
      }
      rows = reinterpret_cast<const Real*>(second_);
    }
    Vector *to = first_, *from = second_;
    for (int v = 0; v < half; ++v) {
      V::Fetch(x, (kAhead * half + v) * kRows);
      const Vector a = ReadParts(rows + v * kPart, half * kPart);
      const Vector b =
          ReadParts(rows + half * kLanes + v * kPart, half * kPart);
      to[2 * v] = V::template Shuffle<Low>(a, b);
      to[2 * v + 1] = V::template Shuffle<High>(a, b);
    }
    for (int done = 2; done < 2 * kPart; done *= 2) {
      std::swap(from, to);
      for (int v = 0; v < half; ++v) {
        const Vector a = from[v], b = from[half + v];
        to[2 * v] = V::template Shuffle<Low>(a, b);
        to[2 * v + 1] = V::template Shuffle<High>(a, b);
      }
    }
    return to;
  }

  TF_ONEHOT_INLINE void TurnBack(Vector* from, int half, In* out,
                                 const In* stop) {
    Vector* to = from == first_ ? second_ : first_;
    for (int done = 2; done < 2 * kPart; done *= 2, std::swap(from, to)) {
      for (int v = 0; v < half; ++v) {
        const Vector a = from[2 * v], b = from[2 * v + 1];
        to[v] = V::template Shuffle<Even>(a, b);
        to[half + v] = V::template Shuffle<Odd>(a, b);
      }
    }
    const bool is_direct =
        std::is_same_v<In, Real> && stop - out >= kRows * half;
    Real* const rows =
        is_direct ? reinterpret_cast<Real*>(out) : reinterpret_cast<Real*>(to);
    for (int v = 0; v < half; ++v) {
      const Vector a = from[2 * v], b = from[2 * v + 1];
      WriteParts(V::template Shuffle<Even>(a, b), rows + v * kPart,
                 half * kPart);
      WriteParts(V::template Shuffle<Odd>(a, b),
                 rows + half * kLanes + v * kPart, half * kPart);
    }
    if (is_direct) return;
    for (int v = 0; v < 2 * half && v * kLanes < stop - out; ++v)
      V::Write(to[v], out + v * kLanes, stop);
  }

  Vector first_[2 * kMostPlanes], second_[2 * kMostTurned];
};

// One position's classes, where there are too many for a tile.
template <typename In>
class Row {
  using Real = RealFor<In>;
  using V = Vectors<Real>;
  using Vector = typename V::Vector;
  static constexpr int kLanes = V::kLanes;

 public:
  Row(const Labelled& job, const Strip& strip, int i)
      : classes_(job.classes),
        stride_(job.inner),
        first_(strip.offset + strip.PlaceOf(job, i)),
        x_(static_cast<const In*>(job.predictions) + first_) {}

  Real operator[](int64_t c) const {
    return static_cast<Real>(x_[c * stride_]);
  }

  int64_t size() const { return classes_; }

  // Calls `fn(x, c)` on the classes from each c, with `fill` past the last.
  // Any bounds are whole vectors.
  template <typename Fn>
  TF_ONEHOT_INLINE void ForEach(Real fill, Fn fn, int64_t c = 0,
                                int64_t stop = INT64_MAX) const {
    stop = std::min(stop, classes_);
    for (; stride_ == 1 && c + kLanes <= stop; c += kLanes) {
      V::Fetch(x_, c + kAhead);
      fn(V::Read(x_ + c), c);
    }
    for (; c < stop; c += kLanes) {
      Vector x = V::All(fill);
      for (int lane = 0; lane < Count(c); ++lane) x[lane] = (*this)[c + lane];
      fn(x, c);
    }
  }

  // The same classes of this position, in a tensor like the predictions.
  TF_ONEHOT_INLINE void Write(Vector x, int64_t c, In* all) const {
    In* const out = all + first_;
    if (stride_ == 1) return V::Write(x, out + c, out + classes_);
    In lanes[kLanes];
    V::Write(x, lanes);
    for (int lane = 0; lane < Count(c); ++lane)
      out[(c + lane) * stride_] = lanes[lane];
  }

  // How many of those there are.
  int Count(int64_t c) const { return std::min<int64_t>(kLanes, classes_ - c); }

 private:
  static constexpr int kAhead = 2048 / sizeof(In);

  const int64_t classes_, stride_, first_;
  const In* const x_;
};
