// A graph may still hold calls, Ifs and Whiles, whose bodies are inlined later
// or never. Each of those gets a rewritten copy of its function. The original
// stays stock, since it may yet be saved, compiled or sent to another process.
#ifndef TF_ONEHOT_CC_GRAPH_BODIES_H_
#define TF_ONEHOT_CC_GRAPH_BODIES_H_

#include <map>
#include <string>
#include <utility>

#include "tensorflow/core/common_runtime/optimization_registry.h"

namespace tf_onehot {

// Whether `node` runs its functions itself, there and then. A dataset op does
// not.
bool RunsFunctions(const tensorflow::NodeDef& node);

class Bodies {
 public:
  using Device = tensorflow::Device;

  // `plain_too` takes over unmarked OneHot nodes as well.
  Bodies(const tensorflow::GraphOptimizationPassOptions& options,
         bool plain_too)
      : graph_(options.graph->get()),
        library_(options.flib_def),
        devices_(*options.device_set),
        plain_too_(plain_too) {}

  // Points the attrs of a caller on `device` at rewritten functions. Returns
  // whether there were any.
  bool Redirect(tensorflow::AttrValueMap* attrs, const Device* device);

 private:
  std::string Rewritten(const std::string& name, const Device* device);
  const Device* Place(const tensorflow::NodeDef& node,
                      const Device& caller) const;
  bool RewriteBody(tensorflow::FunctionDef* function, const Device* caller);

  tensorflow::Graph* const graph_;
  tensorflow::FunctionLibraryDefinition* const library_;
  const tensorflow::DeviceSet& devices_;
  const bool plain_too_;
  std::map<std::pair<std::string, const Device*>, std::string> copies_;
};

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_GRAPH_BODIES_H_
