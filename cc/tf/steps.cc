#include "cc/tf/steps.h"

#include <map>

#include "absl/algorithm/container.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "cc/tf/arguments.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using cpu::Part;
using tf::Tensor;
using Numbers = std::vector<int64_t>;

absl::Status CheckFloats(const char* name, const Tensor& tensor) {
  if (IsFloat(tensor.dtype())) return absl::OkStatus();
  return Invalid("`", name, "` must be floats, got ",
                 tf::DataTypeString(tensor.dtype()));
}

class Interpreter {
 public:
  struct Rule {
    absl::Status (Interpreter::*run)(const Numbers&);
    size_t fewest, most;  // Numbers.
    size_t operands;      // The fewest encodings that it pops.
  };

  static const Rule* Find(const std::string& name) {
    static const auto* const rules = new std::map<std::string, Rule>{
        {"one_hot", {&Interpreter::OneHot, 2, 2, 0}},
        {"columns", {&Interpreter::Columns, 1, SIZE_MAX, 0}},
        {"bags", {&Interpreter::Bags, 5, 5, 0}},
        {"bincount", {&Interpreter::Bincount, 2, 2, 0}},
        {"numeric", {&Interpreter::Numeric, 1, 1, 0}},
        {"scale", {&Interpreter::Scale, 0, 0, 1}},
        {"move", {&Interpreter::Move, 1, 1, 1}},
        {"cast", {&Interpreter::Cast, 1, 1, 1}},
        {"reshape", {&Interpreter::Reshape, 0, 0, 1}},
        {"expand", {&Interpreter::Expand, 1, 1, 1}},
        {"squeeze", {&Interpreter::Squeeze, 0, SIZE_MAX, 1}},
        {"concat", {&Interpreter::Concat, 2, 2, 1}},
    };
    const auto found = rules->find(name);
    return found == rules->end() ? nullptr : &found->second;
  }

  Interpreter(const tf::OpInputList& inputs, bool shape_only)
      : inputs_(inputs), shape_only_(shape_only) {}

