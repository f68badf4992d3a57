// "Trace stock, run custom": when a graph is instantiated, feeds each marked
// IdentityN from the custom op that its marker names. The stock nodes that fed
// it are then dead, and get pruned. Whatever this pass leaves alone is still
// right.
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "cc/graph/bodies.h"
#include "cc/graph/devices.h"
#include "cc/graph/marker.h"
#include "cc/tf/state.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tensorflow/core/graph/algorithm.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::Edge;
using tf::Graph;
using tf::Node;
using tf::NodeDef;

// Set on an op with state that only its stock form needs.
constexpr char kPrunableAttr[] = "_tf_onehot_prunable";

// Whether a node of a v1 loop waits only for the loop's constants. It would
// then run after the last iteration too, and may start another, for ever.
bool OutlivesItsLoop(const Node* node) {
  const auto is_constant = [](const Edge* edge) {
    const Node& source = *edge->src();
    return source.IsEnter() && source.attrs().Find("is_constant")->b();
  };
  return !node->in_edges().empty() &&
         absl::c_all_of(node->in_edges(), is_constant);
}

// TensorFlow exempts IdentityN from sharing a device with the variables that it
// is given. So a saved marker may stay on a CPU while they load onto a GPU.
bool HasItsVariablesOn(const Node& marker, const std::string& device) {
  return absl::c_all_of(marker.in_edges(), [&](const Edge* edge) {
    return edge->IsControlEdge() ||
           marker.input_type(edge->dst_input()) != tf::DT_RESOURCE ||
           edge->src()->assigned_device_name() == device;
  });
}

class Swapper {
 public:
  Swapper(const tf::GraphOptimizationPassOptions& options, bool plain_too)
      : graph_(options.graph->get()),
        devices_(*options.device_set),
        bodies_(options, plain_too),
        plain_too_(plain_too),
        is_final_(options.is_function_graph) {}

  absl::Status Run() {
    for (Node* node : OpNodes()) {
      TF_RETURN_IF_ERROR(SwapMarked(node));
      if (!RunsFunctions(node->def())) continue;
      tf::AttrValueMap attrs = node->def().attr();
      if (!bodies_.Redirect(&attrs, DeviceOf(*node))) continue;
      for (const auto& [name, value] : attrs) {
        node->ClearAttr(name);
        node->AddAttr(name, value);
      }
    }
    if (is_final_ && !unread_.empty()) RemoveDead();
    // Only now, or the OneHot inside a stock form would pass for a marker's
    // twin.
    if (!plain_too_) return absl::OkStatus();
    for (Node* node : OpNodes()) TF_RETURN_IF_ERROR(SwapPlain(node));
    return absl::OkStatus();
  }

 private:
  std::vector<Node*> OpNodes() const {
    std::vector<Node*> nodes;
    for (Node* node : graph_->op_nodes()) nodes.push_back(node);
    return nodes;
  }

  // Without Grappler, pruning comes after partitioning, when a dead node that
  // feeds another device has gained a Send that keeps it alive. And nothing
  // else would prune a node with state.
  void RemoveDead() {
    while (!unread_.empty()) {
      Node* const node = graph_->FindNodeId(unread_.back());
      unread_.pop_back();
      if (!node || !node->IsOp()) continue;
      // Inlining a call has left a NoOp that waits for each op with state.
      const bool is_prunable = node->attrs().Find(kPrunableAttr) != nullptr;
      const auto is_read = [&](const Edge* edge) {
        return !edge->dst()->IsSink() &&
               !(is_prunable && edge->dst()->type_string() == "NoOp");
      };
      if ((node->op_def().is_stateful() && !is_prunable) ||
          absl::c_any_of(node->out_edges(), is_read)) {
        continue;
      }
      for (const Node* input : node->in_nodes()) unread_.push_back(input->id());
      graph_->RemoveNode(node);
    }
    tf::FixupSourceAndSinkEdges(graph_);
  }

  const tf::Device* DeviceOf(const Node& node) const {
    return devices_.FindDeviceByName(node.assigned_device_name());
  }

