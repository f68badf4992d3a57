// "Trace stock, run custom": when a graph is instantiated, feeds each marked
// IdentityN from the custom op that its marker names. The stock nodes that fed
// it are then dead, and get pruned. Whatever this pass leaves alone is still
// right.
//
// A graph may still hold calls, Ifs and Whiles, whose bodies are inlined later
// or never. Each of those gets a rewritten copy of its function. The original
// stays stock, since it may yet be saved, compiled or sent to another process.
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "cc/encode/cuda/launch.h"
#include "cc/graph/facts.h"
#include "cc/graph/fuse.h"
#include "cc/graph/marker.h"
#include "cc/tf/state.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/graph/algorithm.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::Edge;
using tf::Graph;
using tf::Node;
using tf::NodeDef;

bool GpuCanLaunch(int ordinal) {
  static std::mutex mutex;
  static auto* const known = new std::map<int, bool>;
  std::lock_guard lock(mutex);
  const auto [entry, is_new] = known->try_emplace(ordinal);
  if (is_new) entry->second = cuda::Probe(ordinal) == nullptr;
  return entry->second;
}

bool RunsOn(const NodeDef& def, const tf::Device* device) {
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

// Whether `node` runs its functions itself, there and then. A dataset op does
// not.
bool RunsFunctions(const NodeDef& node) {
  constexpr const char* kOps[] = {"PartitionedCall",
                                  "StatefulPartitionedCall",
                                  "If",
                                  "StatelessIf",
                                  "Case",
                                  "StatelessCase",
                                  "While",
                                  "StatelessWhile"};
  return absl::c_linear_search(kOps, node.op()) && !IsCompiled(node);
}

class Rewriter {
 public:
  Rewriter(const tf::GraphOptimizationPassOptions& options, bool plain_too)
      : graph_(options.graph->get()),
        library_(options.flib_def),
        devices_(*options.device_set),
        plain_too_(plain_too),
        is_final_(options.is_function_graph) {}

  absl::Status Run() {
    for (Node* node : OpNodes()) {
      TF_RETURN_IF_ERROR(SwapMarked(node));
      if (!RunsFunctions(node->def())) continue;
      tf::AttrValueMap attrs = node->def().attr();
      if (!Redirect(&attrs, DeviceOf(*node))) continue;
      for (const auto& [name, value] : attrs) {
        node->ClearAttr(name);
        node->AddAttr(name, value);
      }
    }
    if (fuse && is_final_) {
      const auto can_run = [&](const NodeDef& def, const Node& node) {
        return RunsOn(def, DeviceOf(node));
      };
      TF_RETURN_IF_ERROR(Fuse(graph_, plain_too_ && fuse_plain, can_run));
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
  // feeds another device has gained a Send that keeps it alive.
  void RemoveDead() {
    const auto is_read = [](const Edge* edge) {
      return !edge->dst()->IsSink();
    };
    while (!unread_.empty()) {
      Node* const node = graph_->FindNodeId(unread_.back());
      unread_.pop_back();
      if (!node || !node->IsOp() || node->op_def().is_stateful() ||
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
      if (!RunsOn(twin->def, DeviceOf(*neighbour))) continue;
      const absl::StatusOr<Node*> added =
          AddTwin(twin->def, *marker, results, *neighbour);
      if (!added.ok()) return added.status();
      if (OutlivesItsLoop(*added)) break;
      for (int i = 0; i < results; ++i) {
        unread_.push_back(InputOf(*marker, i).node->id());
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

  // Points the attrs of a caller on `device` at rewritten functions. Returns
  // whether there were any.
  bool Redirect(tf::AttrValueMap* attrs, const tf::Device* device) {
    bool changed = false;
    const auto redirect = [&](tf::NameAttrList& function) {
      const std::string name = Rewritten(function.name(), device);
      changed |= name != function.name();
      function.set_name(name);
    };
    for (auto& [name, value] : *attrs) {
      if (value.has_func()) redirect(*value.mutable_func());
      if (value.list().func_size() > 0)
        absl::c_for_each(*value.mutable_list()->mutable_func(), redirect);
    }
    return changed;
  }

  // The name of a copy of the function that runs our ops, or its own name.
  std::string Rewritten(const std::string& name, const tf::Device* device) {
    // Entered before the work, so that a recursive call keeps the original.
    const auto [entry, is_new] = copies_.try_emplace({name, device}, name);
    const tf::FunctionDef* original = library_ ? library_->Find(name) : nullptr;
    if (!is_new || !device || !original ||
        IsCompiled(tf::AttrSlice(&original->attr())))
      return entry->second;
    // Grappler swaps these for each other, and would take a copy for one more.
    if (original->attr().contains("api_implements")) return name;

    const auto matters = [](const NodeDef& node) {
      return node.op() == "IdentityN" || node.op() == "OneHot" ||
             RunsFunctions(node);
    };
    if (absl::c_none_of(original->node_def(), matters)) return name;
    tf::FunctionDef copy = *original;
    if (!RewriteBody(&copy, device)) return name;
    // Instantiations are cached by name, so the name must follow the contents.
    const std::string renamed =
        absl::StrCat(name, "_tf_onehot_", absl::Hex(tf::FunctionDefHash(copy)));
    copy.mutable_signature()->set_name(renamed);
    const tf::StackTracesMap* traces = library_->GetStackTraces(name);
    // A session's graph has a library of its own; a function's looks in ours.
    if (graph_->flib_def().Contains(name) &&
        !graph_->mutable_flib_def()->AddFunctionDef(copy).ok()) {
      return name;
    }
    if (library_->AddFunctionDef(copy, traces ? *traces : tf::StackTracesMap{})
            .ok()) {
      entry->second = renamed;
    }
    return entry->second;
  }

  // A body is not placed yet. A node goes where its caller is, unless it asks
  // for somewhere else. Gives null if there is no such device.
  const tf::Device* Place(const NodeDef& node, const tf::Device& caller) const {
    tf::DeviceNameUtils::ParsedName asked;
    if (!tf::DeviceNameUtils::ParseFullName(node.device(), &asked))
      return nullptr;
    if (tf::DeviceNameUtils::IsSpecification(asked, caller.parsed_name()))
      return &caller;
    tf::DeviceNameUtils::MergeUnsetDevNames(
        &asked, tf::DeviceNameUtils::AddressSpace(caller.parsed_name()));
    std::vector<tf::Device*> found;
    devices_.FindMatchingDevices(asked, &found);
    return found.empty() ? nullptr : found[0];
  }

  bool RewriteBody(tf::FunctionDef* function, const tf::Device* caller) {
    std::set<std::string> names;
    for (const NodeDef& node : function->node_def()) {
      if (node.op() == "Enter") return false;  // A twin might outlive its loop.
      names.insert(node.name());
    }
    bool changed = false;
    for (int i = 0, size = function->node_def_size(); i < size; ++i) {
      NodeDef& node = *function->mutable_node_def(i);
      const tf::Device* device = Place(node, *caller);
      if (RunsFunctions(node)) changed |= Redirect(node.mutable_attr(), device);
      const std::optional<Twin> plain =
          plain_too_ ? ReadPlain(node) : std::nullopt;
      const std::optional<Twin> twin = plain ? plain : ReadMarker(node);
      if (!twin || IsCompiled(node) || !RunsOn(twin->def, device)) continue;
      if (plain) {
        node.set_op(twin->def.op());
        *node.mutable_attr() = twin->def.attr();
        node.set_device(device->name());
        changed = true;
        continue;
      }
      // An input is "node:output:index", an argument's name, or "^node".
      const int results = twin->op->output_arg_size();
      const std::string name = node.name() + "/tf_onehot";
      // The name is taken if this is already a copy, as in a session's second
      // pass.
      if (node.input_size() < results || names.count(name)) continue;
      NodeDef& added = *function->add_node_def() = twin->def;
      added.set_name(name);
      added.set_device(device->name());
      added.mutable_input()->Add(node.input().begin() + results,
                                 node.input().end());
      for (int k = 0; k < results; ++k) {
        node.set_input(
            k, absl::StrCat(name, ":", twin->op->output_arg(k).name(), ":0"));
      }
      changed = true;
    }
    return changed;
  }

  Graph* const graph_;
  tf::FunctionLibraryDefinition* const library_;
  const tf::DeviceSet& devices_;
  const bool plain_too_;
  // False for a session's graph, of which any tensor may yet be fed or fetched.
  const bool is_final_;
  // Ids of nodes that may have lost their last reader.
  std::vector<int> unread_;
  std::map<std::pair<std::string, const tf::Device*>, std::string> copies_;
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
    return Rewriter(options, accelerate && !is_eager_op).Run();
  }
};

REGISTER_OPTIMIZATION(tf::OptimizationPassRegistry::POST_PLACEMENT, 0,
                      SwapPass);

}  // namespace
}  // namespace tf_onehot
