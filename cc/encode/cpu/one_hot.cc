// Chooses and runs a loop for `OneHotJob`.
#include <algorithm>

#include "cc/encode/cpu/encode.h"
#include "cc/encode/cpu/shuffle.h"
#include "cc/encode/cpu/tiles.h"

namespace tf_onehot::cpu {
namespace {

// Poking rereads a block's ids for each of its tiles, which shows from here on.
constexpr int kLongSuffix = 192;
// From this many output bytes for each id, a cache miss for each hardly shows.
constexpr int kSparseBytesPerId = 768;
// Classes that share one set of keys, which must stay below `kNoKey`.
constexpr int kSlab = 128;

// A block takes a run for each class or a poke for each id, and a poke costs
// about as much as two vectors of a run.
bool SuitsCompare(const OneHotJob& job) {
  return job.suffix >= kLongSuffix ||
         job.depth * CeilDiv(job.suffix * job.size, kVectorBytes) <=
             2 * job.suffix;
}

// Compares a span of ids with each class of a slab in turn. A tile is several
// whole blocks, several planes of one block, or a span of one plane.
void CompareRuns(const Canvas& canvas, const OneHotJob& job) {
  const int per_tile = kTileBytes / job.size;
  const int64_t spans = CeilDiv(job.suffix, per_tile);
  const int span =
      spans == 1 ? job.suffix : CeilDiv(CeilDiv(job.suffix, spans), 64) * 64;
  const int most = std::min<int64_t>(job.depth, kSlab);
  const int planes = spans == 1 ? std::min(most, per_tile / span) : 1;
  const int slab = job.depth <= kSlab ? most : most / planes * planes;
  const int64_t slabs = CeilDiv(job.depth, slab);
  const int blocks =
      spans == 1 && planes == job.depth ? per_tile / (planes * span) : 1;

  ParallelFor(
      canvas.machine.threads, CeilDiv(job.prefix, blocks) * slabs * spans,
      blocks * slab * span * job.size, [&](int64_t first, int64_t last) {
        TileWriter writer(canvas);
        alignas(64) uint8_t keys[kTileBytes + kVectorBytes];
        for (int64_t unit = first; unit < last; ++unit) {
          const int64_t s = unit % spans * span;
          const int64_t base = unit / spans % slabs * slab;
          const int64_t p = unit / spans / slabs * blocks;
          const int run = std::min<int64_t>(span, job.suffix - s);
          const int num_blocks = std::min<int64_t>(blocks, job.prefix - p);
          const int num_keys = std::min<int64_t>(slab, job.depth - base);
          MakeKeys(canvas, job.ids, p * job.suffix + s, num_blocks * run, base,
                   job.size, keys);
          for (int key = 0; key < num_keys; key += planes) {
            const int num_planes = std::min(planes, num_keys - key);
            writer.Write((p * job.depth + base + key) * job.suffix + s,
                         num_blocks * num_planes * run,
                         [&](char* out) {
                           canvas.loops.compare(keys, num_blocks, key,
                                                num_planes, run * job.size,
                                                canvas.paint, out);
                         },
                         /*spills=*/run * job.size % kVectorBytes != 0);
          }
        }
      });
}

// Needs a suffix under `kLongSuffix`, and a block of under 2^31 elements: then
// offsets may wrap in 32 bits, which lets the loop vectorise.
void PokeBlocks(const Canvas& canvas, const OneHotJob& job, int64_t from) {
  const uint32_t depth = job.depth, suffix = job.suffix, block = depth * suffix;
  // Where class 0 of each id lies, counted from the start of a block.
  uint32_t starts[kDecodeBatch + kLongSuffix];
  const uint32_t most_ids =
      std::min(kDecodeBatch + suffix, (kTileBytes / block + 2) * suffix);
  for (uint32_t i = 0; i < most_ids; ++i) {
    starts[i] = i < suffix ? i : starts[i - suffix] + block;
  }
  PokeTiles(canvas, from, [&](int64_t begin, uint32_t count, uint16_t* hot) {
    const int64_t first = begin / block, last = (begin + count - 1) / block;
    uint32_t origin = first * block - begin, s = 0;
    const auto locate = [&](const uint32_t* classes, int n) {
      const uint32_t* const start = starts + s;
      for (int i = 0; i < n; ++i) {
        const uint32_t at = origin + start[i] + classes[i] * suffix;
        hot[i] = OffsetOrNowhere((classes[i] < depth) & (at < count), at);
      }
      hot += n;
      origin += (s + n) / suffix * block;
      s = (s + n) % suffix;
    };
    const int num_ids = (last - first + 1) * suffix;
    ForEachBatch(canvas.machine.target, job.ids, first * suffix, num_ids,
                 locate);
    return num_ids;
  });
}

// For few ids in any tile: clears all, then sets each id.
void ClearAndScatter(const Canvas& canvas, const OneHotJob& job) {
  constexpr int kBytesPerMiss = 256;  // What could be written in the same time.
  Clear(canvas);
  WithWord(job.size, [&](auto word) {
    word = ToWord<decltype(word)>(canvas.paint.on);
    const auto scatter = [&](int64_t first, int64_t last) {
      int64_t s = first % job.suffix, origin = (first - s) * job.depth;
      ForEachBatch(
          canvas.machine.target, job.ids, first, last - first,
          [&](const uint32_t* classes, int n) {
            for (int i = 0; i < n; ++i) {
              if (classes[i] < job.depth) {
                const int64_t at = origin + classes[i] * job.suffix + s;
                memcpy(canvas.out + at * sizeof(word), &word, sizeof(word));
              }
              if (++s == job.suffix) {
                s = 0;
                origin += job.depth * job.suffix;
              }
            }
          });
    };
    ParallelFor(canvas.machine.threads, job.prefix * job.suffix, kBytesPerMiss,
                scatter);
  });
}

}  // namespace

void Encode(const EncodeMachine& machine, const OneHotJob& job) {
  const int64_t block = job.depth * job.suffix;
  const Canvas canvas(machine, job.out, job.prefix * block, job.size, job.on,
                      job.off);
  if (job.suffix > kWindow ? job.depth * job.size >= kSparseBytesPerId
                           : block > INT32_MAX) {
    return ClearAndScatter(canvas, job);
  }
  const int64_t done =
      job.suffix > kWindow
          ? 0
          : ShuffleBlocks(canvas, job.ids, job.suffix, block, [&](int64_t e) {
              return Match{e % job.suffix, e / job.suffix};
            });
  if (done == 0 && SuitsCompare(job)) return CompareRuns(canvas, job);
  PokeBlocks(canvas, job, done);
}

}  // namespace tf_onehot::cpu
