#include "cc/cpu/shuffle.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

namespace tf_onehot::cpu {
namespace {

// Shorter periods are repeated, to keep the outer loop's cost out of sight.
constexpr int kMinPeriodBytes = 256;
// Planning a period costs about as much as poking this many.
constexpr int kMinPeriods = 64;

// Returns no steps if some vector needs too many keys, or too large a one.
std::vector<Step> Plan(int period_bytes, int size, int64_t block_ids,
                       int64_t block_elements,
                       const std::function<Cell(int64_t)>& cell) {
  std::vector<Step> steps(period_bytes / kVectorBytes);
  const int lanes = kVectorBytes / size;
  int64_t element = 0, first_id = 0;
  for (Step& step : steps) {
    Cell cells[kVectorBytes];
    int64_t lowest = INT64_MAX;
    for (int lane = 0; lane < lanes; ++lane) {
      cells[lane] = cell(element);
      cells[lane].id += first_id;
      lowest = std::min(lowest, cells[lane].id);
      if (++element == block_elements) {
        element = 0;
        first_id += block_ids;
      }
    }
    step.first_key = lowest;
    for (int lane = 0; lane < lanes; ++lane) {
      const auto [id, label] = cells[lane];
      if (id - lowest >= kKeysPerStep || label >= kNoKey) return {};
      memset(step.source + lane * size, id - lowest, size);
      memset(step.key + lane * size, label, size);
    }
  }
  return steps;
}

}  // namespace

int64_t ShuffleBlocks(const Canvas& canvas, const Ids& ids, int64_t block_ids,
                      int64_t block_elements,
                      const std::function<Cell(int64_t)>& cell) {
  const int64_t block_bytes = block_elements * canvas.size;
  if (!canvas.simd.shuffle || block_bytes > kTileBytes ||
      block_ids > block_elements ||
      block_bytes > block_ids * kDenseBytesPerId) {
    return 0;
  }
  // After a period, blocks and vectors line up again.
  int period_bytes = std::lcm<int, int>(block_bytes, kVectorBytes);
  while (period_bytes < kMinPeriodBytes) period_bytes *= 2;
  const int period_elements = period_bytes / canvas.size;
  const int period_ids = period_bytes / block_bytes * block_ids;
  const int64_t periods = canvas.elements / period_elements;
  if (period_bytes > kTileBytes || periods < kMinPeriods) return 0;
  const std::vector<Step> steps =
      Plan(period_bytes, canvas.size, block_ids, block_elements, cell);
  if (steps.empty()) return 0;

  // An even number of periods ends on a cache line.
  const int per_tile = std::max(1, kTileBytes / period_bytes & ~1);
  ParallelFor(canvas.machine.threads, CeilDiv(periods, per_tile),
              per_tile * period_bytes, [&](int64_t first, int64_t last) {
                TileWriter writer(canvas);
                alignas(64) uint8_t keys[kTileBytes + kVectorBytes];
                for (int64_t tile = first; tile < last; ++tile) {
                  const int64_t period = tile * per_tile;
                  const int n = std::min<int64_t>(per_tile, periods - period);
                  MakeKeys(canvas.simd, ids, period * period_ids,
                           n * period_ids, 0, 1, keys);
                  writer.Write(period * period_elements, n * period_elements,
                               [&](char* out) {
                                 canvas.simd.shuffle(
                                     keys, steps.data(), steps.size(), n,
                                     period_ids, canvas.paint, out);
                               });
                }
              });
  return periods * period_elements;
}

}  // namespace tf_onehot::cpu