  absl::StatusOr<Encoded> Run(const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      const Rule& rule = *Find(step.name);
      if (stack_.size() < rule.operands) return Malformed();
      TF_RETURN_IF_ERROR((this->*rule.run)(step.numbers));
    }
    if (stack_.size() != 1 || taken_ != inputs_.size()) return Malformed();
    TF_RETURN_IF_ERROR(Align(&stack_[0]));
    return std::move(stack_[0]);
  }

 private:
  absl::Status Malformed() const {
    return Invalid("`steps` must make one encoding from all of the ",
                   inputs_.size(), " `inputs`, got steps that do not");
  }

  absl::Status Take(Tensor* tensor) {
    if (taken_ == inputs_.size()) return Malformed();
    *tensor = inputs_[taken_++];
    return absl::OkStatus();
  }

  absl::Status CheckWidth(int64_t width) const {
    if (width >= 0 && (shape_only_ || width <= cpu::Encoding::kWidest))
      return absl::OkStatus();
    return Invalid("a fused encoding must be under 2^31 wide, got ", width,
                   ": TF_ONEHOT_FUSE=0 turns fusion off");
  }

  // Makes each row of the encoding the last `axes` axes. Reshapes are put off
  // until now, so that several in a row cost one.
  absl::Status Align(Encoded* encoded, size_t axes = 1) const {
    const Dims& dims = encoded->dims;
    const auto cut = dims.end() - std::min(axes, dims.size());
    const int64_t rows = Count(Dims(dims.begin(), cut), false);
    const int64_t width = Count(Dims(cut, dims.end()), false);
    TF_RETURN_IF_ERROR(CheckWidth(width));
    encoded->encoding.Reshape(rows, width);
    return absl::OkStatus();
  }

  // Pushes `values`, encoded in blocks of these depths after the axes `dims`.
  absl::Status Push(Part::Kind kind, const Tensor& values, int64_t ignored,
                    Dims dims, absl::Span<const int64_t> depths) {
    Part part = {kind, ToIds(values, ignored), values.NumElements(), {}};
    int64_t width = 0;
    for (const int64_t depth : depths) {
      TF_RETURN_IF_ERROR(CheckDepth("depth", depth));
      part.blocks.push_back(
          {static_cast<uint32_t>(width), static_cast<uint32_t>(depth)});
      width += depth;
    }
    dims.push_back(width);
    tf::TensorShape shape;
    TF_RETURN_IF_ERROR(ResultShape(dims, &shape));
    TF_RETURN_IF_ERROR(Align(&stack_.emplace_back(Encoded{dims, {}})));
    if (!shape_only_ && shape.num_elements() > 0 && part.num_values > 0) {
      Parts().push_back(std::move(part));
    }
    return absl::OkStatus();
  }

  std::vector<Part>& Parts() { return stack_.back().encoding.parts; }

  static Dims Leading(const Tensor& tensor) {
    Dims dims = DimsOf(tensor);
    if (!dims.empty()) dims.pop_back();
    return dims;
  }

  absl::Status OneHot(const Numbers& n) {
    Tensor ids;
    TF_RETURN_IF_ERROR(Take(&ids));
    return Push(Part::kIds, ids, n[0], DimsOf(ids), {n[1]});
  }

  absl::Status Columns(const Numbers& n) {
    Tensor ids;
    TF_RETURN_IF_ERROR(Take(&ids));
    TF_RETURN_IF_ERROR(CheckColumns(ids, n.size() - 1));
    return Push(Part::kIds, ids, n[0], Leading(ids),
                absl::MakeConstSpan(n).subspan(1));
  }

  absl::Status Bags(const Numbers& n) {
    const bool is_ragged = n[3], is_weighted = n[4];
    Tensor ids, splits, weights;
    TF_RETURN_IF_ERROR(Take(&ids));
    Dims dims = Leading(ids);
    if (is_ragged) {
      TF_RETURN_IF_ERROR(Take(&splits));
      if (splits.dtype() != tf::DT_INT64) return Malformed();
      TF_RETURN_IF_ERROR(CheckSplits(ids, splits, /*on_gpu=*/false));
      dims = {splits.NumElements() - 1};
    }
    if (is_weighted) TF_RETURN_IF_ERROR(Take(&weights));
    TF_RETURN_IF_ERROR(Push(Part::kBags, ids, n[0], dims, {n[1]}));
    for (Part& part : Parts()) {
      part.splits = is_ragged ? splits.flat<int64_t>().data() : nullptr;
      part.counts = n[2];
    }
    return is_weighted ? Weigh(ids, weights) : absl::OkStatus();
  }

  absl::Status Weigh(const Tensor& ids, const Tensor& weights) {
    TF_RETURN_IF_ERROR(CheckFloats("weights", weights));
    TF_RETURN_IF_ERROR(CheckWeights(ids, weights));
    for (Part& part : Parts()) {
      part.weights = weights.data();
      part.weight_type = ToType(weights.dtype());
    }
    return absl::OkStatus();
  }

  // Refuses what stock refuses, and takes empty weights for none as it does.
  absl::Status Bincount(const Numbers& n) {
    Tensor ids, weights;
    TF_RETURN_IF_ERROR(Take(&ids));
    TF_RETURN_IF_ERROR(Take(&weights));
    if (ids.dims() > 2) {
      return Invalid("`arr` of a bincount must have rank 2 or less, got shape ",
                     ids.shape().DebugString());
    }
    const int64_t lowest = WithIds(ToIds(ids, -1), [&](const auto* data) {
      Arithmetic<std::decay_t<decltype(*data)>> least = 0;
      for (int64_t i = 0, count = ids.NumElements(); i < count; ++i) {
        least = Min(least, static_cast<decltype(least)>(data[i]));
      }
      return least > -0x1p63 ? static_cast<int64_t>(least) : INT64_MIN;
    });
    if (lowest < 0) {
      return Invalid("`arr` of a bincount must be non-negative, got ", lowest);
    }
    TF_RETURN_IF_ERROR(Push(Part::kBags, ids, -1, Leading(ids), {n[0]}));
    for (Part& part : Parts()) part.counts = n[1];
    return weights.NumElements() > 0 ? Weigh(ids, weights) : absl::OkStatus();
  }

  absl::Status Numeric(const Numbers& n) {
    Tensor values;
    TF_RETURN_IF_ERROR(Take(&values));
    TF_RETURN_IF_ERROR(CheckFloats("numeric", values));
    if (values.dims() == 0)
      return Invalid(
          "`values` of a concat must have rank 1 or more, got a scalar");
    if (DimsOf(values).back() != n[0]) {
      return Invalid("numeric features must be ", n[0], " wide, got shape ",
                     values.shape().DebugString());
    }
    return Push(Part::kNumeric, values, -1, Leading(values),
                {DimsOf(values).back()});
  }

  absl::Status Scale(const Numbers&) {
    Tensor on;
    TF_RETURN_IF_ERROR(Take(&on));
    TF_RETURN_IF_ERROR(CheckFloats("on_value", on));
    TF_RETURN_IF_ERROR(CheckScalar("on_value", on));
    for (Part& part : Parts()) {
      part.on = LoadFloat(on.data(), ToType(on.dtype()), 0);
    }
    return absl::OkStatus();
  }

  // Moves the last axis to another place.
  absl::Status Move(const Numbers& n) {
    Encoded& top = stack_.back();
    Dims& dims = top.dims;
    int64_t axis = n[0];
    TF_RETURN_IF_ERROR(ResolveAxis(dims.size(), &axis));
    TF_RETURN_IF_ERROR(Align(&top));
    const int64_t passed =
        Count(Dims(dims.begin() + axis, dims.end() - 1), false);
    TF_RETURN_IF_ERROR(CheckWidth(passed));
    if (passed > 1) top.encoding.Transpose(passed);
    std::rotate(dims.begin() + axis, dims.end() - 1, dims.end());
    tf::TensorShape shape;
    return ResultShape(dims, &shape);
  }

  absl::Status Cast(const Numbers& n) {
    if (!IsFloat(n[0])) return Malformed();
    stack_.back().encoding.Cast(ToType(static_cast<tf::DataType>(n[0])));
    return absl::OkStatus();
  }

  absl::Status Reshape(const Numbers&) {
    Tensor given;
    TF_RETURN_IF_ERROR(Take(&given));
    const bool is_wide = given.dtype() == tf::DT_INT64;
    if (given.dims() > 1 || !(is_wide || given.dtype() == tf::DT_INT32)) {
      return Invalid("`shape` must be a vector of integers, got ",
                     given.DebugString());
    }
    Dims dims(given.NumElements());
    for (size_t i = 0; i < dims.size(); ++i) {
      dims[i] = is_wide ? given.flat<int64_t>()(i) : given.flat<int32_t>()(i);
    }
    Dims& old = stack_.back().dims;
    const auto refusal = [&] {
      return Invalid("cannot reshape an encoding of shape [",
                     absl::StrJoin(old, ","), "] to [",
                     absl::StrJoin(dims, ","), "]");
    };
    Dims found = dims;
    if (const auto open = absl::c_find(found, -1); open != found.end()) {
      // As in stock, zeros cancel each other if the new shape has any.
      const bool skips_zeros = absl::c_linear_search(found, 0);
      *open = 1;
      const int64_t have = Count(old, skips_zeros), rest = Count(found, true);
      if (have < 0 || rest < 0) return refusal();
      *open = have / rest;
    }
    if (Count(found, false) != Count(old, false)) return refusal();
    old = found;
    return absl::OkStatus();
  }

  // The number of elements, or -1 if no tensor can have this shape.
  static int64_t Count(Dims dims, bool skips_zeros) {
    if (skips_zeros) absl::c_replace(dims, 0, 1);
    tf::TensorShape shape;
    return ResultShape(dims, &shape).ok() ? shape.num_elements() : -1;
  }

  absl::Status Expand(const Numbers& n) {
    Dims& dims = stack_.back().dims;
    int64_t axis = n[0];
    TF_RETURN_IF_ERROR(ResolveAxis(dims.size() + 1, &axis));
    dims.insert(dims.begin() + axis, 1);
    tf::TensorShape shape;
    return ResultShape(dims, &shape);
  }

  absl::Status Squeeze(const Numbers& axes) {
    const Dims old = stack_.back().dims;
    stack_.back().dims.clear();
    const int64_t rank = old.size();
    for (const int64_t axis : axes) {
      if (axis < -rank || axis >= rank || old[(axis + rank) % rank] != 1) {
        return Invalid("cannot squeeze axis ", axis, " of shape [",
                       absl::StrJoin(old, ","), "]");
      }
    }
    for (int64_t i = 0; i < rank; ++i) {
      const bool is_named = axes.empty() || absl::c_linear_search(axes, i) ||
                            absl::c_linear_search(axes, i - rank);
      if (old[i] != 1 || !is_named) stack_.back().dims.push_back(old[i]);
    }
    return absl::OkStatus();
  }

  absl::Status Concat(const Numbers& n) {
    if (n[0] < 1 || n[0] > static_cast<int64_t>(stack_.size())) {
      return Malformed();
    }
    const auto left = stack_.end() - n[0];
    Dims& a = left->dims;
    int64_t axis = n[1];
    TF_RETURN_IF_ERROR(ResolveAxis(a.size(), &axis));
    TF_RETURN_IF_ERROR(Align(&*left, a.size() - axis));
    for (auto right = left + 1; right != stack_.end(); ++right) {
      Dims b = right->dims;
      if (b.size() == a.size()) b[axis] = a[axis];
      if (b != a) {
        return Invalid("cannot concatenate shapes [", absl::StrJoin(a, ","),
                       "] and [", absl::StrJoin(right->dims, ","), "] on axis ",
                       axis);
      }
      TF_RETURN_IF_ERROR(Align(&*right, a.size() - axis));
      // Wraps only when there is no such tensor, which is then refused.
      a[axis] = static_cast<uint64_t>(a[axis]) + right->dims[axis];
      tf::TensorShape shape;
      TF_RETURN_IF_ERROR(ResultShape(a, &shape));
      TF_RETURN_IF_ERROR(
          CheckWidth(Count(Dims(a.begin() + axis, a.end()), false)));
      left->encoding.Append(std::move(right->encoding));
    }
    stack_.erase(left + 1, stack_.end());
    return absl::OkStatus();
  }

  const tf::OpInputList& inputs_;
  const bool shape_only_;
  int taken_ = 0;
  std::vector<Encoded> stack_;
};

}  // namespace

absl::StatusOr<std::vector<Step>> ParseSteps(
    const std::vector<std::string>& texts) {
  std::vector<Step> steps;
  for (const std::string& text : texts) {
    const std::vector<std::string> words = absl::StrSplit(text, ' ');
    Step& step = steps.emplace_back(Step{words[0], Numbers(words.size() - 1)});
    const Interpreter::Rule* rule = Interpreter::Find(step.name);
    bool ok = rule && step.numbers.size() >= rule->fewest &&
              step.numbers.size() <= rule->most;
    for (size_t i = 1; i < words.size(); ++i) {
      ok &= absl::SimpleAtoi(words[i], &step.numbers[i - 1]);
    }
    if (!ok) {
      return Invalid(
          "`steps` must each be a known name and its numbers, got \"", text,
          "\"");
    }
  }
  return steps;
}

absl::StatusOr<Encoded> RunSteps(const std::vector<Step>& steps,
                                 const tf::OpInputList& inputs,
                                 bool shape_only) {
  return Interpreter(inputs, shape_only).Run(steps);
}

}  // namespace tf_onehot
