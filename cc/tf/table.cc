// The ops of `OneHotTable`.
#include "cc/table/calendar.h"
#include "cc/table/encode_table.h"
#include "cc/table/look_up.h"
#include "cc/tf/arguments.h"
#include "cc/tf/context.h"
#include "tensorflow/core/framework/common_shape_fns.h"

// TensorFlow exports its fingerprint, but keeps the header off the include
// path.
namespace util {
uint64_t Fingerprint64(const char* text, size_t size);
}

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::OpKernelContext;
using tf::Tensor;

REGISTER_OP("TfOnehot>LookUp")
    .Input("keys: int64")
    .Input("known: int64")
    .Input("ids: int64")
    .Output("found: int64")
    .SetShapeFn(tf::shape_inference::UnchangedShape)
    .Doc(R"doc(
Gives each key its id, or -1 if it is not known.

keys: Numbers of any shape.
known: A vector of one or more numbers, in rising order.
ids: The id of each of those.
)doc");

class LookUpOp : public Kernel {
 public:
  using Kernel::Kernel;

  void Run(OpKernelContext* context) override {
    const Tensor &keys = context->input(0), &known = context->input(1),
                 &ids = context->input(2);
    OP_REQUIRES(
        context,
        known.dims() == 1 && known.NumElements() > 0 && known.IsSameSize(ids),
        Invalid("`known` and `ids` must be vectors of one length, 1 or more, "
                "got shapes ",
                known.shape().DebugString(), " and ",
                ids.shape().DebugString()));
    Tensor* found;
    OP_REQUIRES_OK(context,
                   AllocateOutput(context, false, DimsOf(keys), &found));
    if (keys.NumElements() == 0) return;
    cpu::LookUp(MachineOf(context).threads,
                {keys.flat<int64_t>().data(), keys.NumElements(),
                 known.flat<int64_t>().data(), ids.flat<int64_t>().data(),
                 known.NumElements(), found->flat<int64_t>().data()});
  }
};

REGISTER_KERNEL_BUILDER(Name("TfOnehot>LookUp").Device(tf::DEVICE_CPU),
                        LookUpOp);

REGISTER_OP("TfOnehot>EncodeTable")
    .Input("layout: int64")
    .Input("scales: double")
    .Input("columns: TC")
    .Input("numbers: TN")
    .Output("ids: int64")
    .Output("scaled: T")
    .Output("tags: int64")
    .Attr("TC: list({string, int64, float, double}) >= 0")
    .Attr("TN: list({float, double}) >= 0")
    .Attr("T: {float, double}")
    .Attr("strict: bool")
    .Attr("within: string")
    .SetShapeFn([](tf::shape_inference::InferenceContext* context) {
      for (int i = 0; i < 3; ++i)
        context->set_output(i, context->UnknownShapeOfRank(i < 2 ? 2 : 1));
      return absl::OkStatus();
    })
    .Doc(R"doc(
Takes a table's raw columns to its ids and scaled numbers.

layout: A vector of steps, as cc/table/steps.h describes.
scales: A row for each of `numbers`, with the fields of a `NumberScale`.
columns: The inputs of the steps that give ids.
numbers: Vectors to scale.
ids: A column for each step that gives one id to a row.
scaled: A column for each of `numbers`, and then the flags for missing ones.
tags: The ids of all tags, one column after another.
strict: Whether an unseen value is an error.
within: For messages, the type that scaled numbers must fit.
)doc");

