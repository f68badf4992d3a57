// "Trace stock, run custom": when a graph is instantiated, feeds each marked
// IdentityN from the custom op that its marker names. The stock nodes that fed
// it are then dead, and get pruned. Whatever this pass leaves alone is still
// right.
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "cc/encode/cuda/launch.h"
#include "cc/tf/state.h"
#include "google/protobuf/text_format.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op_def_util.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::Edge;
using tf::Graph;
using tf::Node;
using tf::NodeDef;

// The marker's format is in docs/deployment.md.
constexpr char kVersionAttr[] = "_tf_onehot_version";
constexpr char kOpAttr[] = "_tf_onehot_op";
constexpr char kOurs[] = "TfOnehot>";

bool GpuCanLaunch(int ordinal) {
  static std::mutex mutex;
  static auto* const known = new std::map<int, bool>;
  std::lock_guard lock(mutex);
  const auto [entry, is_new] = known->try_emplace(ordinal);
  if (is_new) entry->second = cuda::Probe(ordinal) == nullptr;
  return entry->second;
}

// Whether `def` can run on the device that `neighbour` was placed on.
bool RunsBeside(const NodeDef& def, const Node& neighbour,
                const tf::DeviceSet& devices) {
  const tf::Device* device =
      devices.FindDeviceByName(neighbour.assigned_device_name());
  // Another process may not have this library.
  if (device == nullptr || !device->IsLocal()) return false;
  if (!tf::KernelDefAvailable(tf::DeviceType(device->device_type()), def)) {
    return false;
  }
  if (device->device_type() == tf::DEVICE_CPU) return true;
  const auto* gpu = device->tensorflow_accelerator_device_info();
  return device->device_type() == tf::DEVICE_GPU && gpu != nullptr &&
         GpuCanLaunch(gpu->gpu_id);
}

// Whether `def` is a valid node of ours that can compute `node`'s first
// `results` outputs from `node`'s inputs, counting from `first_input`.
bool Fits(NodeDef* def, const Node& node, int results, int first_input) {
  if (first_input > node.num_inputs()) return false;
  const tf::OpRegistrationData* op = nullptr;
  if (!absl::StartsWith(def->op(), kOurs) ||
      !tf::OpRegistry::Global()->LookUp(def->op(), &op).ok()) {
    return false;
  }
  // ValidateNodeDef passes over these, and a later release's attr may matter.
  for (const auto& [name, value] : def->attr()) {
    if (tf::FindAttr(name, op->op_def) == nullptr ||
        value.value_case() == tf::AttrValue::kPlaceholder) {
      return false;
    }
  }
  tf::AddDefaultsToNodeDef(op->op_def, def);
  // The attrs come first, since one of them may be a length to allocate.
  for (const auto& argument : op->op_def.input_arg()) {
    const auto length = def->attr().find(argument.number_attr());
    if (length != def->attr().end() && length->second.i() > node.num_inputs()) {
      return false;
    }
  }
  for (int i = first_input; i < node.num_inputs(); ++i) def->add_input("input");
  tf::DataTypeVector inputs, outputs;
  const bool valid =
      tf::ValidateNodeDef(*def, op->op_def).ok() &&
      tf::InOutTypesForNode(*def, op->op_def, &inputs, &outputs).ok();
  def->clear_input();
  const tf::DataTypeVector &given = node.input_types(),
                           &made = node.output_types();
  return valid &&
         outputs == tf::DataTypeVector(made.begin(), made.begin() + results) &&
         inputs == tf::DataTypeVector(given.begin() + first_input, given.end());
}

// The node that a marker asks for, and how many of its inputs that replaces.
struct Marked {
  NodeDef def;
  int results;
};

// Gives nothing for a marker that this release does not understand.
std::optional<Marked> ReadMarker(const Node& node) {
  const tf::AttrValue* version = node.attrs().Find(kVersionAttr);
  const tf::AttrValue* text = node.attrs().Find(kOpAttr);
  if (version == nullptr || text == nullptr) return std::nullopt;
  google::protobuf::TextFormat::Parser parser;
  parser.SetRecursionLimit(8);  // Ours nest three deep; the stack is finite.
  tf::NameAttrList op;
  if (!parser.ParseFromString(text->s(), &op)) return std::nullopt;
  NodeDef def;
  def.set_op(op.name());
  *def.mutable_attr() = op.attr();
  const tf::OpDef* registered;
  if (!tf::OpRegistry::Global()->LookUpOpDef(op.name(), &registered).ok())
    return std::nullopt;
  const int results = registered->output_arg_size();
  if (version->i() != (results == 1 ? 1 : 2) ||
      !Fits(&def, node, results, results))
    return std::nullopt;
  return Marked{def, results};
}

