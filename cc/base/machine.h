// What a CPU loop runs on, and how it reads ids.
#ifndef TF_ONEHOT_CC_BASE_MACHINE_H_
#define TF_ONEHOT_CC_BASE_MACHINE_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "cc/base/parallel.h"
#include "cc/encode/cpu/bytes.h"
#include "cc/encode/cpu/stores.h"

namespace tf_onehot::cpu {

struct Machine {
  Threads threads;
  const Simd* simd = &BestSimd();
  std::optional<Stores> stores = std::nullopt;  // By trial, unless given.
};

// Their classes take 4 kB of the first-level cache, beside a tile.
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