class EncodeTableOp : public Kernel {
 public:
  explicit EncodeTableOp(tf::OpKernelConstruction* context) : Kernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("strict", &strict_));
    OP_REQUIRES_OK(context, context->GetAttr("within", &within_));
  }

  void Run(OpKernelContext* context) override {
    const Tensor &layout = context->input(0), &scales = context->input(1);
    const std::vector<Column> columns = ColumnsOf(context, "columns"),
                              numbers = ColumnsOf(context, "numbers");
    OP_REQUIRES(
        context,
        scales.TotalBytes() == numbers.size() * sizeof(cpu::NumberScale),
        Invalid("`scales` must have 5 entries for each of `numbers`, "
                "got shape ",
                scales.shape().DebugString()));
    cpu::TablePlan plan;
    const std::string problem =
        cpu::ReadLayout(static_cast<const int64_t*>(layout.data()),
                        layout.NumElements(), columns, numbers, &plan);
    OP_REQUIRES(context, problem.empty(), Invalid(Printable(problem)));
    const Dims shapes[] = {
        {plan.rows, plan.ids}, {plan.rows, plan.numbers}, {plan.tags}};
    Tensor* out[3];
    for (int i = 0; i < 3; ++i) {
      OP_REQUIRES_OK(context,
                     AllocateOutput(context, false, shapes[i], out + i, i));
    }
    const std::optional<cpu::TableFault> fault = cpu::EncodeTable(
        MachineOf(context).threads,
        {&plan, static_cast<const cpu::NumberScale*>(scales.data()), strict_,
         ReadText, util::Fingerprint64, static_cast<int64_t*>(out[0]->data()),
         static_cast<int64_t*>(out[2]->data()), out[1]->data(),
         out[1]->dtype() == tf::DT_DOUBLE});
    OP_REQUIRES(context, !fault, Invalid(Printable(Describe(*fault))));
  }

 private:
  using Column = cpu::TableColumn;

  static std::vector<Column> ColumnsOf(OpKernelContext* context,
                                       const char* name) {
    tf::OpInputList tensors;
    context->input_list(name, &tensors).IgnoreError();  // The op has both.
    std::vector<Column> columns;
    for (const Tensor& x : tensors) {
      const Column::Type type = x.dtype() == tf::DT_STRING  ? Column::kText
                                : x.dtype() == tf::DT_INT64 ? Column::kInt64
                                : x.dtype() == tf::DT_FLOAT ? Column::kFloat
                                                            : Column::kDouble;
      const Dims dims = DimsOf(x);
      columns.push_back({type, x.data(), {dims.begin(), dims.end()}});
    }
    return columns;
  }

  static void ReadText(const void* column, int64_t first, int count,
                       std::string_view* cells) {
    const tf::tstring* text = static_cast<const tf::tstring*>(column) + first;
    for (int i = 0; i < count; ++i) cells[i] = {text[i].data(), text[i].size()};
  }

  // Python takes a message up to its first NUL, and only if it is UTF-8. So
  // other bytes are escaped, as its "backslashreplace" does.
  static std::string Printable(std::string_view text) {
    std::string shown;
    while (!text.empty()) {
      const uint8_t lead = text[0];
      size_t size = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
      bool is_valid = lead && (lead < 0x80 || (lead >= 0xC2 && lead <= 0xF4)) &&
                      size <= text.size();
      for (size_t i = 1; is_valid && i < size; ++i) {
        const uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
        const uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
        const uint8_t byte = text[i];
        is_valid = i == 1 ? byte >= low && byte <= high : byte >> 6 == 2;
      }
      size = is_valid ? size : 1;
      shown += is_valid ? std::string(text.substr(0, size))
                        : absl::StrCat("\\x", absl::Hex(lead, absl::kZeroPad2));
      text.remove_prefix(size);
    }
    return shown;
  }

  std::string Describe(const cpu::TableFault& fault) const {
    const cpu::TableStep& step = *fault.step;
    if (fault.is_damage) {
      return absl::StrCat("`layout` must hold the categories of column ",
                          step.name, ", got damaged ones");
    }
    const auto cell = [&](auto type) {
      return static_cast<const decltype(type)*>(step.column->data)[fault.cell];
    };
    std::string value;
    if (step.column->type == Column::kText) {
      value = absl::StrCat("'", std::string(cell(tf::tstring())), "'");
    } else if (step.column->type == Column::kInt64) {
      const int64_t key = cell(int64_t());
      value = absl::StrCat(step.part ? cpu::DatePart(key, step.part) : key);
    } else {
      const bool is_float = step.column->type == Column::kFloat;
      value = absl::StrCat(is_float ? cell(float()) : cell(double()));
    }
    const std::string rule = step.kind == cpu::TableStep::kNumber
                                 ? "finite numbers that scale within " + within_
                                 : "known categories or missing values";
    return absl::StrCat("column ", step.name, " must hold ", rule, ", got ",
                        value, " in row ", fault.row);
  }

  bool strict_;
  std::string within_;
};

REGISTER_KERNEL_BUILDER(Name("TfOnehot>EncodeTable").Device(tf::DEVICE_CPU),
                        EncodeTableOp);

}  // namespace
}  // namespace tf_onehot
