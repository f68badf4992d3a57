#include "cc/table/look_up.h"

#include <algorithm>

namespace tf_onehot::cpu {
namespace {

// Searches take each step together, so that their cache misses overlap.
constexpr int kTogether = 32;
// A search takes about as long as writing this many bytes.
constexpr int kBytesPerSearch = 256;

}  // namespace

void LookUp(const Threads& threads, const LookUpJob& job) {
  const auto search = [job](int64_t first, int64_t last) {
    for (; first < last; first += kTogether) {
      const int count = std::min<int64_t>(kTogether, last - first);
      const int64_t* const keys = job.keys + first;
      int64_t low[kTogether] = {};
      for (int64_t size = job.size; size > 1; size -= size / 2) {
        for (int i = 0; i < count; ++i) {
          low[i] += size / 2 * (job.known[low[i] + size / 2] <= keys[i]);
        }
      }
      for (int i = 0; i < count; ++i) {
        job.out[first + i] =
            job.known[low[i]] == keys[i] ? job.ids[low[i]] : -1;
      }
    }
  };
  ParallelFor(threads, job.count, kBytesPerSearch, search);
}

}  // namespace tf_onehot::cpu
