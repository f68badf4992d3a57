// Geometry of the open-addressing tables in which counts are summed. A table is
// as small as its ids allow, so counting never needs a copy of the output.
#ifndef TF_ONEHOT_CC_BASE_SLOTS_H_
#define TF_ONEHOT_CC_BASE_SLOTS_H_

#include <cstdint>

#include "cc/base/types.h"

namespace tf_onehot {

// float32 holds every count up to this one, so it needs no table for such bags.
constexpr int64_t kExactFloats = 1 << 24;

class Slots {
 public:
  // Room for `num_ids` keys in [0, range).
  Slots(int64_t num_ids, int64_t range) {
    const uint64_t wanted = Max<int64_t>(2, Min(2 * num_ids, range));
    bits_ = 64 - __builtin_clzll(wanted - 1);
    direct_ = size() >= range;
  }

  TF_ONEHOT_INLINE int64_t size() const { return int64_t{1} << bits_; }

  TF_ONEHOT_INLINE int64_t First(uint64_t key) const {
    return direct_ ? key : key * kGoldenRatio >> (64 - bits_);
  }

  TF_ONEHOT_INLINE int64_t Next(int64_t slot) const {
    return (slot + 1) & (size() - 1);
  }

 private:
  int bits_;
  bool direct_;  // Every key has a slot of its own.
};

// All zero bytes when empty.
struct Slot {
  unsigned long long key_plus_one;  // The type that CUDA's atomicCAS takes.
  double sum;
};

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_BASE_SLOTS_H_
