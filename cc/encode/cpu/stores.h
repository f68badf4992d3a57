// How a large output goes to memory. The best way differs by half or more
// between processors, in ways that none of them reports, so jobs find it by
// trial.
#ifndef TF_ONEHOT_CC_ENCODE_CPU_STORES_H_
#define TF_ONEHOT_CC_ENCODE_CPU_STORES_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <optional>

namespace tf_onehot::cpu {

enum class Stores {
  kPlain,     // In place. Best while the output fits in a cache.
  kPrefetch,  // Asks for each line well before it is written.
  kStream,    // Past the caches, without reading.
  kClear,     // One long memset, and then the hot elements.
};
constexpr int kNumStores = 4;

// What one kind of job has learnt. The fastest way so far is used, except
// in rounds in which each has a turn. A way is judged by its best time, since
// noise only ever adds.
class Trials {
 public:
  Stores Next();
  void Record(Stores stores, double cost);

 private:
  int64_t calls_ = 0;
  std::array<double, kNumStores> best_ = {};  // 0 before a way's first turn.
};

// Chooses the stores for one job, and times that job until it is destroyed.
class TimedStores {
 public:
  // Jobs are of one kind if they have the same `traits`, and sizes within a
  // factor of two.
  TimedStores(std::optional<Stores> forced, int64_t bytes,
              std::initializer_list<int64_t> traits);
  TimedStores(const TimedStores&) = delete;
  ~TimedStores();

  Stores get() const { return stores_; }

 private:
  Stores stores_;
  int64_t bytes_;
  std::optional<uint64_t> kind_;  // None if this job is no trial.
  std::chrono::steady_clock::time_point start_;
};

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_ENCODE_CPU_STORES_H_
