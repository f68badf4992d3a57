#include "cc/loss/extremes.h"

#include <algorithm>
#include <mutex>

namespace tf_onehot::cpu {
namespace {

// Predictions are screened this many at a time, and only a batch with a stray
// one is read again, beside its labels.
constexpr int64_t kBatch = 256;

// Floats from 0 to 1 are those whose bits, as an integer, are at most those of
// 1. Any others set the top bit here, in steps that all processors vectorise.
template <typename Word>
bool HasStray(const char* bytes, int64_t count, Word one) {
  Word signs = 0;
  for (int64_t i = 0; i < count; ++i) {
    Word word;
    memcpy(&word, bytes + i * sizeof(Word), sizeof(Word));
    signs |= word | static_cast<Word>(one - word);
  }
  return signs >> (8 * sizeof(Word) - 1);
}

bool HasStray(const Labelled& job, int64_t first, int64_t count) {
  const int size = SizeOf(job.type);
  const char* const at =
      static_cast<const char*>(job.predictions) + first * size;
  const uint64_t one = ToValue(1, job.type).low;
  return size == 2   ? HasStray<uint16_t>(at, count, one)
         : size == 4 ? HasStray<uint32_t>(at, count, one)
                     : HasStray<uint64_t>(at, count, one);
}

bool IsIgnored(const Labelled& job, int64_t cell) {
  if (!job.ignored) return false;
  const int64_t position =
      cell / (job.classes * job.inner) * job.inner + cell % job.inner;
  return WithIds({job.labels, job.label_type, -1}, [&](const auto* labels) {
    return Equals(labels[position], *job.ignored);
  });
}

}  // namespace

Range Extremes(const Machine& machine, const Labelled& job) {
  Range all;
  std::mutex mutex;
  const auto scan = [&](int64_t first, int64_t last) {
    Range own;
    for (; first < last; first += kBatch) {
      const int64_t end = std::min(first + kBatch, last);
      if (!HasStray(job, first, end - first)) continue;
      for (int64_t cell = first; cell < end; ++cell) {
        const double x = LoadFloat(job.predictions, job.type, cell);
        if ((x < own.low || x > own.high) && !IsIgnored(job, cell)) {
          own = {std::min(own.low, x), std::max(own.high, x)};
        }
      }
    }
    const std::lock_guard lock(mutex);
    all = {std::min(all.low, own.low), std::max(all.high, own.high)};
  };
  ParallelFor(machine.threads, job.size(), SizeOf(job.type), scan);
  return all;
}

}  // namespace tf_onehot::cpu
