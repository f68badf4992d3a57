// Reusable output buffers on huge pages. glibc maps every large tensor afresh,
// and faulting its pages in costs several times more than writing them.
#ifndef TF_ONEHOT_CC_BASE_BUFFER_CACHE_H_
#define TF_ONEHOT_CC_BASE_BUFFER_CACHE_H_

#include <cstddef>
#include <list>
#include <mutex>
#include <unordered_map>

namespace tf_onehot {

// Whether this process could map that many more bytes, for code that cannot
// survive a failed allocation.
bool CanAllocate(double bytes);

// Thread-safe and fork-safe.
class BufferCache {
 public:
  // Never destroyed, as tensors may outlive every static object.
  static BufferCache& Get();

  // Whether so many buffers are in use that no more should be taken. Each is a
  // mapping that merges with no other, and a process may have only 65,530.
  bool IsFull();
  static constexpr size_t kMostBuffers = 4096;  // In use, and as many idle.

  // Returns a page-aligned buffer of unknown contents, or null.
  void* Take(size_t bytes);
  // Takes back a buffer that `Take` returned.
  void Return(void* data);

  // Caps the idle bytes, dropping the oldest buffers first. Starts at zero.
  void SetLimit(size_t bytes);
  // Unmaps every idle buffer.
  void Release();
  size_t IdleBytes();

 private:
  struct Buffer {
    void* data;
    size_t bytes;
    bool reclaimable;
  };
  using Buffers = std::list<Buffer>;

  BufferCache();
  // Needs `mutex_`. Returns the buffers to unmap.
  Buffers Trim(size_t limit);
  // Needs `mutex_`. Lets the kernel take older idle buffers back: at once or,
  // if that was done lately, after a pause.
  void Offer();
  static void Unmap(const Buffers& buffers);

  std::mutex mutex_;
  size_t limit_ = 0;
  size_t idle_bytes_ = 0;
  bool is_pausing_ = false;
  // Nodes move between the lists, so `Return` cannot fail.
  Buffers idle_;  // Newest first.
  Buffers live_;
  std::unordered_map<void*, Buffers::iterator> live_by_address_;
};

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_BASE_BUFFER_CACHE_H_
