// Turns ids of any type into classes, in vectors.
#ifndef TF_ONEHOT_CC_BASE_DECODE_H_
#define TF_ONEHOT_CC_BASE_DECODE_H_

#include <algorithm>
#include <cstdint>

#include "cc/base/ids.h"
#include "cc/base/target.h"

namespace tf_onehot::cpu {

// Returns the classes of ids [first, first + count): in `scratch`, or in place.
const uint32_t* Decode(Target target, const Ids& ids, int64_t first, int count,
                       uint32_t* scratch);

// Their classes take 4 kB of the first-level cache, beside a tile.
constexpr int kDecodeBatch = 1024;

// Calls `fn(classes, n)` on ids [first, first + count), a batch at a time.
template <typename Fn>
void ForEachBatch(Target target, const Ids& ids, int64_t first, int64_t count,
                  Fn fn) {
  uint32_t scratch[kDecodeBatch];
  for (int64_t done = 0; done < count; done += kDecodeBatch) {
    const int n = std::min<int64_t>(kDecodeBatch, count - done);
    fn(Decode(target, ids, first + done, n, scratch), n);
  }
}

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_BASE_DECODE_H_
