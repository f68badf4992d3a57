#include "cc/graph/describe.h"

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "cc/graph/marker.h"
#include "cc/tf/context.h"
#include "tensorflow/core/framework/node_def_util.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::Node;

// Bounds on the stack, and on concats that join a tensor to itself repeatedly.
constexpr int kMostNesting = 200;
constexpr size_t kMostSteps = 20000;

template <typename T>
T Attr(const Node& node, const char* name, T value = {}) {
  tf::GetNodeAttr(node.attrs(), name, &value).IgnoreError();
  return value;
}

// A step, as text.
std::string Spell(const char* name, std::vector<int64_t> numbers) {
  return absl::StrCat(name, numbers.empty() ? "" : " ",
                      absl::StrJoin(numbers, " "));
}

bool IsNumber(tf::DataType dtype) {
  return absl::c_linear_search(kFixedSizeTypes, dtype);
}

bool IsExactly(const std::optional<tf::Tensor>& tensor, double number) {
  if (!tensor || tensor->dims() != 0 || !IsNumber(tensor->dtype()))
    return false;
  const Value value = ToValue(number, ToType(tensor->dtype()));
  return memcmp(tensor->data(), &value, tensor->TotalBytes()) == 0;
}

// Notes that a bag's totals have this type. False if it may not hold them.
bool HoldTotals(tf::DataType dtype, bool is_weighted, Description* made) {
  made->is_binary = false;
  if (IsFloat(dtype)) made->steps.push_back(Spell("cast", {dtype}));
  return IsFloat(dtype) ||
         (!is_weighted && (dtype == tf::DT_INT32 || dtype == tf::DT_INT64));
}

}  // namespace

const Description* Describer::Describe(Output output) {
  const auto [entry, is_new] =
      known_.try_emplace({output.node->id(), output.index});
  Maybe& made = entry->second;
  if (is_new && nesting_ < kMostNesting && !IsCompiled(output.node->def())) {
    ++nesting_;
    made = Look(*output.node, output.index);
    --nesting_;
    if (made) made->nodes.insert(output.node->id());
  }
  return made ? &*made : nullptr;
}

Describer::Maybe Describer::Look(const Node& node, int index) {
  const std::string& op = node.type_string();
  if (op == "OneHot" || op == "TfOnehot>OneHot") {
    const bool is_plain = op == "OneHot" || node.attrs().Find(kWasPlainAttr);
    return plain_too_ || !is_plain ? OneHot(node) : std::nullopt;
  }
  if (op == "TfOnehot>OneHotColumns") return Columns(node);
  if (op == "TfOnehot>MultiHot") return Bags(node);
  if (op == "DenseBincount") return plain_too_ ? Bincount(node) : std::nullopt;
  if (op == "ConcatV2") return Concat(node);

  constexpr const char* kKeepCells[] = {"Identity", "IdentityN", "StopGradient",
                                        "Cast",     "Reshape",   "ExpandDims",
                                        "Squeeze",  "Transpose"};
  if (!absl::c_linear_search(kKeepCells, op)) return std::nullopt;
  const Description* before = Describe(InputOf(node, index));
  if (before == nullptr) return std::nullopt;
  Description made = *before;
  return SeeThrough(node, &made) ? Maybe(made) : std::nullopt;
}

Describer::Maybe Describer::OneHot(const Node& node) {
  const Output ids = InputOf(node, 0), on = InputOf(node, 2);
  const int axis = Attr(node, "axis", -1);
  const std::optional<int64_t> depth = Depth(InputOf(node, 1));
  if (!depth || !IsExactly(facts_.Value(InputOf(node, 3)), 0) ||
      !MayBeLast(axis, node)) {
    return std::nullopt;
  }
  const int64_t ignored = Attr<int64_t>(node, "ignore_index", -1);
  Description made = {{Spell("one_hot", {ignored, *depth})}, {ids}};
  made.cells = *depth;
  made.entries = 1;
  if (!IsExactly(facts_.Value(on), 1)) {
    if (!IsFloat(node.output_type(0))) return std::nullopt;
    made.steps.push_back("scale");
    made.inputs.push_back(on);
    made.is_binary = false;
  }
  if (axis != -1) made.steps.push_back(Spell("move", {axis}));
  return made;
}

Describer::Maybe Describer::Columns(const Node& node) {
  auto numbers = Attr<std::vector<int64_t>>(node, "depths");
  Description made = {{}, {InputOf(node, 0)}};
  made.cells = absl::c_accumulate(numbers, 0.0);
  made.entries = numbers.size();
  numbers.insert(numbers.begin(), Attr<int64_t>(node, "ignore_index", -1));
  made.steps = {Spell("columns", numbers)};
  return made;
}

Describer::Maybe Describer::Bags(const Node& node) {
  const std::optional<int64_t> depth = Depth(InputOf(node, 1));
  const bool counts = Attr<bool>(node, "counts");
  const int splits = Attr<int>(node, "num_splits");
  const int weights = node.num_inputs() - 2 - splits;
  if (!depth || splits > 1 || weights > counts) return std::nullopt;
  const int64_t ignored = Attr<int64_t>(node, "ignore_index", -1);
  Description made = {
      {Spell("bags", {ignored, *depth, counts, splits, weights})},
      {InputOf(node, 0)}};
  for (int i = 2; i < node.num_inputs(); ++i) {
    made.inputs.push_back(InputOf(node, i));
  }
  made.cells = *depth;
  made.entries = BagEntries(made.inputs[0], splits);
  const bool ok = !counts || HoldTotals(node.output_type(0), weights, &made);
  return ok ? Maybe(made) : std::nullopt;
}

