#include "cc/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "cc/base/types.h"

namespace tf_onehot::cpu {
namespace {

// About 10 us of writing, which bounds the wait for the last thread.
constexpr int64_t kChunkBytes = 256 << 10;
// A second thread wakes too late to help with less than 1 MB.
constexpr int64_t kChunksPerThread = 2;
// Yields before the caller starts to sleep; together they outlast a chunk.
constexpr int kSpins = 2000;
// Linux's timers are no finer than this by default.
constexpr std::chrono::microseconds kNap{50};

// Each thread has a contiguous share, so that it meets the same cache lines and
// huge pages on every call. It then helps with the other shares.
class Work {
 public:
  Work(int64_t units, int64_t chunk, int threads,
       const std::function<void(int64_t, int64_t)>* fn)
      : shares_(threads), chunk_(chunk), unfinished_(units), fn_(fn) {
    const int64_t share = CeilDiv(units, threads);
    for (int i = 0; i < threads; ++i) {
      shares_[i].next = i * share;
      shares_[i].end = std::min(units, (i + 1) * share);
    }
  }

  void Join(size_t thread) {
    for (size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(thread + i) % shares_.size()];
      for (int64_t begin; (begin = share.next.fetch_add(chunk_)) < share.end;) {
        const int64_t end = std::min(share.end, begin + chunk_);
        (*fn_)(begin, end);
        unfinished_ -= end - begin;
      }
    }
  }

  void Wait() const {
    for (int64_t spin = 0; unfinished_ > 0; ++spin) {
      if (spin < kSpins) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(kNap);
      }
    }
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  std::vector<Share> shares_;
  const int64_t chunk_;
  std::atomic<int64_t> unfinished_;
  // Dangles once all is finished, when a late thread finds nothing to claim.
  const std::function<void(int64_t, int64_t)>* const fn_;
};

}  // namespace

void ParallelFor(const Threads& threads, int64_t units, int64_t unit_bytes,
                 const std::function<void(int64_t, int64_t)>& fn) {
  const int64_t chunk = CeilDiv(kChunkBytes, std::max<int64_t>(unit_bytes, 1));
  const int64_t chunks =
      units * std::max<int64_t>(unit_bytes / kChunkBytes, 1) / chunk;
  const int count =
      std::min<int64_t>({threads.count, units, chunks / kChunksPerThread});
  if (count <= 1) return fn(0, units);

  const auto work = std::make_shared<Work>(units, chunk, count, &fn);
  for (int i = 1; i < count; ++i) {
    threads.schedule([work, i] { work->Join(i); });
  }
  work->Join(0);
  work->Wait();
}

}  // namespace tf_onehot::cpu
