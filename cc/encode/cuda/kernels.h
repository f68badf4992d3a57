// What one GPU thread does with one item, for every encoder kernel. Planes,
// slabs and blocks are as in docs/contributing/loops.md.
#ifndef TF_ONEHOT_CC_ENCODE_CUDA_KERNELS_H_
#define TF_ONEHOT_CC_ENCODE_CUDA_KERNELS_H_

#include <cstdint>

#include "cc/base/slots.h"
#include "cc/encode/cuda/grid.h"
#include "cc/encode/jobs.h"

namespace tf_onehot::cuda {

// All threads take the same branch on the id type, so it costs little, and
// spares a copy of every kernel for each of the thirteen types.
TF_ONEHOT_INLINE uint32_t ClassAt(const Ids& ids, int64_t i) {
  return WithIds(
      ids, [&](const auto* data) { return ToClass(data[i], ids.ignored); });
}

// The last i in [0, count) with bounds[i] <= position, or 0.
TF_ONEHOT_INLINE int64_t Bisect(const int64_t* bounds, int64_t count,
                                int64_t position) {
  int64_t low = 0;
  while (count > 1) {
    const int64_t half = count >> 1;
    if (bounds[low + half] <= position) low += half;
    count -= half;
  }
  return low;
}

// The output, seen as aligned 16-byte vectors. Its ends may be partial ones.
template <typename Word>
class Vectors {
 public:
  static constexpr int kLanes = 16 / sizeof(Word);

  // `on` and `off` stay on the device: fetching them would stall the stream.
  Vectors(void* out, int64_t elements, const void* on, const void* off)
      : out_(static_cast<Word*>(out)),
        elements_(elements),
        lead_(reinterpret_cast<uintptr_t>(out) % 16 / sizeof(Word)),
        on_(static_cast<const Word*>(on)),
        off_(static_cast<const Word*>(off)) {}

  // Ones on zeros.
  Vectors(void* out, int64_t elements, Type type)
      : Vectors(out, elements, nullptr, nullptr) {
    one_ = ToWord<Word>(ToValue(1, type));
  }

  bool aligned() const { return lead_ == 0; }
  int64_t vectors() const { return CeilDiv(lead_ + elements_, kLanes); }

  // The element in a vector's first lane, and the lanes inside the output.
  struct Lanes {
    int64_t start;
    int begin, end;
  };
  TF_ONEHOT_INLINE Lanes LanesOf(int64_t vector) const {
    const int64_t start = vector * kLanes - lead_;
    return {start, vector == 0 ? lead_ : 0,
            static_cast<int>(Min<int64_t>(kLanes, elements_ - start))};
  }

  TF_ONEHOT_INLINE Word on() const { return on_ ? *on_ : one_; }
  TF_ONEHOT_INLINE Word off() const { return off_ ? *off_ : Word{}; }
  TF_ONEHOT_INLINE void Set(int64_t element, Word word) const {
    out_[element] = word;
  }

  // Lane i is `on` where bit i of `hot` is set.
  TF_ONEHOT_INLINE void Store(Lanes lanes, uint32_t hot, Word on,
                              Word off) const {
    if (lanes.end - lanes.begin < kLanes) {
      for (int lane = lanes.begin; lane < lanes.end; ++lane) {
        Set(lanes.start + lane, hot >> lane & 1 ? on : off);
      }
      return;
    }
    const Value ons = Repeat(on), offs = Repeat(off);
    const uint64_t low = Mask(hot), high = Mask(hot >> kLanes / 2);
    const Value vector = {(ons.low & low) | (offs.low & ~low),
                          (ons.high & high) | (offs.high & ~high)};
#ifdef __CUDA_ARCH__
    *reinterpret_cast<ulonglong2*>(out_ + lanes.start) = {vector.low,
                                                          vector.high};
#else
    memcpy(__builtin_assume_aligned(out_ + lanes.start, 16), &vector, 16);
#endif
  }

 private:
  // Widens the low bits of `hot` to eight bytes of lanes.
  static TF_ONEHOT_INLINE uint64_t Mask(uint32_t hot) {
    if constexpr (sizeof(Word) >= 8) {
      return 0 - uint64_t{hot & 1};
    } else {
      return Mask32(hot) | uint64_t{Mask32(hot >> kLanes / 4)} << 32;
    }
  }

  // The first product copies bit i to the bottom of lane i.
  static TF_ONEHOT_INLINE uint32_t Mask32(uint32_t hot) {
    if (sizeof(Word) == 1) return ((hot & 15) * 0x204081 & 0x01010101) * 0xff;
    if (sizeof(Word) == 2) return ((hot & 3) * 0x8001 & 0x00010001) * 0xffff;
    return 0 - (hot & 1);
  }

