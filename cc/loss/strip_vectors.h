// Vectors that lie across a strip's positions. Loops for each_target.h include
// this, so it has no guard.

template <typename Real>
class StripVectors {
  using V = Vectors<Real>;
  using Vector = typename V::Vector;
  using Ints = typename V::Ints;
  static constexpr int kLanes = V::kLanes;

 public:
  static TF_ONEHOT_INLINE Ints Labels(const Strip& strip, int i) {
    typename Lanes<int32_t, kLanes>::Vector labels;
    memcpy(&labels, strip.labels + i, sizeof(labels));
    return __builtin_convertvector(labels, Ints);
  }

  // Reads a class's numbers for the positions from the strip's `i` on, where
  // `plane` holds that of its first.
  template <typename T>
  static TF_ONEHOT_INLINE Vector Read(const Strip& strip, const T* plane, int i,
                                      const T* end) {
    if (!strip.is_scattered) return V::Read(plane + i, end);
    T gathered[kLanes];
    for (int lane = 0; lane < kLanes; ++lane)
      gathered[lane] = plane[strip.places[i + lane]];
    return V::Read(gathered);
  }

  template <typename T>
  static TF_ONEHOT_INLINE void Write(Vector x, const Strip& strip, T* plane,
                                     int i) {
    if (!strip.is_scattered) return V::Write(x, plane + i, plane + strip.count);
    T lanes[kLanes];
    V::Write(x, lanes);
    const int count = std::min(kLanes, strip.count - i);
    for (int lane = 0; lane < count; ++lane)
      plane[strip.places[i + lane]] = lanes[lane];
  }
};
