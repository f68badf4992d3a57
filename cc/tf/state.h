// The library's few process-wide switches and counters. Python owns the
// switches, and these are its copies for the pass.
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
// Whether it fuses our encoders into products, and stock's too.
inline std::atomic<bool> fuse = false, fuse_plain = false;
// When that gains: see tf_onehot/_runtime/thresholds.py.
inline std::atomic<int> cells_per_entry, entries_per_bag_id, usual_bag;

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
