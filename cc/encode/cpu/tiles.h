// Output is made a tile at a time, in the first-level cache.
#ifndef TF_ONEHOT_CC_ENCODE_CPU_TILES_H_
#define TF_ONEHOT_CC_ENCODE_CPU_TILES_H_

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "cc/base/decode.h"
#include "cc/encode/cpu/bytes.h"
#include "cc/encode/cpu/encode.h"

namespace tf_onehot::cpu {

// Leaves room for keys and classes in a 32 KB first-level cache.
constexpr int kTileBytes = 8 << 10;
// In a list of offsets into a tile, an entry to pass over.
constexpr uint16_t kNowhere = UINT16_MAX;

inline uint16_t OffsetOrNowhere(bool is_hot, uint32_t offset) {
  return offset | (kNowhere & (is_hot - 1u));  // No branch to mispredict.
}

// The output of one job.
struct Canvas {
  Canvas(const EncodeMachine& machine, void* out, int64_t elements, int size,
         const void* on, const void* off)
      : machine(machine),
        loops(ByteLoopsFor(machine.target)),
        out(static_cast<char*>(out)),
        elements(elements),
        size(size) {
    const Stores stores =
        machine.stores.value_or(StoresFor(machine.target, elements * size));
    streams = loops.stream && stores == Stores::kStream;
    stages = streams || stores == Stores::kPrefetch;
    WithWord(size, [&](auto word) {
      memcpy(&word, on, sizeof(word));
      paint.on = Repeat(word);
      memcpy(&word, off, sizeof(word));
      paint.off = Repeat(word);
    });
  }

  // Ones on zeros.
  static Canvas Of(const EncodeMachine& machine, void* out, int64_t elements,
                   Type type) {
    const Value one = ToValue(1, type), zero = {0};
    return {machine, out, elements, SizeOf(type), &one, &zero};
  }

  // Whether memset can write the off value.
  bool OffIsOneByte() const {
    const Value bytes = Repeat(static_cast<uint8_t>(paint.off.low));
    return memcmp(&bytes, &paint.off, sizeof(bytes)) == 0;
  }

  const EncodeMachine& machine;
  const ByteLoops& loops;
  char* const out;
  const int64_t elements;
  const int size;
  bool streams, stages;
  Paint paint;
};

// One thread's way onto a canvas: in place, or through a staged tile.
class TileWriter {
 public:
  explicit TileWriter(const Canvas& canvas) : canvas_(canvas) {}
  ~TileWriter() {
    if (canvas_.streams) canvas_.loops.fence();
  }

  // `draw(tile)` makes all of elements [begin, begin + count), a tile at most.
  // If it `spills`, it may write up to a vector more.
  template <typename Draw>
  void Write(int64_t begin, int count, Draw draw, bool spills = false) {
    char* const out = canvas_.out + begin * canvas_.size;
    const int bytes = count * canvas_.size;
    if (!canvas_.stages) {
      draw(spills ? staged_ : out);
      if (spills) memcpy(out, staged_, bytes);
      return;
    }
    if (canvas_.streams) {
      // Its first and last lines may be partial, and are then read.
      if (reinterpret_cast<uintptr_t>(out + bytes) % 64) {
        __builtin_prefetch(out + bytes - 1, 1);
      }
      if (reinterpret_cast<uintptr_t>(out) % 64) __builtin_prefetch(out, 1);
    }
    draw(staged_);
    (canvas_.streams ? canvas_.loops.stream : canvas_.loops.copy)(staged_,
                                                                  bytes, out);
    blank_ = false;
  }

