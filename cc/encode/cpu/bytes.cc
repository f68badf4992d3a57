#include "cc/encode/cpu/bytes.h"

#define TF_ONEHOT_LOOPS "cc/encode/cpu/bytes_loops.h"
#define TF_ONEHOT_NEEDS_VBMI
#include "cc/base/each_target.h"

namespace tf_onehot::cpu {

const ByteLoops& ByteLoopsFor(Target target) {
  return *TF_ONEHOT_FOR_TARGET(target, kLoops);
}

}  // namespace tf_onehot::cpu
