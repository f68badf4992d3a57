#include "cc/base/buffer_cache.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <iterator>
#include <thread>

#include "cc/base/memory_limit.h"

namespace tf_onehot {
namespace {

constexpr size_t kHugePage = 2 << 20;
// The newest idle bytes stay ours, so that most jobs never pay for an offer.
constexpr size_t kHotBytes = 128 << 20;
// Between offers. Where there are no huge pages, offering a buffer and taking
// it again costs more than writing it, so a loop must not do that on every
// call.
constexpr std::chrono::seconds kPause{1};
// An idle buffer may be this many times as large as the request that it serves.
constexpr size_t kMaxSlack = 2;

size_t RoundUp(size_t n, size_t step) { return (n + step - 1) / step * step; }

// Rounds up by at most an eighth, so that batches of similar size share a
// buffer. Pages that are never written take no memory.
size_t Capacity(size_t bytes) {
  const size_t power = size_t{1} << (63 - __builtin_clzll(bytes | 1));
  return RoundUp(bytes, std::max<size_t>(power / 8, getpagesize()));
}

void* Map(size_t bytes) {
  void* const start = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  const size_t lead = -reinterpret_cast<uintptr_t>(start) % kHugePage;
  char* const data = static_cast<char*>(start) + lead;
  if (lead > 0) munmap(start, lead);
  munmap(data + bytes, kHugePage - lead);
  madvise(data, bytes, MADV_HUGEPAGE);  // Where refused, small pages do.
  return data;
}

}  // namespace

bool CanAllocate(double bytes) {
  if (bytes < kHugePage) return true;
  if (!FitsInMemory(bytes)) return false;
  const size_t size = RoundUp(bytes, kHugePage);
  void* data = Map(size);
  if (data == nullptr) {
    BufferCache::Get().Release();
    data = Map(size);
  }
  return data != nullptr && munmap(data, size) == 0;
}

BufferCache& BufferCache::Get() {
  static BufferCache* const cache = new BufferCache;
  return *cache;
}

BufferCache::BufferCache() {
  // The child drops its idle buffers, or both sides would copy them on write.
  pthread_atfork([] { Get().mutex_.lock(); }, [] { Get().mutex_.unlock(); },
                 [] {
                   Get().is_pausing_ = false;
                   Get().mutex_.unlock();
                   Get().Release();
                 });
}

bool BufferCache::IsFull() {
  std::lock_guard lock(mutex_);
  return live_.size() >= kMostBuffers;
}

void* BufferCache::Take(size_t bytes) {
  if (!FitsInMemory(bytes)) return nullptr;
  std::unique_lock lock(mutex_);
  auto best = idle_.end();
  for (auto it = idle_.begin(); it != idle_.end(); ++it) {
    if (it->bytes >= bytes && it->bytes / kMaxSlack <= bytes &&
        (best == idle_.end() || it->bytes < best->bytes)) {
      best = it;
    }
  }
  if (best != idle_.end()) {
    idle_bytes_ -= best->bytes;
    live_.splice(live_.begin(), idle_, best);
  } else {
    // Rounding must not push a buffer that fits under the cap over it.
    const size_t exact = RoundUp(bytes, getpagesize());
    size_t capacity = std::max(exact, std::min(Capacity(bytes), limit_));
    lock.unlock();
    void* data = Map(capacity);
    if (data == nullptr) {
      Release();
      data = Map(capacity = exact);
    }
    if (data == nullptr) return nullptr;
    lock.lock();
    live_.push_front({data, capacity, false});
  }
  live_.front().reclaimable = false;
  live_by_address_[live_.front().data] = live_.begin();
  return live_.front().data;
}

void BufferCache::Return(void* data) {
  Buffers dropped;
  {
    std::lock_guard lock(mutex_);
    const auto buffer = live_by_address_.extract(data).mapped();
    if (buffer->bytes > limit_) {
      dropped.splice(dropped.begin(), live_, buffer);
    } else {
      idle_bytes_ += buffer->bytes;
      idle_.splice(idle_.begin(), live_, buffer);
      dropped = Trim(limit_);
      Offer();
    }
  }
  Unmap(dropped);
}

void BufferCache::SetLimit(size_t bytes) {
  std::lock_guard lock(mutex_);
  limit_ = bytes;
  Unmap(Trim(limit_));
}

void BufferCache::Release() {
  std::lock_guard lock(mutex_);
  Unmap(Trim(0));
}

size_t BufferCache::IdleBytes() {
  std::lock_guard lock(mutex_);
  return idle_bytes_;
}

// Under the lock: advice given to a buffer in use would lose its data.
void BufferCache::Offer() {
  if (is_pausing_) return;
  size_t newer = 0;
  for (Buffer& idle : idle_) {
    newer += idle.bytes;
    if (newer > kHotBytes && !idle.reclaimable) {
      madvise(idle.data, idle.bytes, MADV_FREE);
      idle.reclaimable = is_pausing_ = true;
    }
  }
  if (!is_pausing_) return;
  try {
    std::thread([this] {
      std::this_thread::sleep_for(kPause);
      std::lock_guard lock(mutex_);
      is_pausing_ = false;
      Offer();
    }).detach();
  } catch (const std::exception&) {
    is_pausing_ = false;
  }
}

BufferCache::Buffers BufferCache::Trim(size_t limit) {
  Buffers dropped;
  while (idle_bytes_ > limit || idle_.size() > kMostBuffers) {
    idle_bytes_ -= idle_.back().bytes;
    dropped.splice(dropped.begin(), idle_, std::prev(idle_.end()));
  }
  return dropped;
}

void BufferCache::Unmap(const Buffers& buffers) {
  for (const Buffer& buffer : buffers) munmap(buffer.data, buffer.bytes);
}

}  // namespace tf_onehot
