#include "cc/graph/marker.h"

#include "absl/strings/match.h"
#include "google/protobuf/text_format.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_def_util.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;

constexpr char kVersionAttr[] = "_tf_onehot_version";
constexpr char kOpAttr[] = "_tf_onehot_op";
constexpr char kOurs[] = "TfOnehot>";

// `call` as a valid node of ours with at most `limit` inputs. Appends the types
// of its outputs, and then of its inputs, to `types`.
std::optional<Twin> Validate(const tf::NameAttrList& call, int64_t limit,
                             tf::DataTypeVector* types) {
  Twin twin;
  if (!absl::StartsWith(call.name(), kOurs) ||
      !tf::OpRegistry::Global()->LookUpOpDef(call.name(), &twin.op).ok()) {
    return std::nullopt;
  }
  // ValidateNodeDef passes over these, and a later release's attr may matter.
  for (const auto& [name, value] : call.attr()) {
    if (tf::FindAttr(name, *twin.op) == nullptr ||
        value.value_case() == tf::AttrValue::kPlaceholder) {
      return std::nullopt;
    }
  }
  twin.def.set_op(call.name());
  *twin.def.mutable_attr() = call.attr();
  tf::AddDefaultsToNodeDef(*twin.op, &twin.def);
  // Lengths come first, since the next step allocates them.
  for (const auto& argument : twin.op->input_arg()) {
    const auto length = twin.def.attr().find(argument.number_attr());
    if (length != twin.def.attr().end() && length->second.i() > limit)
      return std::nullopt;
  }
  tf::DataTypeVector inputs;
  if (!tf::InOutTypesForNode(twin.def, *twin.op, &inputs, types).ok() ||
      static_cast<int>(types->size()) != twin.op->output_arg_size()) {
    return std::nullopt;
  }
  types->insert(types->end(), inputs.begin(), inputs.end());
  tf::NodeDef wired = twin.def;
  for (size_t i = 0; i < inputs.size(); ++i) wired.add_input("input");
  if (!tf::ValidateNodeDef(wired, *twin.op).ok()) return std::nullopt;
  return twin;
}

}  // namespace

bool IsCompiled(tf::AttrSlice attrs) {
  const auto is_set = [&](const char* name) {
    return attrs.Find(name) != nullptr && attrs.Find(name)->b();
  };
  return is_set("_XlaMustCompile") || is_set("_XlaCompile") ||
         attrs.Find("_xla_compile_id") || attrs.Find("_tpu_replicate");
}

std::optional<Twin> ReadMarker(const tf::NodeDef& node) {
  const tf::AttrSlice attrs(node);
  const tf::AttrValue* version = attrs.Find(kVersionAttr);
  const tf::AttrValue* text = attrs.Find(kOpAttr);
  tf::DataTypeVector given, needed;
  if (node.op() != "IdentityN" || version == nullptr || text == nullptr ||
      !tf::GetNodeAttr(attrs, "T", &given).ok()) {
    return std::nullopt;
  }
  google::protobuf::TextFormat::Parser parser;
  parser.SetRecursionLimit(8);  // Ours nest five deep; the stack is finite.
  tf::NameAttrList call;
  if (!parser.ParseFromString(text->s(), &call)) return std::nullopt;
  std::optional<Twin> twin = Validate(call, given.size(), &needed);
  const bool fits = twin && given == needed &&
                    version->i() == (twin->op->output_arg_size() == 1 ? 1 : 2);
  return fits ? twin : std::nullopt;
}

std::optional<Twin> ReadPlain(const tf::NodeDef& node) {
  if (node.op() != "OneHot") return std::nullopt;
  tf::NameAttrList call;
  call.set_name("TfOnehot>OneHot");
  auto& attrs = *call.mutable_attr();
  attrs["TI"].set_type(tf::DT_INT64);  // Saving strips stock's default.
  for (const char* name : {"T", "TI", "axis"}) {
    if (node.attr().contains(name)) attrs[name] = node.attr().at(name);
  }
  // Stock refuses an axis below -1, and must go on doing so.
  if (attrs.contains("axis") && attrs.at("axis").i() < -1) return std::nullopt;
  tf::DataTypeVector types;
  std::optional<Twin> twin = Validate(call, 0, &types);
  if (twin) tf::AddNodeAttr(kWasPlainAttr, true, &twin->def);
  return twin;
}

}  // namespace tf_onehot
