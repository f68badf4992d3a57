// Shares a loop between the caller and a borrowed thread pool.
#ifndef TF_ONEHOT_CC_BASE_PARALLEL_H_
#define TF_ONEHOT_CC_BASE_PARALLEL_H_

#include <cstdint>
#include <functional>

namespace tf_onehot::cpu {

struct Threads {
  int count = 1;  // The caller included.
  std::function<void(std::function<void()>)> schedule;
};

// Calls `fn(begin, end)` on disjoint ranges that cover [0, units), where a unit
// costs about as much as writing `unit_bytes`. `fn` must not throw.
//
// Unlike TensorFlow's `Shard`, it never waits for a thread to wake: the caller
// takes whatever nobody has started. So a busy pool costs no time, and a pool
// that `fork` left without threads causes no hang.
void ParallelFor(const Threads& threads, int64_t units, int64_t unit_bytes,
                 const std::function<void(int64_t, int64_t)>& fn);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_BASE_PARALLEL_H_
