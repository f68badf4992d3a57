// What a CPU loop runs on, and how it reads ids.
#ifndef TF_ONEHOT_CC_BASE_MACHINE_H_
#define TF_ONEHOT_CC_BASE_MACHINE_H_

#include <algorithm>
#include <cstdint>

#include "cc/base/parallel.h"
#include "cc/base/simd.h"

namespace tf_onehot::cpu {

// With a 32 MB last-level cache, plain stores were twice as fast as streaming
// ones at 16 MB, level near 28 MB and up to three times slower beyond.
constexpr int64_t kStreamBytes = 28 << 20;

struct Machine {
  Threads threads;
  const Simd* simd = &BestSimd();
  int64_t stream_bytes = kStreamBytes;  // Larger outputs bypass the caches.
};

constexpr int kDecodeBatch = 1024;

// Calls `fn(classes, n)` on ids [first, first + count), a batch at a time.
template <typename Fn>
void ForEachBatch(const Simd& simd, const Ids& ids, int64_t first,
                  int64_t count, Fn fn) {
  uint32_t scratch[kDecodeBatch];
  for (int64_t done = 0; done < count; done += kDecodeBatch) {
    const int n = std::min<int64_t>(kDecodeBatch, count - done);
    fn(simd.decode(ids, first + done, n, scratch), n);
  }
}

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_BASE_MACHINE_H_
