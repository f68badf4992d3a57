#include "cc/encode/cpu/shuffle.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

namespace tf_onehot::cpu {
namespace {

// Loading a `Line` costs as much as running it, so each runs this often if it
// can.
constexpr int kPeriodsPerLine = 8;
// Planning a period costs about as much as poking this many.
constexpr int kMinPeriods = 64;
// Above this many output bytes for each id, fill and poke is as fast.
constexpr int kMostBytesPerId = 128;

// Merges a line's windows into one, unless they lie too far apart.
bool JoinWindows(Line& line) {
  line.wide_first_key =
      *std::min_element(std::begin(line.first_key), std::end(line.first_key));
  int widest = 0;
  for (int at = 0; at < kLineBytes; at += kWindow) {
    const int shift = line.first_key[at / kWindow] - line.wide_first_key;
    for (int b = at; b < at + kWindow; ++b) {
      line.wide_source[b] = shift + line.source[b];
      widest = std::max(widest, shift + line.source[b]);
    }
  }
  return widest < kLineBytes;
}

// Returns no lines if some window needs too many keys, or too large a one.
std::vector<Line> Plan(int period_bytes, int size, int64_t block_ids,
                       int64_t block_elements,
                       const std::function<Match(int64_t)>& match) {
  std::vector<Line> lines(period_bytes / kLineBytes);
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
    Line& line = lines[byte / kLineBytes];
    const int at = byte % kLineBytes;
    line.first_key[at / kWindow] = lowest;
    for (int lane = 0; lane < lanes; ++lane) {
      const auto [id, cls] = matches[lane];
      if (id - lowest >= kWindow || cls >= kNoKey) return {};
      memset(line.source + at + lane * size, id - lowest, size);
      memset(line.key + at + lane * size, cls, size);
    }
  }
  if (!std::all_of(lines.begin(), lines.end(), JoinWindows)) return {};
  return lines;
}

}  // namespace

int64_t ShuffleBlocks(const Canvas& canvas, const Ids& ids, int64_t block_ids,
                      int64_t block_elements,
                      const std::function<Match(int64_t)>& match) {
  const int64_t block_bytes = block_elements * canvas.size;
  if (!canvas.loops.shuffle || block_bytes > kTileBytes ||
      block_ids > block_elements || block_bytes > block_ids * kMostBytesPerId) {
    return 0;
  }
  // After a period, blocks and lines line up again.
  const int period_bytes = std::lcm<int, int>(block_bytes, kLineBytes);
  const int period_elements = period_bytes / canvas.size;
  const int period_ids = period_bytes / block_bytes * block_ids;
  const int64_t periods = canvas.elements / period_elements;
  if (period_bytes > kTileBytes || periods < kMinPeriods) return 0;
  const std::vector<Line> lines =
      Plan(period_bytes, canvas.size, block_ids, block_elements, match);
  if (lines.empty()) return 0;

  const int per_tile =
      std::max(kTileBytes / period_bytes,
               std::min(kPeriodsPerLine, kTileBytes / period_ids));
  // No staging: streaming overlaps with the shuffles that follow it.
  const bool streams =
      canvas.streams &&
      reinterpret_cast<uintptr_t>(canvas.out) % kVectorBytes == 0;
  ByteLoops::Shuffle* shuffle = canvas.loops.shuffle;
  if (streams) {
    shuffle = canvas.loops.shuffle_and_stream;
  } else if (canvas.stages && canvas.loops.shuffle_and_prefetch) {
    shuffle = canvas.loops.shuffle_and_prefetch;
  }
  ParallelFor(canvas.machine.threads, CeilDiv(periods, per_tile),
              per_tile * period_bytes, [&](int64_t first, int64_t last) {
                alignas(64) uint8_t keys[kTileBytes + kLineBytes];
                for (int64_t tile = first; tile < last; ++tile) {
                  const int64_t period = tile * per_tile;
                  const int n = std::min<int64_t>(per_tile, periods - period);
                  MakeKeys(canvas, ids, period * period_ids, n * period_ids, 0,
                           1, keys);
                  shuffle(keys, lines.data(), lines.size(), n, period_ids,
                          canvas.paint, canvas.out + period * period_bytes);
                }
                if (streams) canvas.loops.fence();
              });
  return periods * period_elements;
}

}  // namespace tf_onehot::cpu
