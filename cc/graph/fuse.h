// The phase of the pass that fuses an encoding into the products that read it.
#ifndef TF_ONEHOT_CC_GRAPH_FUSE_H_
#define TF_ONEHOT_CC_GRAPH_FUSE_H_

#include <functional>

#include "tensorflow/core/graph/graph.h"

namespace tf_onehot {

// `graph` is placed and differentiated, and none of its tensors can be fed.
// `can_run(def, node)` says whether that op of ours runs on the node's device.
// What is replaced stays in the graph, dead unless something else reads it.
absl::Status Fuse(tensorflow::Graph* graph, bool plain_too,
                  const std::function<bool(const tensorflow::NodeDef&,
                                           const tensorflow::Node&)>& can_run);

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_GRAPH_FUSE_H_
