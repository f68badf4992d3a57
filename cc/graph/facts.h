// What is known of a tensor before its graph runs.
#ifndef TF_ONEHOT_CC_GRAPH_FACTS_H_
#define TF_ONEHOT_CC_GRAPH_FACTS_H_

#include <optional>
#include <set>
#include <vector>

#include "absl/algorithm/container.h"
#include "tensorflow/core/common_runtime/eval_const_tensor.h"
#include "tensorflow/core/common_runtime/shape_refiner.h"
#include "tensorflow/core/graph/graph.h"

namespace tf_onehot {

using Output = tensorflow::OutputTensor;

inline Output InputOf(const tensorflow::Node& node, int i) {
  Output output;
  TF_CHECK_OK(node.input_tensor(i, &output));
  return output;
}

// Whether a node of a v1 loop waits only for the loop's constants. It would
// then run after the last iteration too, and may start another, for ever.
inline bool OutlivesItsLoop(const tensorflow::Node* node) {
  const auto is_constant = [](const tensorflow::Edge* edge) {
    const tensorflow::Node& source = *edge->src();
    return source.IsEnter() && source.attrs().Find("is_constant")->b();
  };
  return !node->in_edges().empty() &&
         absl::c_all_of(node->in_edges(), is_constant);
}

// Infers only what it is asked, so a graph with no encoding pays nothing. Ask
// before the graph changes.
class Facts {
 public:
  explicit Facts(const tensorflow::Graph& graph)
      : refiner_(graph.versions(), graph.op_registry()) {
    refiner_.set_require_shape_inference_fns(false);
  }

  tensorflow::PartialTensorShape Shape(Output output) {
    tensorflow::PartialTensorShape shape;
    if (auto* context = Infer(output.node)) {
      tensorflow::TensorShapeProto proto;
      context->ShapeHandleToProto(context->output(output.index), &proto);
      tensorflow::PartialTensorShape::BuildPartialTensorShape(proto, &shape)
          .IgnoreError();
    }
    return shape;
  }

  // The length of the last axis, or -1.
  int64_t Width(Output output) {
    const tensorflow::PartialTensorShape shape = Shape(output);
    return shape.dims() > 0 ? shape.dim_size(shape.dims() - 1) : -1;
  }

  std::optional<tensorflow::Tensor> Value(Output output) {
    if (!Infer(output.node)) return std::nullopt;
    const auto uncached = [](const tensorflow::Node&, int) {
      return std::optional<tensorflow::Tensor>();
    };
    return tensorflow::EvaluateConstantTensor(
               *output.node, output.index, refiner_, uncached,
               tensorflow::EvaluateConstantTensorRunner{
                   nullptr, refiner_.graph_def_version()})
        .value_or(std::nullopt);
  }

  // The elements of a constant of int32 or int64, if it has that rank.
  std::optional<std::vector<int64_t>> Integers(Output output, int rank) {
    const std::optional<tensorflow::Tensor> value = Value(output);
    if (!value || value->dims() != rank) return std::nullopt;
    const auto list = [](auto flat) {
      return std::vector<int64_t>(flat.data(), flat.data() + flat.size());
    };
    if (value->dtype() == tensorflow::DT_INT32)
      return list(value->flat<int32_t>());
    if (value->dtype() == tensorflow::DT_INT64)
      return list(value->flat<int64_t>());
    return std::nullopt;
  }

  std::optional<int64_t> Integer(Output output) {
    const auto integers = Integers(output, 0);
    return integers ? std::optional((*integers)[0]) : std::nullopt;
  }

 private:
  // Gives null if the node, or one before it, has a mistake in its shapes.
  tensorflow::shape_inference::InferenceContext* Infer(
      const tensorflow::Node* wanted) {
    // Each node comes off the stack twice: before its inputs, and after them.
    std::vector<std::pair<const tensorflow::Node*, bool>> stack = {
        {wanted, false}};
    while (!stack.empty()) {
      const auto [node, is_after] = stack.back();
      stack.pop_back();
      if (!is_after && !seen_.insert(node).second) continue;
      if (!is_after) stack.push_back({node, true});
      bool is_ready = is_after;
      for (const tensorflow::Edge* edge : node->in_edges()) {
        // A loop's back edge is passed over, which leaves its shape unknown.
        if (edge->IsControlEdge() || edge->src()->IsNextIteration()) continue;
        if (!is_after) stack.push_back({edge->src(), false});
        is_ready &= refiner_.GetContext(edge->src()) != nullptr;
      }
      if (is_ready) refiner_.AddNode(node).IgnoreError();
    }
    return refiner_.GetContext(wanted);
  }

  tensorflow::ShapeRefiner refiner_;
  std::set<const tensorflow::Node*> seen_;
};

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_GRAPH_FACTS_H_