  // Writes a tile that is all off, except at the `num_hot` offsets in `hot`.
  void Poke(int64_t begin, int count, const uint16_t* hot, int num_hot) {
    Write(begin, count, [&](char* tile) {
      if (!blank_) {
        canvas_.loops.fill(tile,
                           canvas_.stages ? kTileBytes : count * canvas_.size,
                           canvas_.paint.off);
      }
      Set(tile, hot, num_hot, canvas_.paint.on);
    });
    // Undoing a store for each line is cheaper than filling the tile again.
    constexpr int kMostUndone = kTileBytes / 64;
    blank_ = canvas_.stages && num_hot < kMostUndone;
    if (blank_) Set(staged_, hot, num_hot, canvas_.paint.off);
  }

 private:
  void Set(char* tile, const uint16_t* at, int count, Value value) const {
    WithWord(canvas_.size, [=](auto word) {
      word = ToWord<decltype(word)>(value);
      char nowhere[sizeof(word)];
      // A mask, since compilers turn `?:` into a branch that is mispredicted.
      const uintptr_t spare = reinterpret_cast<uintptr_t>(nowhere);
      const auto address = [&](int i) {
        // All ones for `kNowhere`, as real offsets are under 2^15.
        const uintptr_t skip = static_cast<int16_t>(at[i]) >> 15;
        const uintptr_t place =
            reinterpret_cast<uintptr_t>(tile) + at[i] * sizeof(word);
        return reinterpret_cast<char*>(place ^ ((place ^ spare) & skip));
      };
      // Loads go first, so that none waits for an earlier store's address.
      int i = 0;
      for (; i + 8 <= count; i += 8) {
        char* to[8];
        for (int k = 0; k < 8; ++k) to[k] = address(i + k);
        for (int k = 0; k < 8; ++k) memcpy(to[k], &word, sizeof(word));
      }
      for (; i < count; ++i) memcpy(address(i), &word, sizeof(word));
    });
  }

  const Canvas& canvas_;
  bool blank_ = false;  // `staged_` is all off.
  alignas(64) char staged_[kTileBytes + kVectorBytes];
};

// Writes the keys of ids [first, first + count): see `ByteLoops::narrow`.
inline void MakeKeys(const Canvas& canvas, const Ids& ids, int64_t first,
                     int count, uint32_t base, int copies, uint8_t* keys) {
  ForEachBatch(canvas.machine.target, ids, first, count,
               [&](const uint32_t* classes, int n) {
                 canvas.loops.narrow(classes, n, base, copies, keys);
                 keys += n * copies;
               });
}

// Fills and pokes the canvas from element `from` on. `locate(begin, count,
// hot)` lists the offsets of a tile's hot elements, among any `kNowhere`, and
// returns the length of the list: at most two for each element of a tile.
template <typename Locate>
void PokeTiles(const Canvas& canvas, int64_t from, Locate locate) {
  const int per_tile = kTileBytes / canvas.size;
  const auto write = [&](int64_t first, int64_t last) {
    TileWriter writer(canvas);
    uint16_t hot[2 * kTileBytes];
    const int64_t end = std::min(from + last * per_tile, canvas.elements);
    for (int64_t begin = from + first * per_tile; begin < end;
         begin += per_tile) {
      const int count = std::min<int64_t>(per_tile, end - begin);
      writer.Poke(begin, count, hot, locate(begin, count, hot));
    }
  };
  ParallelFor(canvas.machine.threads, CeilDiv(canvas.elements - from, per_tile),
              kTileBytes, write);
}

// Sets every element to the off value.
inline void Clear(const Canvas& canvas) {
  if (canvas.stages || !canvas.OffIsOneByte()) {
    // The store keeps GCC from warning that the list is never written.
    return PokeTiles(canvas, 0,
                     [](int64_t, int, uint16_t* hot) { return *hot = 0; });
  }
  // In cache, long memsets beat vector stores by a fifth.
  ParallelFor(canvas.machine.threads, canvas.elements * canvas.size, 1,
              [&](int64_t first, int64_t last) {
                memset(canvas.out + first, canvas.paint.off.low & 255,
                       last - first);
              });
}

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_ENCODE_CPU_TILES_H_
