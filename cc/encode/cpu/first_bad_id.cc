// The scan behind `strict=True`.
#include "cc/base/decode.h"
#include "cc/encode/cpu/encode.h"

namespace tf_onehot::cpu {

int64_t FirstBadId(const Ids& ids, int64_t count, const int32_t* depths,
                   int64_t num_depths, std::optional<int64_t> allowed) {
  const bool any_allowed = allowed.has_value();
  const int64_t value = allowed.value_or(0);
  // With one depth, whole batches of classes are passed over in vectors.
  int64_t first = 0;
  if (num_depths == 1) {
    const uint32_t depth = depths[0];
    const uint32_t spared = value;
    const bool spares = any_allowed && value >= 0 && value <= INT32_MAX;
    for (uint32_t scratch[kDecodeBatch]; first < count; first += kDecodeBatch) {
      const int n = std::min<int64_t>(kDecodeBatch, count - first);
      const uint32_t* const classes =
          Decode(BestTarget(), {ids.data, ids.type, -1}, first, n, scratch);
      int bad = 0;
      for (int i = 0; i < n; ++i) {
        bad |= (classes[i] >= depth) & !(spares & (classes[i] == spared));
      }
      if (bad) break;
    }
  }
  return WithIds(ids, [=](const auto* data) {
    for (int64_t i = first, column = 0; i < count; ++i) {
      const bool in_range =
          ToClass(data[i], -1) < static_cast<uint32_t>(depths[column]);
      if (!(in_range | (any_allowed & Equals(data[i], value)))) return i;
      if (++column == num_depths) column = 0;
    }
    return count;
  });
}

}  // namespace tf_onehot::cpu
