#include "cc/encode/cpu/stores.h"

#include <algorithm>
#include <mutex>

#include "cc/base/types.h"

namespace tf_onehot::cpu {
namespace {

// At 4 MB, no way was more than a tenth ahead of plain stores.
constexpr int64_t kTrialBytes = 6 << 20;
// The first calls take page faults, on one buffer for each result that is held.
constexpr int kUntimedCalls = 2;
// Noise may spoil a trial, so all ways are tried again each time the number of
// calls doubles, and at least this often.
constexpr int64_t kCallsPerRound = 256;

struct Entry {
  uint64_t kind;
  Trials trials;
};

// A kind takes over its slot, and starts afresh, if another had it.
constexpr int kSlotBits = 10;
Entry entries[1 << kSlotBits];
// Only ever tried, so that a fork while it is held cannot hang the child.
std::mutex mutex;

Trials& TrialsOf(uint64_t kind) {
  Entry& entry = entries[kind >> (64 - kSlotBits)];
  if (entry.kind != kind) entry = {kind, {}};
  return entry.trials;
}

}  // namespace

Stores Trials::Next() {
  const int64_t turn = calls_++ - kUntimedCalls;
  if (turn < 0) return Stores::kPlain;
  const int64_t start = turn - turn % kNumStores;
  if ((start & (start - 1)) == 0 || start % kCallsPerRound == 0) {
    return Stores(turn - start);
  }
  return Stores(std::min_element(best_.begin(), best_.end()) - best_.begin());
}

void Trials::Record(Stores stores, double cost) {
  double& best = best_[static_cast<int>(stores)];
  if (calls_ > kUntimedCalls && (best == 0 || cost < best)) best = cost;
}

TimedStores::TimedStores(std::optional<Stores> forced, int64_t bytes,
                         std::initializer_list<int64_t> traits)
    : stores_(forced.value_or(Stores::kPlain)), bytes_(bytes) {
  if (forced || bytes < kTrialBytes) return;
  const std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock) return;
  uint64_t kind = __builtin_clzll(bytes) * kGoldenRatio;
  for (const int64_t trait : traits) {
    kind = (kind ^ kind >> 32 ^ trait) * kGoldenRatio;
  }
  kind_ = kind;
  stores_ = TrialsOf(kind).Next();
  start_ = std::chrono::steady_clock::now();
}

TimedStores::~TimedStores() {
  if (!kind_) return;
  const std::chrono::duration<double> time =
      std::chrono::steady_clock::now() - start_;
  if (const std::unique_lock lock(mutex, std::try_to_lock); lock) {
    TrialsOf(*kind_).Record(stores_, time.count() / bytes_);
  }
}

}  // namespace tf_onehot::cpu
