// Chooses and runs a loop for `OneHotJob`.
#include <algorithm>

#include "cc/cpu/encode.h"
#include "cc/cpu/shuffle.h"
#include "cc/cpu/tiles.h"

namespace tf_onehot::cpu {
namespace {

// Poking rereads a block's ids for each of its tiles, which shows from here on.
constexpr int kLongSuffix = 64;
// Classes that share one set of keys.
constexpr int kSlab = 128;

// A compare costs the same for any run up to a vector, so a short run pays only
// while pokes would be dense.
bool SuitsCompare(const OneHotJob& job) {
  const int64_t run = job.suffix * job.size;
  return job.suffix >= kLongSuffix ||
         (run >= 4 * job.depth && job.suffix > 1 &&
          job.depth * job.size <= kDenseBytesPerId);
}

// Compares a span of ids with each class of a slab in turn. A tile is several
// whole blocks, several planes of one block, or a span of one plane.
void CompareRuns(const Canvas& canvas, const OneHotJob& job) {
  const int per_tile = kTileBytes / job.size;
  const int64_t spans = CeilDiv(job.suffix, per_tile);
  const int span =
      spans == 1 ? job.suffix : CeilDiv(CeilDiv(job.suffix, spans), 64) * 64;
  const int slab = std::min<int64_t>(job.depth, kSlab);
  const int64_t slabs = CeilDiv(job.depth, slab);
  const int planes = spans == 1 ? std::min(slab, per_tile / span) : 1;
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
          MakeKeys(canvas.simd, job.ids, p * job.suffix + s, num_blocks * run,
                   base, job.size, keys);
          for (int key = 0; key < num_keys; key += planes) {
            const int num_planes = std::min(planes, num_keys - key);
            writer.Write((p * job.depth + base + key) * job.suffix + s,
                         num_blocks * num_planes * run, [&](char* out) {
                           canvas.simd.compare(keys, num_blocks, key,
                                               num_planes, run * job.size,
                                               canvas.paint, out);
                         });
          }
        }
      });
}

void PokeBlocks(const Canvas& canvas, const OneHotJob& job, int64_t from) {
  const uint64_t depth = job.depth, suffix = job.suffix, block = depth * suffix;
  PokeTiles(canvas, from, [&](int64_t begin, uint64_t count, uint16_t* hot) {
    const int64_t first = begin / block, last = (begin + count - 1) / block;
    uint64_t origin = first * block - begin;  // Wraps; sums with it wrap back.
    uint64_t s = 0;
    int num_hot = 0;
    ForEachBatch(canvas.simd, job.ids, first * suffix,
                 (last - first + 1) * suffix,
                 [&](const uint32_t* classes, int n) {
                   for (int i = 0; i < n; ++i) {
                     const uint64_t at = origin + classes[i] * suffix + s;
                     hot[num_hot] = at;
                     num_hot += (classes[i] < depth) & (at < count);
                     if (++s == suffix) {
                       s = 0;
                       origin += block;
                     }
                   }
                 });
    return num_hot;
  });
}

}  // namespace

void Encode(const Machine& machine, const OneHotJob& job) {
  const int64_t block = job.depth * job.suffix;
  const Canvas canvas(machine, job.out, job.prefix * block, job.size, job.on,
                      job.off);
  const int64_t done =
      job.suffix > kKeysPerStep
          ? 0
          : ShuffleBlocks(canvas, job.ids, job.suffix, block, [&](int64_t e) {
              return Cell{e % job.suffix, e / job.suffix};
            });
  if (done == 0 && SuitsCompare(job)) return CompareRuns(canvas, job);
  PokeBlocks(canvas, job, done);
}

}  // namespace tf_onehot::cpu
