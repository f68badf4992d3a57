// The scan behind `strict=True`.
#include <type_traits>

#include "cc/encode/cpu/encode.h"

namespace tf_onehot::cpu {
namespace {

template <typename Id>
bool Equals(Id id, int64_t value) {
  if constexpr (std::is_integral_v<Id>) {
    return static_cast<int64_t>(id) == value;
  } else {
    const double x = static_cast<Arithmetic<Id>>(id);
    if (IsNegligible(static_cast<Arithmetic<Id>>(id))) return value == 0;
    return x == static_cast<double>(value) && x < 0x1p63 &&
           static_cast<int64_t>(x) == value;
  }
}

}  // namespace

int64_t FirstBadId(const Ids& ids, int64_t count, const int32_t* depths,
                   int64_t num_depths, std::optional<int64_t> allowed) {
  const bool any_allowed = allowed.has_value();
  const int64_t value = allowed.value_or(0);
  return WithIds(ids, [=](const auto* data) {
    for (int64_t i = 0, column = 0; i < count; ++i) {
      const bool in_range =
          ToClass(data[i], -1) < static_cast<uint32_t>(depths[column]);
      if (!(in_range | (any_allowed & Equals(data[i], value)))) return i;
      if (++column == num_depths) column = 0;
    }
    return count;
  });
}

}  // namespace tf_onehot::cpu