  Word* out_;
  int64_t elements_;
  int lead_;
  const Word* on_;
  const Word* off_;
  Word one_ = {};
};

// The bit for `cls` in a block of `depth` lanes that starts at lane `origin`.
TF_ONEHOT_INLINE uint32_t HotBit(int64_t origin, uint32_t cls, int64_t depth) {
  const uint64_t lane = origin + cls;
  return cls < depth && lane < 16 ? 1u << lane : 0;
}

// One pass, an item for each vector. `find(lanes)` gives its hot lanes.
template <typename Word, typename Find>
struct SinglePass {
  Vectors<Word> output;
  Find find;

  TF_ONEHOT_INLINE void operator()(int64_t vector) const {
    const auto lanes = output.LanesOf(vector);
    output.Store(lanes, find(lanes), output.on(), output.off());
  }
};

struct FindNothing {
  template <typename Lanes>
  TF_ONEHOT_INLINE uint32_t operator()(Lanes) const {
    return 0;
  }
};

// The new axis is last: one id for each row that the vector meets.
struct FindInRows {
  Ids ids;
  Divisor depth;

  template <typename Lanes>
  TF_ONEHOT_INLINE uint32_t operator()(Lanes lanes) const {
    int64_t row = depth.Divide(lanes.start + lanes.begin);
    uint32_t hot = 0;
    for (int64_t origin = row * depth.value() - lanes.start; origin < lanes.end;
         origin += depth.value(), ++row) {
      hot |= HotBit(origin, ClassAt(ids, row), depth.value());
    }
    return hot;
  }
};

// Any axis: one id for each lane.
struct FindInBlocks {
  Ids ids;
  Divisor depth, suffix;

  template <typename Lanes>
  TF_ONEHOT_INLINE uint32_t operator()(Lanes lanes) const {
    const int64_t plane = suffix.Divide(lanes.start + lanes.begin);
    const int64_t p = depth.Divide(plane);
    int64_t s = lanes.start + lanes.begin - plane * suffix.value();
    int64_t first_id = p * suffix.value();
    uint32_t j = plane - p * depth.value();
    uint32_t hot = 0;
    for (int lane = lanes.begin; lane < lanes.end; ++lane) {
      hot |= uint32_t{ClassAt(ids, first_id + s) == j} << lane;
      if (++s < suffix.value()) continue;
      s = 0;
      if (++j < depth.value()) continue;
      j = 0;
      first_id += suffix.value();
    }
    return hot;
  }
};

// One id for each column that the vector meets.
struct FindInColumns {
  Ids ids;
  const int64_t* starts;
  int64_t columns;
  Divisor width;

  template <typename Lanes>
  TF_ONEHOT_INLINE uint32_t operator()(Lanes lanes) const {
    const int64_t row = width.Divide(lanes.start + lanes.begin);
    const int64_t row_origin = row * width.value() - lanes.start;
    int64_t column = Bisect(starts, columns, lanes.begin - row_origin);
    uint32_t hot = 0;
    for (int64_t id = row * columns + column,
                 origin = row_origin + starts[column];
         origin < lanes.end; ++id) {
      const int64_t depth = starts[column + 1] - starts[column];
      hot |= HotBit(origin, ClassAt(ids, id), depth);
      origin += depth;
      if (++column == columns) column = 0;
    }
    return hot;
  }
};

// An inner axis whose planes are whole vectors: an item loads a vector's ids
// once, and writes that vector in each plane of a slab.
template <typename Word>
struct Planes {
  static constexpr int kLanes = Vectors<Word>::kLanes;
  // Fewer than on CPU, to make more items. No other size has been timed.
  static constexpr int kSlab = 32;

  Vectors<Word> output;
  Ids ids;
  int64_t depth;
  Divisor slabs, vectors;  // In a block, and in a plane.

  TF_ONEHOT_INLINE void operator()(int64_t item) const {
    const int64_t slab = vectors.Divide(item);
    const int64_t s = (item - slab * vectors.value()) * kLanes;
    const int64_t p = slabs.Divide(slab);
    const uint32_t first = (slab - p * slabs.value()) * kSlab;
    const int64_t suffix = vectors.value() * kLanes;
    uint32_t classes[kLanes];
    WithIds(ids, [&](const auto* data) {
      for (int lane = 0; lane < kLanes; ++lane) {
        classes[lane] = ToClass(data[p * suffix + s + lane], ids.ignored);
      }
    });
    const Word on = output.on(), off = output.off();
    const uint32_t last = Min<int64_t>(depth, first + int64_t{kSlab});
    int64_t start = (p * depth + first) * suffix + s;
    for (uint32_t j = first; j < last; ++j, start += suffix) {
      uint32_t hot = 0;
      for (int lane = 0; lane < kLanes; ++lane) {
        hot |= uint32_t{classes[lane] == j} << lane;
      }
      output.Store({start, 0, kLanes}, hot, on, off);
    }
  }
};

// After a fill, an item for each id. `locate(i)` gives its element, or -1.
template <typename Word, typename Locate>
struct Scatter {
  Vectors<Word> output;
  Locate locate;

