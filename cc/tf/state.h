// The library's process-wide switch and counters.
#ifndef TF_ONEHOT_CC_TF_STATE_H_
#define TF_ONEHOT_CC_TF_STATE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace tf_onehot {

// Whether the pass also takes over unmarked OneHot nodes.
inline std::atomic<bool> accelerate = false;

// How often an op's kernels have run. A fallback gives the same results, so
// this is how users and tests know which ran.
inline std::atomic<int64_t>& RunsOf(const std::string& op) {
  static std::mutex mutex;
  static auto* const runs = new std::map<std::string, std::atomic<int64_t>>;
  std::lock_guard lock(mutex);
  return (*runs)[op];
}

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_TF_STATE_H_
