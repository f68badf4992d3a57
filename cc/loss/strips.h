// What every loss reads: a prediction for each class at each position, and a
// label for each position. Loops take the positions a strip at a time.
#ifndef TF_ONEHOT_CC_LOSS_STRIPS_H_
#define TF_ONEHOT_CC_LOSS_STRIPS_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "cc/base/ids.h"
#include "cc/base/machine.h"

namespace tf_onehot::cpu {

// Predictions are [outer, classes, inner], and not empty. What there is one of
// for each position is [outer, inner]. A "real" is a double for double
// predictions, and otherwise a float.
struct Labelled {
  const void* predictions;
  Type type;
  int64_t outer, classes, inner;  // Under 2^31 classes.
  const void* labels;             // If null, each is 0.
  Type label_type;
  // Such a position adds nothing, whatever its predictions hold. Any other
  // whose label names no class gives NaN.
  std::optional<int64_t> ignored;

  int64_t size() const { return outer * classes * inner; }
};

// A run of positions. They are rows if `inner` is 1, and otherwise neighbours
// in each class's plane, unless the planes are so small that a strip is
// scattered over many.
struct Strip {
  // A few numbers for each of this many stay in the first-level cache.
  static constexpr int kMost = 512;
  static constexpr int32_t kIgnored = -1, kBad = -2;

  int64_t first;   // Among the positions.
  int64_t offset;  // Of that one's first prediction.
  int count;
  int32_t labels[kMost];  // Classes, or the above. Ignored past `count`.
  bool is_scattered;
  int64_t places[kMost];  // If so, each one's first prediction, from `offset`.

  // The same for any strip.
  int64_t PlaceOf(const Labelled& job, int i) const {
    return is_scattered ? places[i] : job.inner > 1 ? i : i * job.classes;
  }
};

// Calls `fn` on strips that cover positions [first, last), in order.
void ForEachStrip(Target target, const Labelled& job, int64_t first,
                  int64_t last, const std::function<void(const Strip&)>& fn);

// Calls `fn` on strips that cover all positions, on any of the threads.
void ShareStrips(const Machine& machine, const Labelled& job,
                 const std::function<void(const Strip&)>& fn);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_LOSS_STRIPS_H_