  TF_ONEHOT_INLINE void operator()(int64_t i) const {
    const int64_t element = locate(i);
    if (element >= 0) output.Set(element, output.on());
  }
};

struct LocateInBlocks {
  Ids ids;
  int64_t depth;
  Divisor suffix;

  TF_ONEHOT_INLINE int64_t operator()(int64_t i) const {
    const int64_t p = suffix.Divide(i), cls = ClassAt(ids, i);
    return cls < depth ? (p * (depth - 1) + cls) * suffix.value() + i : -1;
  }
};

struct LocateInColumns {
  Ids ids;
  const int64_t* starts;
  int64_t width;
  Divisor columns;

  TF_ONEHOT_INLINE int64_t operator()(int64_t i) const {
    const int64_t row = columns.Divide(i), column = i - row * columns.value();
    const int64_t in_row = starts[column] + ClassAt(ids, i);
    return in_row < starts[column + 1] ? row * width + in_row : -1;
  }
};

// The host cannot check splits that are on the device, but whatever they hold,
// the row found is in range.
struct LocateInBags {
  Ids ids;
  const int64_t* splits;
  int64_t rows, depth;
  Divisor bag_size;

  TF_ONEHOT_INLINE int64_t operator()(int64_t i) const {
    const int64_t cls = ClassAt(ids, i);
    if (cls >= depth) return -1;
    return (splits ? Bisect(splits, rows, i) : bag_size.Divide(i)) * depth +
           cls;
  }
};

template <typename Float>
TF_ONEHOT_INLINE void AtomicAdd(Float* sum, Float value) {
#ifdef __CUDA_ARCH__
  atomicAdd(sum, value);
#else
  *sum += value;
#endif
}

struct Weights {
  const void* data;  // Null when counting.
  Type type;

  TF_ONEHOT_INLINE double operator[](int64_t i) const {
    return data ? LoadFloat(data, type, i) : 1.0;
  }
};

// Sums each id's weight into a zeroed float32 output; an item for each id.
struct AddInPlace {
  LocateInBags locate;
  Weights weights;
  float* out;

  TF_ONEHOT_INLINE void operator()(int64_t i) const {
    const int64_t element = locate(i);
    if (element >= 0) AtomicAdd<float>(out + element, weights[i]);
  }
};

// Sums each id's weight into the table; an item for each id.
struct Accumulate {
  LocateInBags locate;
  Weights weights;
  Slots slots;
  Slot* table;

  TF_ONEHOT_INLINE void operator()(int64_t i) const {
    const int64_t element = locate(i);
    if (element < 0) return;
    int64_t at = slots.First(element);
    while (!Claim(table[at], element + 1)) at = slots.Next(at);
    AtomicAdd(&table[at].sum, weights[i]);
  }

  // Takes the slot if it is empty. Returns whether it is now this key's.
  static TF_ONEHOT_INLINE bool Claim(Slot& slot, unsigned long long key) {
#ifdef __CUDA_ARCH__
    const auto before = atomicCAS(&slot.key_plus_one, 0, key);
#else
    const auto before = __sync_val_compare_and_swap(&slot.key_plus_one, 0, key);
#endif
    return before == 0 || before == key;
  }
};

// Runs `AddInPlace` or `Accumulate` on a bag's ids in turn; an item for each
// bag.
template <typename Add>
struct BagByBag {
  Add add;
  int64_t num_ids;

  TF_ONEHOT_INLINE void operator()(int64_t row) const {
    const int64_t end = Start(row + 1);
    for (int64_t i = Start(row); i < end; ++i) add(i);
  }

  TF_ONEHOT_INLINE int64_t Start(int64_t row) const {
    const LocateInBags& bags = add.locate;
    return bags.splits ? Min(Max<int64_t>(bags.splits[row], 0), num_ids)
                       : row * bags.bag_size.value();
  }
};

// Converts the sums into a zeroed output; an item for each slot.
template <typename Word>
struct WriteSums {
  Vectors<Word> output;
  const Slot* table;
  Type type;

  TF_ONEHOT_INLINE void operator()(int64_t at) const {
    const Slot slot = table[at];
    if (slot.key_plus_one == 0) return;
    output.Set(slot.key_plus_one - 1, ToWord<Word>(ToValue(slot.sum, type)));
  }
};

}  // namespace tf_onehot::cuda

#endif  // TF_ONEHOT_CC_ENCODE_CUDA_KERNELS_H_
