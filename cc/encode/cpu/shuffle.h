// Short rows by byte shuffles: five vector instructions for 32 bytes, at any
// depth and element size.
#ifndef TF_ONEHOT_CC_ENCODE_CPU_SHUFFLE_H_
#define TF_ONEHOT_CC_ENCODE_CPU_SHUFFLE_H_

#include <cstdint>
#include <functional>

#include "cc/encode/cpu/tiles.h"

namespace tf_onehot::cpu {

// An element is on where the block's id number `id` equals `cls`.
struct Match {
  int64_t id, cls;
};

// The canvas repeats blocks of `block_elements` elements made from `block_ids`
// ids, and `match(e)` describes element e of a block. Writes as many leading
// elements as suit shuffles, perhaps none, and returns that number.
int64_t ShuffleBlocks(const Canvas& canvas, const Ids& ids, int64_t block_ids,
                      int64_t block_elements,
                      const std::function<Match(int64_t)>& match);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_ENCODE_CPU_SHUFFLE_H_
