// How the fused ops are told which encoding to stand for: as a list of parts
// that lie side by side along its last axis. The attr `steps` has a line for
// each part, which takes the next of the op's `inputs`.
//
//   Line                                     Inputs             Stands for
//   one_hot IGNORED DEPTH                    ids                our OneHot
//   columns IGNORED DEPTH...                 ids                OneHotColumns
//   bags IGNORED DEPTH COUNTS SPLITS WEIGHTS ids, then as many  MultiHot
//                                            splits and weights
//   numeric WIDTH                            floats             themselves
//
// Several parts are followed by the line "concat COUNT -1". Saved markers hold
// these lines, so their form must not change.
#ifndef TF_ONEHOT_CC_TF_PARTS_H_
#define TF_ONEHOT_CC_TF_PARTS_H_

#include <string>
#include <vector>

#include "cc/product/encoding.h"
#include "cc/tf/context.h"

namespace tf_onehot {

struct PartSpec {
  cpu::Part part = {};  // All but what comes from its inputs.
  int64_t ignored = -1;
  bool is_one_hot = false, is_ragged = false, is_weighted = false;
};

struct EncodingSpec {
  std::vector<PartSpec> parts;
  int64_t width = 0;
};

absl::StatusOr<EncodingSpec> ParseParts(std::vector<std::string> lines,
                                        int num_inputs);

// The result points into `inputs`. `lead` is set to the encoding's shape but
// for its last axis.
absl::StatusOr<cpu::Encoding> ReadParts(const EncodingSpec& spec,
                                        const tensorflow::OpInputList& inputs,
                                        Dims* lead);

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_TF_PARTS_H_