// Adds `def` beside `neighbour`, with `node`'s control inputs and its data
// inputs from `first_input` on.
absl::StatusOr<Node*> AddTwin(Graph* graph, NodeDef def, const Node& node,
                              int first_input, const Node& neighbour) {
  def.set_name(graph->NewName(node.name() + "/tf_onehot"));
  def.set_device(neighbour.requested_device());
  for (int i = first_input; i < node.num_inputs(); ++i) def.add_input("");
  absl::StatusOr<Node*> twin = graph->AddNode(std::move(def));
  if (!twin.ok()) return twin;
  (*twin)->set_assigned_device_name(neighbour.assigned_device_name());
  for (const Edge* edge : node.in_edges()) {
    if (edge->IsControlEdge()) {
      graph->AddControlEdge(edge->src(), *twin);
    } else if (edge->dst_input() >= first_input) {
      graph->AddEdge(edge->src(), edge->src_output(), *twin,
                     edge->dst_input() - first_input);
    }
  }
  return twin;
}

absl::Status SwapMarked(Graph* graph, Node* marker,
                        const tf::DeviceSet& devices) {
  const std::optional<Marked> marked = ReadMarker(*marker);
  const Node* stock;
  if (!marked || !marker->input_node(0, &stock).ok()) return absl::OkStatus();
  // A session optimises its graph, and then runs this pass on the result.
  if (absl::StartsWith(stock->type_string(), kOurs)) return absl::OkStatus();
  // IdentityN can be placed anywhere, even strings on a GPU.
  for (const Node* neighbour : {static_cast<const Node*>(marker), stock}) {
    if (!RunsBeside(marked->def, *neighbour, devices)) continue;
    const absl::StatusOr<Node*> twin =
        AddTwin(graph, marked->def, *marker, marked->results, *neighbour);
    if (!twin.ok()) return twin.status();
    for (int i = 0; i < marked->results; ++i) {
      TF_RETURN_IF_ERROR(graph->UpdateEdge(*twin, i, marker, i));
    }
    break;
  }
  return absl::OkStatus();
}

// Replaces a plain OneHot, keeping its name for those who fetch it.
absl::Status SwapPlain(Graph* graph, Node* stock,
                       const tf::DeviceSet& devices) {
  NodeDef def;
  def.set_op("TfOnehot>OneHot");
  for (const char* name : {"T", "TI", "axis"}) {
    if (const tf::AttrValue* value = stock->attrs().Find(name)) {
      (*def.mutable_attr())[name] = *value;
    }
  }
  // Stock refuses an axis below -1, and must go on doing so.
  if (!Fits(&def, *stock, 1, 0) || def.attr().at("axis").i() < -1 ||
      !RunsBeside(def, *stock, devices)) {
    return absl::OkStatus();
  }
  const absl::StatusOr<Node*> twin = AddTwin(graph, def, *stock, 0, *stock);
  if (!twin.ok()) return twin.status();
  for (const Edge* edge : stock->out_edges()) {
    graph->AddEdge(*twin, edge->src_output(), edge->dst(), edge->dst_input());
  }
  const std::string name = stock->name();
  graph->RemoveNode(stock);
  (*twin)->set_name(name);
  return absl::OkStatus();
}

class SwapPass : public tf::GraphOptimizationPass {
 public:
  absl::Status Run(const tf::GraphOptimizationPassOptions& options) override {
    if (!options.graph || !options.device_set) return absl::OkStatus();
    Graph* const graph = options.graph->get();
    // An eager op runs as a function that is cached for good, so taking it over
    // could not be undone.
    const bool is_eager_op =
        options.function_def != nullptr &&
        absl::StartsWith(options.function_def->signature().name(),
                         "__wrapped__");
    const bool plain_too = accelerate && !is_eager_op;
    std::vector<Node*> nodes;
    for (Node* node : graph->op_nodes()) nodes.push_back(node);
    for (Node* node : nodes) {
      if (node->type_string() == "IdentityN") {
        TF_RETURN_IF_ERROR(SwapMarked(graph, node, *options.device_set));
      } else if (plain_too && node->type_string() == "OneHot") {
        TF_RETURN_IF_ERROR(SwapPlain(graph, node, *options.device_set));
      }
    }
    return absl::OkStatus();
  }
};

REGISTER_OPTIMIZATION(tf::OptimizationPassRegistry::POST_PLACEMENT, 0,
                      SwapPass);

}  // namespace
}  // namespace tf_onehot
