// Three things keep an encoding, or a tensor of its size, alive in a training
// step, and each has its rewrite here:
//
// - the products E * W and, for W's gradient, transpose(E) * G;
// - readers of its shape, as in `Flatten` and the gradient of a concat;
// - G * transpose(W), of which that gradient keeps only the numeric columns. It
//   is narrowed only where they are cut straight from it, or from a cast of it.
#include "cc/graph/fuse.h"

#include "absl/algorithm/container.h"
#include "cc/graph/describe.h"
#include "cc/graph/marker.h"
#include "cc/tf/context.h"
#include "tensorflow/core/framework/node_def_util.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::AddNodeAttr;
using tf::Edge;
using tf::Node;
using tf::NodeDef;

struct MatMul {
  const char* batches;  // As the fused ops' attr.
  bool transposes_a, transposes_b;
};

std::optional<MatMul> ReadMatMul(const Node& node) {
  const std::string& op = node.type_string();
  const char* const batches = op == "MatMul"        ? "none"
                              : op == "BatchMatMul" ? "equal"
                              : op == "BatchMatMulV2" || op == "BatchMatMulV3"
                                  ? "broadcast"
                                  : nullptr;
  if (!batches || IsCompiled(node.def()) || !IsFloat(node.output_type(0)) ||
      node.input_type(0) != node.output_type(0) ||
      node.input_type(1) != node.output_type(0)) {
    return std::nullopt;
  }
  const auto is_set = [&](const char* name) {
    const tf::AttrValue* value = node.attrs().Find(name);
    return value != nullptr && value->b();
  };
  return MatMul{batches, is_set("transpose_a") || is_set("adj_x"),
                is_set("transpose_b") || is_set("adj_y")};
}

NodeDef Def(const char* op, tf::DataType type = tf::DT_INVALID) {
  NodeDef def;
  def.set_op(op);
  if (type != tf::DT_INVALID) AddNodeAttr("T", type, &def);
  return def;
}

class Fuser {
 public:
  using CanRun = std::function<bool(const NodeDef&, const Node&)>;

  Fuser(tf::Graph* graph, bool plain_too, const CanRun& can_run)
      : graph_(*graph),
        facts_(*graph),
        describer_(&facts_, plain_too),
        can_run_(can_run) {}

  // New nodes are only added at first, so that every fact and description
  // stays true. Then their readers move over, new ones included.
  absl::Status Run() {
    std::vector<Node*> nodes;
    for (Node* node : graph_.op_nodes()) nodes.push_back(node);
    for (Node* node : nodes) FuseProduct(node);
    if (fused_.empty()) return status_;
    for (Node* node : nodes) {
      AnswerShape(node);
      NarrowSlices(node);
    }
    if (!status_.ok() || absl::c_any_of(added_, OutlivesItsLoop))
      return status_;
    for (Node* node : nodes) {
      // The result for which it would want room may no longer be written.
      if (node->type_string() != "TfOnehot>GroupByRow") continue;
      node->ClearAttr("row_bytes");
      node->AddAttr("row_bytes", 0);
    }
    for (const auto& [old, replacement] : moves_) {
      const auto& out = old.node->out_edges();
      for (const Edge* edge :
           std::vector<const Edge*>(out.begin(), out.end())) {
        if (edge->src_output() == old.index) {
          TF_RETURN_IF_ERROR(graph_.UpdateEdge(replacement.node,
                                               replacement.index, edge->dst(),
                                               edge->dst_input()));
        } else if (edge->IsControlEdge() && edge->dst()->IsOp()) {
          graph_.AddControlEdge(replacement.node, edge->dst());
          graph_.RemoveControlEdge(edge);
        }
      }
    }
    return absl::OkStatus();
  }

 private:
  // Adds a node on the device of `old`, and after whatever that waits for.
  Node* Add(NodeDef def, Node* old, const std::vector<Output>& inputs) {
    def.set_name(graph_.NewName(old->name() + "/tf_onehot"));
    def.set_device(old->requested_device());
    for (size_t i = 0; i < inputs.size(); ++i) def.add_input("");
    const absl::StatusOr<Node*> added = graph_.AddNode(std::move(def));
    status_.Update(added.status());
    if (!status_.ok()) return old;
    (*added)->set_assigned_device_name(old->assigned_device_name());
    for (size_t i = 0; i < inputs.size(); ++i) {
      graph_.AddEdge(inputs[i].node, inputs[i].index, *added, i);
    }
    Follow(*old, *added);
    added_.push_back(*added);
    return *added;
  }

