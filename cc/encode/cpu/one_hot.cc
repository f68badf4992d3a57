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
// Classes that share one set of keys.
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
          MakeKeys(canvas.simd, job.ids, p * job.suffix + s, num_blocks * run,
                   base, job.size, keys);
          for (int key = 0; key < num_keys; key += planes) {
            const int num_planes = std::min(planes, num_keys - key);
            writer.Write((p * job.depth + base + key) * job.suffix + s,
                         num_blocks * num_planes * run,
                         [&](char* out) {
                           canvas.simd.compare(keys, num_blocks, key,
                                               num_planes, run * job.size,
                                               canvas.paint, out);
                         },
                         /*spills=*/run * job.size % kVectorBytes != 0);
          }
        }
      });
}

// Locates `n` ids whose class 0 lies at `origin`, `origin + id_step` and so on.
// Offsets wrap in 32 bits, so that the loop vectorises; that is exact while a
// block has under 2^31 elements.
void LocateRun(const uint32_t* classes, int n, uint32_t origin,
               uint32_t id_step, uint32_t class_step, uint32_t depth,
               uint32_t count, uint16_t* hot) {
  for (int i = 0; i < n; ++i, origin += id_step) {
    const uint32_t at = origin + classes[i] * class_step;
    hot[i] = OffsetOrNowhere((classes[i] < depth) & (at < count), at);
  }
}

void PokeBlocks(const Canvas& canvas, const OneHotJob& job, int64_t from) {
  const uint64_t depth = job.depth, suffix = job.suffix, block = depth * suffix;
  PokeTiles(canvas, from, [&](int64_t begin, uint64_t count, uint16_t* hot) {
    const int64_t first = begin / block, last = (begin + count - 1) / block;
    uint64_t origin = first * block - begin;  // Wraps; sums with it wrap back.
    uint64_t s = 0;
    const auto locate = [&](const uint32_t* classes, int n) {
      if (suffix == 1) {
        LocateRun(classes, n, origin, depth, 1, depth, count, hot);
        origin += n * depth;
      }
      for (int i = 0, run = 1; suffix > 1 && i < n; i += run) {
        if (suffix > kWindow) {  // Then the depth is small: see `Encode`.
          run = std::min<int64_t>(n - i, suffix - s);
          LocateRun(classes + i, run, origin + s, 1, suffix, depth, count,
                    hot + i);
        } else {
          const uint64_t at = origin + classes[i] * suffix + s;
          hot[i] = OffsetOrNowhere((classes[i] < depth) & (at < count), at);
        }
        if ((s += run) == suffix) {
          s = 0;
          origin += block;
        }
      }
      hot += n;
    };
    const int num_ids = (last - first + 1) * suffix;
    ForEachBatch(canvas.simd, job.ids, first * suffix, num_ids, locate);
    return num_ids;
  });
}

// For a long suffix with few ids in any tile: clears all, then sets each id.
void ClearAndScatter(const Canvas& canvas, const OneHotJob& job) {
  constexpr int kBytesPerMiss = 256;  // What could be written in the same time.
  Clear(canvas);
  WithWord(job.size, [&](auto word) {
    word = ToWord<decltype(word)>(canvas.paint.on);
    const auto scatter = [&](int64_t first, int64_t last) {
      int64_t s = first % job.suffix, origin = (first - s) * job.depth;
      ForEachBatch(
          canvas.simd, job.ids, first, last - first,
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

void Encode(const Machine& machine, const OneHotJob& job) {
  const int64_t block = job.depth * job.suffix;
  const Canvas canvas(
      machine, job.out, job.prefix * block, job.size, job.on, job.off,
      {kOneHot, job.depth, std::min<int64_t>(job.suffix, kLongSuffix)});
  if (job.suffix > kWindow && job.depth * job.size >= kSparseBytesPerId) {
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
