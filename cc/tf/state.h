// The library's few process-wide switches and counters.
#ifndef TF_ONEHOT_CC_TF_STATE_H_
#define TF_ONEHOT_CC_TF_STATE_H_

#include <atomic>
#include <cstdint>

namespace tf_onehot {

// Whether the pass also takes over unmarked OneHot nodes.
inline std::atomic<bool> accelerate = false;

// Encoder kernels run so far. A fallback gives the same results, so this is how
// the self-check and the tests know which ran.
inline std::atomic<int64_t> kernel_runs = 0;

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_TF_STATE_H_
