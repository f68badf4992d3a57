#include "cc/encode/cpu/shuffle.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

namespace tf_onehot::cpu {
namespace {

// Loading a step costs as much as running it, so each runs this often if it
// can.
constexpr int kPeriodsPerStep = 8;
// Planning a period costs about as much as poking this many.
constexpr int kMinPeriods = 64;
// Above this many output bytes for each id, fill and poke is as fast.
constexpr int kDenseBytesPerId = 128;
// With fewer bytes for each id, no memset is fast enough to pay for the pokes.
constexpr int kClearedBytesPerId = 32;

// Merges a step's windows into one, unless they lie too far apart.
bool JoinWindows(Step& step) {
  step.line_first_key =
      *std::min_element(std::begin(step.first_key), std::end(step.first_key));
  int widest = 0;
  for (int at = 0; at < kStepBytes; at += kWindow) {
    const int shift = step.first_key[at / kWindow] - step.line_first_key;
    for (int b = at; b < at + kWindow; ++b) {
      step.line_source[b] = shift + step.source[b];
      widest = std::max(widest, shift + step.source[b]);
    }
  }
  return widest < kStepBytes;
}

// Returns no steps if some window needs too many keys, or too large a one.
std::vector<Step> Plan(int period_bytes, int size, int64_t block_ids,
                       int64_t block_elements,
                       const std::function<Match(int64_t)>& match) {
  std::vector<Step> steps(period_bytes / kStepBytes);
  const int lanes = kWindow / size;
  int64_t element = 0, first_id = 0;
  for (int byte = 0; byte < period_bytes; byte += kWindow) {
    Match matches[kWindow];
    int64_t lowest = INT64_MAX;
    for (int lane = 0; lane < lanes; ++lane) {
      matches[lane] = match(element);
      matches[lane].id += first_id;
      lowest = std::min(lowest, matches[lane].id);
      if (++element == block_elements) {
        element = 0;
        first_id += block_ids;
      }
    }
    Step& step = steps[byte / kStepBytes];
    const int at = byte % kStepBytes;
    step.first_key[at / kWindow] = lowest;
    for (int lane = 0; lane < lanes; ++lane) {
      const auto [id, cls] = matches[lane];
      if (id - lowest >= kWindow || cls >= kNoKey) return {};
      memset(step.source + at + lane * size, id - lowest, size);
      memset(step.key + at + lane * size, cls, size);
    }
  }
  if (!std::all_of(steps.begin(), steps.end(), JoinWindows)) return {};
  return steps;
}

}  // namespace

int64_t ShuffleBlocks(const Canvas& canvas, const Ids& ids, int64_t block_ids,
                      int64_t block_elements,
                      const std::function<Match(int64_t)>& match) {
  const int64_t block_bytes = block_elements * canvas.size;
  if (canvas.Clears() && block_bytes >= block_ids * kClearedBytesPerId)
    return 0;
  if (!canvas.simd.shuffle || block_bytes > kTileBytes ||
      block_ids > block_elements ||
      block_bytes > block_ids * kDenseBytesPerId) {
    return 0;
  }
  // After a period, blocks and steps line up again.
  const int period_bytes = std::lcm<int, int>(block_bytes, kStepBytes);
  const int period_elements = period_bytes / canvas.size;
  const int period_ids = period_bytes / block_bytes * block_ids;
  const int64_t periods = canvas.elements / period_elements;
  if (period_bytes > kTileBytes || periods < kMinPeriods) return 0;
  const std::vector<Step> steps =
      Plan(period_bytes, canvas.size, block_ids, block_elements, match);
  if (steps.empty()) return 0;

  const int per_tile =
      std::max(kTileBytes / period_bytes,
               std::min(kPeriodsPerStep, kTileBytes / period_ids));
  // No staging: streaming overlaps with the shuffles that follow it.
  const bool streams =
      canvas.streams &&
      reinterpret_cast<uintptr_t>(canvas.out) % kVectorBytes == 0;
  Simd::Shuffle* shuffle = canvas.simd.shuffle;
  if (streams) {
    shuffle = canvas.simd.shuffle_and_stream;
  } else if (canvas.stages && canvas.simd.shuffle_and_prefetch) {
    shuffle = canvas.simd.shuffle_and_prefetch;
  }
  ParallelFor(canvas.machine.threads, CeilDiv(periods, per_tile),
              per_tile * period_bytes, [&](int64_t first, int64_t last) {
                alignas(64) uint8_t keys[kTileBytes + kStepBytes];
                for (int64_t tile = first; tile < last; ++tile) {
                  const int64_t period = tile * per_tile;
                  const int n = std::min<int64_t>(per_tile, periods - period);
                  MakeKeys(canvas.simd, ids, period * period_ids,
                           n * period_ids, 0, 1, keys);
                  shuffle(keys, steps.data(), steps.size(), n, period_ids,
                          canvas.paint, canvas.out + period * period_bytes);
                }
                if (streams) canvas.simd.fence();
              });
  return periods * period_elements;
}

}  // namespace tf_onehot::cpu
