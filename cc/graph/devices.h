// Where the pass may put an op of ours.
#ifndef TF_ONEHOT_CC_GRAPH_DEVICES_H_
#define TF_ONEHOT_CC_GRAPH_DEVICES_H_

#include "tensorflow/core/framework/device.h"

namespace tf_onehot {

// Whether this node of ours has a kernel that `device`, or null, can launch.
bool RunsOn(const tensorflow::NodeDef& def, const tensorflow::Device* device);

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_GRAPH_DEVICES_H_
