#include "cc/base/decode.h"

#define TF_ONEHOT_LOOPS "cc/base/decode_loops.h"
#define TF_ONEHOT_NO_AVX512
#include "cc/base/each_target.h"

namespace tf_onehot::cpu {

const uint32_t* Decode(Target target, const Ids& ids, int64_t first, int count,
                       uint32_t* scratch) {
  if (ids.ignored < 0 &&
      (ids.type == Type::kInt32 || ids.type == Type::kUint32)) {
    return static_cast<const uint32_t*>(ids.data) + first;
  }
  TF_ONEHOT_FOR_TARGET(target, ToClasses)(ids, first, count, scratch);
  return scratch;
}

}  // namespace tf_onehot::cpu
