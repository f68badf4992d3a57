// Launch geometry and index arithmetic. Like kernels.h, this compiles for the
// host too, where tests run whole grids of the very same code.
#ifndef TF_ONEHOT_CC_ENCODE_CUDA_GRID_H_
#define TF_ONEHOT_CC_ENCODE_CUDA_GRID_H_

#include <cstdint>

#include "cc/base/types.h"

namespace tf_onehot::cuda {

constexpr int kWarpThreads = 32;
// Common choices. No others have been timed.
constexpr int kBlockThreads = 256;
constexpr int kItemsPerThread = 4;

// Small jobs give each thread one item, to reach every multiprocessor.
constexpr int64_t kBlocksToFillDevice = 4096;

struct Grid {
  explicit Grid(int64_t items)
      : items(items),
        per_thread(
            items < kBlocksToFillDevice * kBlockThreads ? 1 : kItemsPerThread),
        blocks(CeilDiv(items, int64_t{per_thread} * kBlockThreads)) {}

  // Neighbouring threads take neighbouring items, so their stores coalesce.
  template <typename Body>
  TF_ONEHOT_INLINE void RunThread(int64_t block, int thread,
                                  const Body& body) const {
    int64_t item = block * per_thread * kBlockThreads + thread;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int i = 0; i < per_thread && item < items;
         ++i, item += kBlockThreads) {
      body(item);
    }
  }

  int64_t items;
  int per_thread;
  int64_t blocks;  // Under CUDA's limit of 2^31 for up to 2^41 items.
};

// Divides numbers in [0, 2^63) by a multiplication and a shift.
class Divisor {
 public:
  explicit Divisor(int64_t divisor) : value_(divisor) {
    while ((uint64_t{1} << shift_) < static_cast<uint64_t>(divisor)) ++shift_;
    const __uint128_t excess = (uint64_t{1} << shift_) - divisor;
    multiplier_ = static_cast<uint64_t>((excess << 64) / divisor) + 1;
  }

  TF_ONEHOT_INLINE int64_t value() const { return value_; }

  TF_ONEHOT_INLINE int64_t Divide(uint64_t n) const {
#ifdef __CUDA_ARCH__
    const uint64_t high = __umul64hi(multiplier_, n);
#else
    const uint64_t high = __uint128_t{multiplier_} * n >> 64;
#endif
    return (high + n) >> shift_;
  }

 private:
  int64_t value_;
  uint64_t multiplier_;
  int shift_ = 0;
};

}  // namespace tf_onehot::cuda

#endif  // TF_ONEHOT_CC_ENCODE_CUDA_GRID_H_