  void Follow(const Node& old, Node* added) {
    for (const Edge* edge : old.in_edges()) {
      if (edge->IsControlEdge() && edge->src()->IsOp()) {
        graph_.AddControlEdge(edge->src(), added);
      }
    }
  }

  // Has one of our ops stand in for `old`, if it can run there. It takes
  // `inputs`, and then the encoding.
  Node* Replace(Output old, NodeDef def, std::vector<Output> inputs,
                const Description& made) {
    tf::DataTypeVector types;
    for (const Output& input : made.inputs) {
      types.push_back(input.node->output_type(input.index));
      if (tf::IsRefType(types.back())) return nullptr;
      inputs.push_back(input);
    }
    AddNodeAttr("steps", made.steps, &def);
    AddNodeAttr("TI", types, &def);
    if (!can_run_(def, *old.node)) return nullptr;
    Node* const added = Add(def, old.node, inputs);
    for (const int id : made.nodes) Follow(*graph_.FindNodeId(id), added);
    moves_.push_back({old, {added, 0}});
    return added;
  }

  void FuseProduct(Node* node) {
    // A matrix that serves every batch has its gradient summed over them.
    const bool sums = node->type_string() == "Sum";
    const Node& product = sums ? *InputOf(*node, 0).node : *node;
    const std::optional<MatMul> form = ReadMatMul(product);
    if (!form || form->transposes_b || (sums && !form->transposes_a)) return;
    const Description* made = describer_.Describe(InputOf(product, 0));
    if (!made || made->cells < cells_per_entry * made->entries) return;
    if (sums && !SumsBatches(*node)) return;

    NodeDef def = Def(
        form->transposes_a ? "TfOnehot>ProductGradient" : "TfOnehot>Product",
        node->output_type(0));
    AddNodeAttr("batches", form->batches, &def);
    if (form->transposes_a) {
      AddNodeAttr("sum", sums, &def);
    } else {
      // Grappler needs it, for the layers that follow.
      AddNodeAttr("shape", facts_.Shape({node, 0}), &def);
    }
    const Output other = InputOf(product, 1);
    Node* const added = Replace({node, 0}, def, {other}, *made);
    if (added == nullptr) return;
    Follow(product, added);
    fused_.insert(made->nodes.begin(), made->nodes.end());
    if (!form->transposes_a) matrices_.push_back(other);
  }

  // Whether a Sum is over every axis but the last two, and drops them.
  bool SumsBatches(const Node& sum) {
    const tf::AttrValue* keeps = sum.attrs().Find("keep_dims");
    const Output axes = InputOf(sum, 1);
    const int batch_axes = facts_.Shape(InputOf(sum, 0)).dims() - 2;
    if ((keeps && keeps->b()) || batch_axes < 0) return false;
    if (axes.node->type_string() == "BroadcastGradientArgs") {
      // These are all the axes of the other shape, if its own has none.
      return facts_.Width(InputOf(*axes.node, axes.index)) == 0 &&
             facts_.Width(InputOf(*axes.node, 1 - axes.index)) == batch_axes;
    }
    std::vector<int64_t> all(batch_axes);
    absl::c_iota(all, 0);
    return facts_.Integers(axes, 1) == all;
  }

  void AnswerShape(Node* node) {
    const std::string& op = node->type_string();
    if (op != "Shape" && op != "ShapeN" && op != "Size") return;
    std::vector<int> others;
    for (int i = 0; i < node->num_inputs(); ++i) {
      const Description* made = describer_.Describe(InputOf(*node, i));
      const auto is_fused = [&](int id) { return fused_.count(id) > 0; };
      NodeDef def = Def("TfOnehot>EncodedShape");
      AddNodeAttr("out_type", node->output_type(i), &def);
      AddNodeAttr("size", op == "Size", &def);
      const bool wanted = made && absl::c_any_of(made->nodes, is_fused);
      if (wanted) AddNodeAttr("shape", facts_.Shape({node, i}), &def);
      if (!wanted || !Replace({node, i}, def, {}, *made)) others.push_back(i);
    }
    if (static_cast<int>(others.size()) == node->num_inputs()) return;
    for (const int i : others) {
      NodeDef def = Def("Shape", node->input_type(i));
      AddNodeAttr("out_type", node->output_type(i), &def);
      moves_.push_back({{node, i}, {Add(def, node, {InputOf(*node, i)}), 0}});
    }
  }

