#include "cc/graph/bodies.h"

#include <optional>
#include <set>
#include <vector>

#include "absl/algorithm/container.h"
#include "cc/graph/devices.h"
#include "cc/graph/marker.h"

namespace tf_onehot {

namespace tf = tensorflow;
using tf::NodeDef;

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

bool Bodies::Redirect(tf::AttrValueMap* attrs, const tf::Device* device) {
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
std::string Bodies::Rewritten(const std::string& name,
                              const tf::Device* device) {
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
const tf::Device* Bodies::Place(const NodeDef& node,
                                const tf::Device& caller) const {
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

bool Bodies::RewriteBody(tf::FunctionDef* function, const tf::Device* caller) {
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

}  // namespace tf_onehot