  // Adds `def` beside `neighbour`, with `node`'s control inputs and its data
  // inputs from `first_input` on.
  absl::StatusOr<Node*> AddTwin(NodeDef def, const Node& node, int first_input,
                                const Node& neighbour) {
    def.set_name(graph_->NewName(node.name() + "/tf_onehot"));
    def.set_device(neighbour.requested_device());
    for (int i = first_input; i < node.num_inputs(); ++i) def.add_input("");
    absl::StatusOr<Node*> twin = graph_->AddNode(std::move(def));
    if (!twin.ok()) return twin;
    (*twin)->set_assigned_device_name(neighbour.assigned_device_name());
    for (const Edge* edge : node.in_edges()) {
      if (edge->IsControlEdge()) {
        graph_->AddControlEdge(edge->src(), *twin);
      } else if (edge->dst_input() >= first_input) {
        graph_->AddEdge(edge->src(), edge->src_output(), *twin,
                        edge->dst_input() - first_input);
      }
    }
    return twin;
  }

  absl::Status SwapMarked(Node* marker) {
    const std::optional<Twin> twin = ReadMarker(marker->def());
    const Node* stock;
    if (!twin || !marker->input_node(0, &stock).ok()) return absl::OkStatus();
    // A session optimises its graph, and then runs this pass on the result.
    if (stock->type_string() == twin->def.op()) return absl::OkStatus();
    const int results = twin->op->output_arg_size();
    // IdentityN can be placed anywhere, even strings on a GPU.
    for (const Node* neighbour : {static_cast<const Node*>(marker), stock}) {
      if (!RunsOn(twin->def, DeviceOf(*neighbour)) ||
          !HasItsVariablesOn(*marker, neighbour->assigned_device_name())) {
        continue;
      }
      const absl::StatusOr<Node*> added =
          AddTwin(twin->def, *marker, results, *neighbour);
      if (!added.ok()) return added.status();
      if (OutlivesItsLoop(*added)) {
        graph_->RemoveNode(*added);
        break;
      }
      for (int i = 0; i < results; ++i) {
        TF_RETURN_IF_ERROR(marker->input_node(i, &stock));
        unread_.push_back(stock->id());
        TF_RETURN_IF_ERROR(graph_->UpdateEdge(*added, i, marker, i));
      }
      break;
    }
    return absl::OkStatus();
  }

  // Replaces a plain OneHot, keeping its name for those who fetch it.
  absl::Status SwapPlain(Node* stock) {
    const std::optional<Twin> twin = ReadPlain(stock->def());
    if (!twin || !RunsOn(twin->def, DeviceOf(*stock))) return absl::OkStatus();
    const absl::StatusOr<Node*> added = AddTwin(twin->def, *stock, 0, *stock);
    if (!added.ok()) return added.status();
    for (const Edge* edge : stock->out_edges()) {
      graph_->AddEdge(*added, edge->src_output(), edge->dst(),
                      edge->dst_input());
    }
    const std::string name = stock->name();
    graph_->RemoveNode(stock);
    (*added)->set_name(name);
    return absl::OkStatus();
  }

  Graph* const graph_;
  const tf::DeviceSet& devices_;
  Bodies bodies_;
  const bool plain_too_;
  // False for a session's graph, of which any tensor may yet be fed or fetched.
  const bool is_final_;
  // Ids of nodes that may have lost their last reader.
  std::vector<int> unread_;
};

class SwapPass : public tf::GraphOptimizationPass {
 public:
  absl::Status Run(const tf::GraphOptimizationPassOptions& options) override {
    if (!options.graph || !options.device_set) return absl::OkStatus();
    // An eager op runs as a function that is cached for good, so taking it over
    // could not be undone.
    const bool is_eager_op =
        options.function_def != nullptr &&
        absl::StartsWith(options.function_def->signature().name(),
                         "__wrapped__");
    return Swapper(options, accelerate && !is_eager_op).Run();
  }
};

REGISTER_OPTIMIZATION(tf::OptimizationPassRegistry::POST_PLACEMENT, 0,
                      SwapPass);

}  // namespace
}  // namespace tf_onehot
