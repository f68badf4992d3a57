// Which node of ours can stand in for a stock one. docs/contributing/formats.md
// gives the marker's format.
#ifndef TF_ONEHOT_CC_GRAPH_MARKER_H_
#define TF_ONEHOT_CC_GRAPH_MARKER_H_

#include <optional>

#include "tensorflow/core/framework/node_def.pb.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op_def.pb.h"

namespace tf_onehot {

// Set on our OneHot where it replaces a plain one, whose owner may not have
// asked for fusion. The pass can meet a function's body twice.
constexpr char kWasPlainAttr[] = "_tf_onehot_was_plain";

// Whether these attrs hand a node or a function to XLA, which lacks our ops.
bool IsCompiled(tensorflow::AttrSlice attrs);

struct Twin {
  tensorflow::NodeDef def;  // The op and its attrs; no name, input or device.
  const tensorflow::OpDef* op;
};

// What a marked IdentityN asks for, if this release understands it. The node's
// first inputs are then the twin's outputs, and the rest are the twin's inputs.
std::optional<Twin> ReadMarker(const tensorflow::NodeDef& node);

// Our op for a plain OneHot, with the same inputs and output.
std::optional<Twin> ReadPlain(const tensorflow::NodeDef& node);

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_GRAPH_MARKER_H_
