// Finds keys in the hash table of a step. The table comes ready made in the
// layout, so the kernel builds nothing and keeps nothing.
//
// A key is text, or the 8 bytes of a number. `entries` has, for each category,
// its id and the size of its key as two uint32, and then the key. `list` has
// the slots. An empty slot is 0. Any other has the low half of a key's hash in
// its high half, and 1 more than the place of the key's entry in its low half.
// A search begins at `HomeOf` the hash, and goes up until it meets an empty
// slot.
#ifndef TF_ONEHOT_CC_TABLE_VOCABULARY_H_
#define TF_ONEHOT_CC_TABLE_VOCABULARY_H_

#include <algorithm>
#include <cstring>

#include "cc/table/steps.h"

namespace tf_onehot::cpu {

constexpr int32_t kUnseen = -1, kBlank = -2, kDamaged = -3;

// The hash of text is its fingerprint. This multiplies by 2^64 over the golden
// ratio, which spreads a run of numbers evenly.
inline uint64_t HashOfNumber(int64_t key) {
  return uint64_t(key) * 0x9E3779B97F4A7C15;
}

inline int64_t HomeOf(uint64_t hash, int64_t homes) {
  return (hash >> 32) * homes >> 32;
}

template <typename T>
T LoadBytes(const char* bytes) {
  T value;
  memcpy(&value, bytes, sizeof(T));
  return value;
}

// Most keys are short, and a call of `memcmp` would take longer than this.
inline bool AreSame(const char* a, const char* b, size_t size) {
  if (size > 16) return memcmp(a, b, size) == 0;
  const auto same_ends = [&](auto word) {
    using T = decltype(word);
    const size_t last = size - sizeof(T);
    return ((LoadBytes<T>(a) ^ LoadBytes<T>(b)) |
            (LoadBytes<T>(a + last) ^ LoadBytes<T>(b + last))) == 0;
  };
  return size >= 8   ? same_ends(uint64_t{})
         : size >= 4 ? same_ends(uint32_t{})
         : size >= 2 ? same_ends(uint16_t{})
                     : size == 0 || *a == *b;
}

// The key's id, `kUnseen`, or `kDamaged`.
inline int32_t FindKey(const TableStep& step, std::string_view key,
                       uint64_t hash) {
  for (int64_t i = HomeOf(hash, step.homes); i < step.list_size; ++i) {
    const uint64_t slot = step.list[i];
    if (slot == 0) break;
    if (slot >> 32 != uint32_t(hash)) continue;
    const size_t place = uint32_t(slot - 1);
    if (place + 8 > step.entries.size()) return kDamaged;
    const char* const entry = step.entries.data() + place;
    const uint32_t id = LoadBytes<uint32_t>(entry);
    const size_t size = LoadBytes<uint32_t>(entry + 4);
    if (id >= step.size || place + 8 + size > step.entries.size())
      return kDamaged;
    if (size == key.size() && AreSame(entry + 8, key.data(), size)) return id;
  }
  return kUnseen;
}

// Starts to load what `FindKey` will read, so that the cache misses overlap.
inline void PrefetchKeys(const TableStep& step, const uint64_t* hashes,
                         int count) {
  if (step.homes == 0) return;
  for (int i = 0; i < count; ++i)
    __builtin_prefetch(step.list + HomeOf(hashes[i], step.homes));
  for (int i = 0; i < count; ++i) {
    const size_t place = uint32_t(step.list[HomeOf(hashes[i], step.homes)]);
    __builtin_prefetch(step.entries.data() +
                       std::min(place, step.entries.size()));
  }
}

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_TABLE_VOCABULARY_H_
