#include "cc/tf/parts.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "cc/tf/arguments.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using cpu::Part;
using tf::Tensor;

absl::Status CheckFloats(const char* name, const Tensor& tensor) {
  if (IsFloat(tensor.dtype())) return absl::OkStatus();
  return Invalid("`", name, "` must be floats, got ",
                 tf::DataTypeString(tensor.dtype()));
}

absl::Status AddPart(const std::string& line, EncodingSpec* spec) {
  const std::vector<std::string> words = absl::StrSplit(line, ' ');
  const std::string& name = words[0];
  std::vector<int64_t> numbers(words.size() - 1);
  const size_t count = numbers.size();
  bool ok = (name == "one_hot" && count == 2) ||
            (name == "columns" && count >= 1) ||
            (name == "bags" && count == 5) || (name == "numeric" && count == 1);
  for (size_t i = 0; i < count; ++i) {
    ok &= absl::SimpleAtoi(words[i + 1], &numbers[i]);
  }
  if (!ok) {
    return Invalid("`steps` must each be a known name and its numbers, got \"",
                   line, "\"");
  }
  PartSpec& added = spec->parts.emplace_back();
  absl::Span<const int64_t> depths = numbers;
  added.part.kind = name == "numeric" ? Part::kNumeric
                    : name == "bags"  ? Part::kBags
                                      : Part::kIds;
  added.is_one_hot = name == "one_hot";
  if (name != "numeric") {
    added.ignored = numbers[0];
    depths.remove_prefix(1);
  }
  if (name == "bags") {
    added.part.counts = numbers[2];
    added.is_ragged = numbers[3];
    added.is_weighted = numbers[4];
    depths.remove_suffix(3);
  }
  for (const int64_t depth : depths) {
    TF_RETURN_IF_ERROR(CheckDepth("depth", depth));
    added.part.blocks.push_back(
        {static_cast<uint32_t>(spec->width), static_cast<uint32_t>(depth)});
    if ((spec->width += depth) > cpu::Encoding::kWidest) {
      return Invalid("a fused encoding must be under 2^31 wide, got ",
                     spec->width, ": TF_ONEHOT_FUSE=0 turns fusion off");
    }
  }
  return absl::OkStatus();
}

// Points `part` at the inputs from `*next` on, and gives its leading axes.
absl::StatusOr<Dims> ReadPart(const PartSpec& spec,
                              const tf::OpInputList& inputs, int* next,
                              Part* part) {
  const Tensor& values = inputs[(*next)++];
  part->values = ToIds(values, spec.ignored);
  part->num_values = values.NumElements();
  Dims lead = DimsOf(values);
  if (part->kind == Part::kIds && !spec.is_one_hot) {
    TF_RETURN_IF_ERROR(CheckColumns(values, part->blocks.size()));
  }
  if (part->kind == Part::kNumeric) {
    TF_RETURN_IF_ERROR(CheckFloats("numeric", values));
    if (lead.empty() || lead.back() != part->blocks[0].depth) {
      return Invalid("numeric features must be ", part->blocks[0].depth,
                     " wide, got shape ", values.shape().DebugString());
    }
  }
  if (!spec.is_one_hot && !lead.empty()) lead.pop_back();
  if (spec.is_ragged) {
    const Tensor& splits = inputs[(*next)++];
    if (splits.dtype() != tf::DT_INT64) {
      return Invalid("`row_splits` must be int64, got ",
                     tf::DataTypeString(splits.dtype()));
    }
    TF_RETURN_IF_ERROR(CheckSplits(values, splits, /*on_gpu=*/false));
    part->splits = splits.flat<int64_t>().data();
    lead = {splits.NumElements() - 1};
  }
  if (spec.is_weighted) {
    const Tensor& weights = inputs[(*next)++];
    TF_RETURN_IF_ERROR(CheckFloats("weights", weights));
    TF_RETURN_IF_ERROR(CheckWeights(values, weights));
    part->weights = weights.data();
    part->weight_type = ToType(weights.dtype());
  }
  return lead;
}

}  // namespace

absl::StatusOr<EncodingSpec> ParseParts(std::vector<std::string> lines,
                                        int num_inputs) {
  const bool is_joined =
      !lines.empty() &&
      lines.back() == absl::StrCat("concat ", lines.size() - 1, " -1");
  if (is_joined) lines.pop_back();
  EncodingSpec spec;
  int taken = 0;
  for (const std::string& line : lines) {
    TF_RETURN_IF_ERROR(AddPart(line, &spec));
    taken += 1 + spec.parts.back().is_ragged + spec.parts.back().is_weighted;
  }
  if (lines.empty() || (lines.size() > 1 && !is_joined) ||
      taken != num_inputs) {
    return Invalid("`steps` must make one encoding from all of the ",
                   num_inputs, " `inputs`, got steps that do not");
  }
  return spec;
}

absl::StatusOr<cpu::Encoding> ReadParts(const EncodingSpec& spec,
                                        const tf::OpInputList& inputs,
                                        Dims* lead) {
  cpu::Encoding encoding = {0, spec.width, {}};
  int next = 0;
  for (const PartSpec& each : spec.parts) {
    const bool is_first = next == 0;
    Part part = each.part;
    const absl::StatusOr<Dims> own = ReadPart(each, inputs, &next, &part);
    if (!own.ok()) return own.status();
    if (!is_first && *own != *lead) {
      return Invalid("cannot concatenate encodings whose leading axes are [",
                     absl::StrJoin(*lead, ","), "] and [",
                     absl::StrJoin(*own, ","), "]");
    }
    *lead = *own;
    const bool is_blank = part.kind == Part::kBags && !part.blocks[0].depth;
    if (part.num_values > 0 && !is_blank) {
      encoding.parts.push_back(std::move(part));
    }
  }
  tf::TensorShape shape;
  TF_RETURN_IF_ERROR(ResultShape(*lead, &shape));
  encoding.rows = shape.num_elements();
  return encoding;
}

}  // namespace tf_onehot