Describer::Maybe Describer::Bincount(const Node& node) {
  const Output ids = InputOf(node, 0), weights = InputOf(node, 2);
  const std::optional<int64_t> depth = Depth(InputOf(node, 1));
  const bool counts = !Attr<bool>(node, "binary_output");
  const bool is_weighted = facts_.Shape(weights).num_elements() != 0;
  // Stock refuses no id if it has no cell to put it in.
  if (!depth || *depth == 0 || (is_weighted && !counts)) return std::nullopt;
  Description made = {{Spell("bincount", {*depth, counts})}, {ids, weights}};
  made.cells = *depth;
  made.entries = BagEntries(ids, false);
  const bool ok =
      !counts || HoldTotals(node.output_type(0), is_weighted, &made);
  return ok ? Maybe(made) : std::nullopt;
}

Describer::Maybe Describer::Concat(const Node& node) {
  const int count = node.num_inputs() - 1;
  bool any = false;
  for (int i = 0; i < count; ++i) any |= Describe(InputOf(node, i)) != nullptr;
  if (!any) return std::nullopt;
  const std::optional<int64_t> axis = facts_.Integer(InputOf(node, count));
  if (!axis || !MayBeLast(*axis, node)) return std::nullopt;

  Description made;
  for (int i = 0; i < count; ++i) {
    const Output input = InputOf(node, i);
    const Description* part = Describe(input);
    const int64_t width = facts_.Width(input);
    const Description numeric = {
        {Spell("numeric", {width})}, {input}, {}, 1, 1, false};
    if (!part && (width < 0 || !IsFloat(node.output_type(0)))) {
      return std::nullopt;
    }
    if (!part) part = &numeric;
    absl::c_copy(part->steps, std::back_inserter(made.steps));
    absl::c_copy(part->inputs, std::back_inserter(made.inputs));
    if (made.steps.size() > kMostSteps) return std::nullopt;
    made.nodes.insert(part->nodes.begin(), part->nodes.end());
    // A reshape may have changed the row, but not the entries for each cell.
    const double cells = width < 0 ? part->cells : width;
    made.cells += cells;
    made.entries += part->entries * cells / std::max(part->cells, 1.0);
    made.is_binary &= part->is_binary;
  }
  made.steps.push_back(Spell("concat", {count, *axis}));
  return made;
}

bool Describer::SeeThrough(const Node& node, Description* made) {
  const std::string& op = node.type_string();
  if (op == "Cast") {
    const tf::DataType dtype = node.output_type(0);
    if (made->is_binary) return IsNumber(dtype);
    made->steps.push_back(Spell("cast", {dtype}));
    return IsFloat(dtype) && !Attr<bool>(node, "Truncate");
  }
  if (op == "Transpose") {
    // `tensordot` leaves one that moves nothing. Grappler too would drop it
    // without checking the rank.
    const auto order = facts_.Integers(InputOf(node, 1), 1);
    int64_t next = 0;
    return order &&
           absl::c_all_of(*order, [&](int64_t i) { return i == next++; });
  }
  if (op == "ExpandDims") {
    const std::optional<int64_t> axis = facts_.Integer(InputOf(node, 1));
    made->steps.push_back(Spell("expand", {axis.value_or(0)}));
    return axis.has_value();
  }
  if (op == "Squeeze") {
    made->steps.push_back(
        Spell("squeeze", Attr<std::vector<int64_t>>(node, "squeeze_dims")));
  } else if (op == "Reshape") {
    made->steps.push_back("reshape");
    made->inputs.push_back(InputOf(node, 1));
  }
  return true;
}

// Whether `axis` may be the last of the node's result. The fused ops are right
// for any other too, but slow. A rank is often unknown here, as after a lookup.
bool Describer::MayBeLast(int64_t axis, const Node& node) {
  if (axis == -1) return true;
  const int rank = facts_.Shape({const_cast<Node*>(&node), 0}).dims();
  return rank < 0 ? axis > 0 : axis == rank - 1;
}

// A constant. `tf.math.bincount` gives it as min(depth, max(depth, something)).
std::optional<int64_t> Describer::Depth(Output output) {
  std::optional<int64_t> depth = facts_.Integer(output);
  if (!depth && output.node->type_string() == "Minimum") {
    const Node& inner = *InputOf(*output.node, 1).node;
    depth = facts_.Integer(InputOf(*output.node, 0));
    if (inner.type_string() != "Maximum" ||
        facts_.Integer(InputOf(inner, 0)) != depth ||
        facts_.Shape(output).dims() > 0) {
      return std::nullopt;
    }
  }
  return depth >= 0 && depth <= INT32_MAX ? depth : std::nullopt;
}

double Describer::BagEntries(Output ids, bool is_ragged) {
  const int64_t size = is_ragged ? -1 : facts_.Width(ids);
  return entries_per_bag_id * (size < 0 ? usual_bag.load() : size);
}

}  // namespace tf_onehot
