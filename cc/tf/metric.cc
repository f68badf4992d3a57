// The ops of the metrics, and of `to_indices`. cc/metric/ says what they
// compute.
#include "cc/metric/choices.h"
#include "cc/metric/tally.h"
#include "cc/tf/labelled.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::OpKernelConstruction;
using tf::OpKernelContext;
using tf::Tensor;
using tf::shape_inference::InferenceContext;

REGISTER_OP("TfOnehot>BestClass")
    .Input("predictions: TI")
    .Attr("axis: int = -1")
    .Attr("depths: list(int) = []")
    .Attr("blank: bool = false")
    .Attr("TI: {" TF_ONEHOT_REALS "}")
    .Output("choices: int64")
    .SetShapeFn([](InferenceContext* context) {
      int64_t axis;
      std::vector<int64_t> depths;
      TF_RETURN_IF_ERROR(context->GetAttr("axis", &axis));
      TF_RETURN_IF_ERROR(context->GetAttr("depths", &depths));
      const auto shape = context->input(0);
      const int rank = context->Rank(shape);  // -1 if unknown.
      if (axis < -rank || axis >= rank)
        return tf::shape_inference::UnknownShape(context);
      std::vector<tf::shape_inference::DimensionHandle> dims;
      for (int i = 0; i < rank; ++i) {
        if (i != (axis + rank) % rank) {
          dims.push_back(context->Dim(shape, i));
        } else if (!depths.empty()) {
          dims.push_back(context->MakeDim(depths.size()));
        }
      }
      context->set_output(0, context->MakeShape(dims));
      return absl::OkStatus();
    })
    .Doc(R"doc(
The place of the largest value along `axis`: the first of equals, but never
NaN or -inf.

depths: If any, the widths of blocks along `axis`, each with a choice of its own.
blank: Whether there is no choice where all values are equal, and not above zero.
choices: -1 where there is none.
)doc");

class BestClassOp : public Kernel {
 public:
  explicit BestClassOp(OpKernelConstruction* context) : Kernel(context) {
    std::vector<int64_t> depths;
    OP_REQUIRES_OK(context, context->GetAttr("axis", &axis_));
    OP_REQUIRES_OK(context, context->GetAttr("depths", &depths));
    OP_REQUIRES_OK(context, context->GetAttr("blank", &blank_));
    OP_REQUIRES_OK(context, ColumnStarts(depths, &starts_));
  }

 private:
  void Run(OpKernelContext* context) override {
    int64_t axis = axis_;
    Dims dims;
    cpu::Labelled job;
    OP_REQUIRES_OK(context,
                   ReadPredictions(context->input(0), 0, &axis, &dims, &job));
    const int64_t blocks = starts_.size() - 1;
    OP_REQUIRES(context, !blocks || starts_.back() == job.classes,
                Invalid("`depths` must add up to the number of classes, ",
                        job.classes, ", got ", starts_.back()));
    if (blocks) dims.insert(dims.begin() + axis, blocks);
    Tensor* output;
    OP_REQUIRES_OK(context, AllocateOutput(context, false, dims, &output));
    int64_t* const out = output->flat<int64_t>().data();
    if (job.size() == 0) {
      std::fill_n(out, output->NumElements(), cpu::kNoChoice);
    } else if (blocks > 1) {
      cpu::BestInBlocks(MachineOf(context), job, blank_, starts_, out);
    } else {
      cpu::BestClass(MachineOf(context), job, blank_, out);
    }
  }

  int64_t axis_;
  bool blank_;
  std::vector<int64_t> starts_;
};

REGISTER_OP("TfOnehot>LabelInTop")
    .TF_ONEHOT_LABELLED.Attr("k: int >= 1")
    .Output("choices: int64")
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(0, context->input(1));
      return absl::OkStatus();
    })
    .Doc(R"doc(
Finds each label among the `k` best classes. The arguments are `CrossEntropy`'s.

choices: The label if it is there, and otherwise -1, as where its prediction is
  NaN or -inf.
)doc");

class LabelInTopOp : public LabelledOp {
 public:
  explicit LabelInTopOp(OpKernelConstruction* context) : LabelledOp(context) {
    OP_REQUIRES_OK(context, context->GetAttr("k", &k_));
  }

 private:
  absl::Status Use(OpKernelContext* context,
                   const cpu::Labelled& job) override {
    Tensor* output;
    TF_RETURN_IF_ERROR(
        AllocateOutput(context, false, DimsOf(context->input(1)), &output));
    if (job.inner > 0) {
      cpu::LabelInTop(MachineOf(context), job, k_,
                      output->flat<int64_t>().data());
    }
    return absl::OkStatus();
  }

  int64_t k_;
};

REGISTER_OP("TfOnehot>Tally")
    .Input("choices: int64")
    .Input("labels: TI")
    .Input("weights: S")
    .Input("classes: int32")
    .Attr("ignored: list(int) = []")
    .Attr("TI: {" TF_ONEHOT_REALS "}")
    .Attr("S: {float, double}")
    .Output("sums: S")
    .SetShapeFn([](InferenceContext* context) {
      tf::shape_inference::DimensionHandle classes;
      TF_RETURN_IF_ERROR(context->MakeDimForScalarInput(3, &classes));
      context->set_output(0, context->Matrix(3, classes));
      return absl::OkStatus();
    })
    .Doc(R"doc(
What the metrics need of each class.

choices: Each position's class, or -1.
labels: Of that shape. One that names no class gives NaN.
weights: Of that shape too, or a scalar.
ignored: No label, or one whose positions add nothing.
sums: `[3, classes]`: the weight of the positions where the class was chosen, of
  those where it is the label as well, and of those where it is the label.
)doc");

class TallyOp : public Kernel {
 public:
  explicit TallyOp(OpKernelConstruction* context) : Kernel(context) {
    OP_REQUIRES_OK(context, ReadIgnored(context, &ignored_));
  }

 private:
  void Run(OpKernelContext* context) override {
    const Tensor &choices = context->input(0), &labels = context->input(1),
                 &weights = context->input(2);
    OP_REQUIRES_OK(context, CheckShape("labels", labels, DimsOf(choices)));
    if (weights.dims() > 0)
      OP_REQUIRES_OK(context, CheckShape("weights", weights, DimsOf(choices)));
    OP_REQUIRES_OK(context, CheckScalar("classes", context->input(3)));
    const int64_t classes = context->input(3).scalar<int32_t>()();
    OP_REQUIRES(context, classes > 0,
                Invalid("`classes` must be 1 or more, got ", classes));
    const cpu::TallyJob job = {
        {nullptr, ToType(weights.dtype()), labels.NumElements(), classes, 1,
         labels.data(), ToType(labels.dtype()), ignored_},
        choices.flat<int64_t>().data(),
        weights.data(),
        weights.dims() == 0};
    Tensor *output, scratch;
    OP_REQUIRES_OK(context,
                   AllocateOutput(context, false, {3, classes}, &output));
    OP_REQUIRES_OK(
        context, context->allocate_temp(tf::DT_DOUBLE, {cpu::TallyScratch(job)},
                                        &scratch));
    cpu::Tally(MachineOf(context), job, scratch.flat<double>().data(),
               output->data());
  }

  std::optional<int64_t> ignored_;
};

REGISTER_KERNEL_BUILDER(Name("TfOnehot>BestClass").Device(tf::DEVICE_CPU),
                        BestClassOp);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>LabelInTop").Device(tf::DEVICE_CPU),
                        LabelInTopOp);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>Tally").Device(tf::DEVICE_CPU), TallyOp);

}  // namespace
}  // namespace tf_onehot