  // `beside` puts it inside any loop that that tensor is in.
  Output Constant(int32_t value, Node* old, Output beside) {
    NodeDef def = Def("Const");
    AddNodeAttr("dtype", tf::DT_INT32, &def);
    AddNodeAttr("value", tf::Tensor(value), &def);
    Node* const added = Add(def, old, {});
    graph_.AddControlEdge(beside.node, added);
    return {added, 0};
  }

  // Where a node cuts columns from G * transpose(W), for the W of a fused
  // product, cuts rows from W and multiplies only by those.
  void NarrowSlices(Node* cut) {
    const bool is_slice = cut->type_string() == "Slice";
    if (!is_slice && cut->type_string() != "SplitV") return;
    Node& whole = *InputOf(*cut, 0).node;
    const bool is_cast = whole.type_string() == "Cast";
    Node& product = is_cast ? *InputOf(whole, 0).node : whole;
    const std::optional<MatMul> form = ReadMatMul(product);
    if (product.type_string() != "MatMul" || !form || form->transposes_a ||
        !form->transposes_b ||
        !absl::c_linear_search(matrices_, InputOf(product, 1))) {
      return;
    }
    Output upstream = InputOf(product, 0);
    const Output matrix = InputOf(product, 1);
    const auto constant = [&, beside = upstream](int32_t value) {
      return Constant(value, cut, beside);
    };
    NodeDef cut_again = Blank(*cut);
    (*cut_again.mutable_attr())["T"].set_type(product.output_type(0));
    Node* pieces;
    if (is_slice) {
      // [b0, b1] and [s0, s1] become [b0, 0] and [s0, -1] for G, and likewise
      // for W.
      const tf::DataType type = cut->input_type(1);
      if (type != tf::DT_INT32) return;
      const auto axis_of = [&](int axis, int input, int32_t rest) -> Output {
        NodeDef unpack = Def("Unpack", type), pack = Def("Pack", type);
        AddNodeAttr("num", 2, &unpack);
        AddNodeAttr("N", 2, &pack);
        Node* const both = Add(unpack, cut, {InputOf(*cut, input)});
        return {Add(pack, cut, {{both, axis}, constant(rest)}), 0};
      };
      const auto rows_of = [&](Output tensor, int axis) {
        return Add(cut_again, cut,
                   {tensor, axis_of(axis, 1, 0), axis_of(axis, 2, -1)});
      };
      upstream = {rows_of(upstream, 0), 0};
      pieces = rows_of(matrix, 1);
    } else {
      const std::optional<int64_t> axis = facts_.Integer(InputOf(*cut, 2));
      if (axis != 1 && axis != -1) return;
      pieces = Add(cut_again, cut, {matrix, InputOf(*cut, 1), constant(0)});
    }
    for (int i = 0; i < cut->num_outputs(); ++i) {
      Node* narrow = Add(Blank(product), cut, {upstream, {pieces, i}});
      Follow(product, narrow);
      if (is_cast) {
        narrow = Add(Blank(whole), cut, {{narrow, 0}});
        Follow(whole, narrow);
      }
      moves_.push_back({{cut, i}, {narrow, 0}});
    }
  }

  // The same op and attrs, without the private ones that describe its results.
  static NodeDef Blank(const Node& node) {
    NodeDef def = Def(node.type_string().c_str());
    for (const auto& [name, value] : node.attrs()) {
      if (name[0] != '_') AddNodeAttr(name, value, &def);
    }
    return def;
  }

  tf::Graph& graph_;
  Facts facts_;
  Describer describer_;
  const CanRun& can_run_;
  std::set<int> fused_;  // The nodes that some fused product stands for.
  std::vector<Output> matrices_;
  std::vector<Node*> added_;
  std::vector<std::pair<Output, Output>> moves_;  // Old, and new.
  absl::Status status_;
};

}  // namespace

absl::Status Fuse(tf::Graph* graph, bool plain_too,
                  const Fuser::CanRun& can_run) {
  return Fuser(graph, plain_too, can_run).Run();
}

}  // namespace tf_onehot
