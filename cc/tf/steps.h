// How the fused ops are told what encoding to stand for: as the steps that
// would make it, in postfix order. Each step takes the next of the op's
// `inputs`, and pushes an encoding, or pops some and pushes another.
//
//   Step                                     Inputs             Stands for
//   one_hot IGNORED DEPTH                    ids                our OneHot
//   columns IGNORED DEPTH...                 ids                OneHotColumns
//   bags IGNORED DEPTH COUNTS SPLITS WEIGHTS ids, then as many  MultiHot
//                                            splits and weights
//   bincount DEPTH COUNTS                    ids, weights       DenseBincount
//   numeric WIDTH                            floats             themselves
//   scale                                    a float            `on_value`
//   move AXIS                                                   its `axis`
//   cast TYPE                                                   Cast
//   reshape                                  a shape            Reshape
//   expand AXIS                                                 ExpandDims
//   squeeze AXIS...                                             Squeeze
//   concat COUNT AXIS                                           ConcatV2
//
// TYPE is a float type's number in types.proto. Shapes are worked out on each
// run, so a mistake in them is an error here as it would be there. Saved
// markers hold a list of "one_hot", "columns", "bags" and "numeric" steps, and
// then one "concat", so those stay as they are.
#ifndef TF_ONEHOT_CC_TF_STEPS_H_
#define TF_ONEHOT_CC_TF_STEPS_H_

#include <string>
#include <vector>

#include "cc/product/encoding.h"
#include "cc/tf/context.h"

namespace tf_onehot {

struct Step {
  std::string name;
  std::vector<int64_t> numbers;
};

struct Encoded {
  Dims dims;
  cpu::Encoding encoding;  // Its rows lie along the last axis.
};

absl::StatusOr<std::vector<Step>> ParseSteps(
    const std::vector<std::string>& texts);

// The result points into `inputs`. With `shape_only`, it has no parts.
// Throws `std::bad_alloc`.
absl::StatusOr<Encoded> RunSteps(const std::vector<Step>& steps,
                                 const tensorflow::OpInputList& inputs,
                                 bool shape_only);

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_TF_STEPS_H_
