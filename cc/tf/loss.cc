// The ops of the losses. cc/loss/ says what they compute.
#include "cc/loss/class_sums.h"
#include "cc/loss/cross_entropy.h"
#include "cc/loss/extremes.h"
#include "cc/tf/labelled.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::OpKernelConstruction;
using tf::OpKernelContext;
using tf::Tensor;
using tf::shape_inference::InferenceContext;

REGISTER_OP("TfOnehot>CrossEntropy")
    .TF_ONEHOT_LABELLED.Input("class_weights: S")
    .Input("smoothing: S")
    .Output("losses: S")
    .Output("peaks: S")
    .Output("totals: S")
    .SetShapeFn([](InferenceContext* context) {
      for (int i = 0; i < 3; ++i) context->set_output(i, context->input(1));
      return absl::OkStatus();
    })
    .Doc(R"doc(
Softmax cross-entropy from ids.

predictions: Logits, with the classes along `axis`.
labels: Of that shape, less that axis. One that names no class gives NaN.
class_weights: A vector that multiplies the losses of the first so many classes.
smoothing: A scalar: the share of each target that is spread over all classes.
ignored: No label, or one that adds nothing, whatever its predictions hold.
S: double for double predictions, and otherwise float.
peaks: Each position's largest logit.
totals: Each position's sum of `exp(logits - peak)`.
)doc");

REGISTER_OP("TfOnehot>CrossEntropyGradient")
    .TF_ONEHOT_LABELLED.Input("class_weights: S")
    .Input("smoothing: S")
    .Input("upstream: S")
    .Input("peaks: S")
    .Input("totals: S")
    .Output("gradient: T")
    .SetShapeFn(tf::shape_inference::UnchangedShape)
    .Doc(R"doc(
The gradient of `CrossEntropy` for its logits, given its arguments and results.

upstream: The gradient for the losses.
)doc");

template <bool kIsGradient>
class CrossEntropyOp : public LabelledOp {
  using LabelledOp::LabelledOp;

  absl::Status Use(OpKernelContext* context,
                   const cpu::Labelled& labelled) override {
    const Tensor &weights = context->input(2), &smoothing = context->input(3);
    const Dims positions = DimsOf(context->input(1));
    if (weights.dims() != 1) {
      return Invalid("`class_weights` must be a vector, got shape ",
                     weights.shape().DebugString());
    }
    TF_RETURN_IF_ERROR(CheckScalar("smoothing", smoothing));
    if (kIsGradient) {
      TF_RETURN_IF_ERROR(CheckShape("upstream", context->input(4), positions));
      TF_RETURN_IF_ERROR(CheckShape("peaks", context->input(5), positions));
      TF_RETURN_IF_ERROR(CheckShape("totals", context->input(6), positions));
    }
    const Dims dims = kIsGradient ? DimsOf(context->input(0)) : positions;
    Tensor* outputs[3];
    for (int i = 0; i < num_outputs(); ++i) {
      TF_RETURN_IF_ERROR(AllocateOutput(context, false, dims, &outputs[i], i));
    }
    if (labelled.inner == 0) return absl::OkStatus();
    const cpu::CrossEntropyJob job = {
        labelled,
        LoadFloat(smoothing.data(), ToType(smoothing.dtype()), 0),
        weights.data(),
        weights.NumElements(),
        (kIsGradient ? context->input(5) : *outputs[1]).data(),
        (kIsGradient ? context->input(6) : *outputs[2]).data()};
    if (kIsGradient) {
      cpu::CrossEntropyGradient(MachineOf(context), job,
                                context->input(4).data(), outputs[0]->data());
    } else {
      cpu::CrossEntropy(MachineOf(context), job, outputs[0]->data());
    }
    return absl::OkStatus();
  }
};

absl::Status ShapeOfSums(InferenceContext* context) {
  int64_t axis;
  TF_RETURN_IF_ERROR(context->GetAttr("axis", &axis));
  const auto shape = context->input(0);
  const int rank = context->Rank(shape);  // -1 if unknown.
  const auto size = [&](int64_t i) {
    return i >= -rank && i < rank ? context->Dim(shape, i)
                                  : context->UnknownDim();
  };
  context->set_output(0, context->MakeShape({3, size(0), size(axis)}));
  if (context->num_outputs() > 1) context->set_output(1, context->input(1));
  return absl::OkStatus();
}

REGISTER_OP("TfOnehot>ClassSums")
    .TF_ONEHOT_LABELLED.Attr("logits: bool = false")
    .Output("sums: S")
    .SetShapeFn(ShapeOfSums)
    .Doc(R"doc(
What Dice needs of each class in each sample. The arguments are `CrossEntropy`'s.

predictions: Probabilities, with the samples first.
logits: Whether they are logits instead, to take the softmax of.
sums: `[3, samples, classes]`: the sum of the class's predictions, their sum
  where it is the label, and the number of such positions.
)doc");

REGISTER_OP("TfOnehot>ClassSumsGradient")
    .TF_ONEHOT_LABELLED.Input("upstream: S")
    .Attr("logits: bool = false")
    .Output("gradient: T")
    .SetShapeFn(tf::shape_inference::UnchangedShape)
    .Doc(R"doc(
The gradient of `ClassSums` for its predictions, given its arguments.

upstream: The gradient for the sums.
)doc");

REGISTER_OP("TfOnehot>SumsAndEntropy")
    .TF_ONEHOT_LABELLED.Input("smoothing: S")
    .Output("sums: S")
    .Output("losses: S")
    .SetShapeFn(ShapeOfSums)
    .Doc(R"doc(
`ClassSums` of logits, and their `CrossEntropy` with no class weights, in one pass.
)doc");

REGISTER_OP("TfOnehot>SumsAndEntropyGradient")
    .TF_ONEHOT_LABELLED.Input("upstream: S")
    .Input("for_losses: S")
    .Input("smoothing: S")
    .Output("gradient: T")
    .SetShapeFn(tf::shape_inference::UnchangedShape)
    .Doc(R"doc(
The gradient of `SumsAndEntropy` for its logits, given its arguments.

upstream: The gradient for the sums.
for_losses: That for the losses.
)doc");

template <bool kIsGradient, bool kHasLosses = false>
class ClassSumsOp : public LabelledOp {
 public:
  explicit ClassSumsOp(OpKernelConstruction* context) : LabelledOp(context) {
    if (!kHasLosses)
      OP_REQUIRES_OK(context, context->GetAttr("logits", &is_logits_));
  }

 private:
  absl::Status Use(OpKernelContext* context,
                   const cpu::Labelled& labelled) override {
    const Tensor& predictions = context->input(0);
    if (AxisOf(predictions) == 0) {
      return Invalid(
          "`axis` must come after the samples' axis, got the first of shape ",
          predictions.shape().DebugString());
    }
    cpu::ClassSumsJob job = {labelled, predictions.dim_size(0), is_logits_};
    const Dims sums = {3, job.samples, job.classes};
    if (kIsGradient)
      TF_RETURN_IF_ERROR(CheckShape("upstream", context->input(2), sums));
    if (kHasLosses) TF_RETURN_IF_ERROR(AddLosses(context, &job));
    Tensor* output;
    TF_RETURN_IF_ERROR(AllocateOutput(
        context, false, kIsGradient ? DimsOf(predictions) : sums, &output));
    if (job.inner == 0) {
      std::fill_n(static_cast<char*>(output->data()), output->TotalBytes(), 0);
    } else if (kIsGradient) {
      cpu::ClassSumsGradient(MachineOf(context), job, context->input(2).data(),
                             output->data());
    } else {
      Tensor scratch;
      TF_RETURN_IF_ERROR(context->allocate_temp(
          tf::DT_DOUBLE, {cpu::ClassSumsScratch(job)}, &scratch));
      cpu::ClassSums(MachineOf(context), job, scratch.flat<double>().data(),
                     output->data());
    }
    return absl::OkStatus();
  }

  absl::Status AddLosses(OpKernelContext* context, cpu::ClassSumsJob* job) {
    const Tensor& smoothing = context->input(num_inputs() - 1);
    const Dims positions = DimsOf(context->input(1));
    TF_RETURN_IF_ERROR(CheckScalar("smoothing", smoothing));
    job->smoothing = LoadFloat(smoothing.data(), ToType(smoothing.dtype()), 0);
    if (kIsGradient) {
      job->for_losses = context->input(3).data();
      return CheckShape("for_losses", context->input(3), positions);
    }
    Tensor* losses;
    TF_RETURN_IF_ERROR(AllocateOutput(context, false, positions, &losses, 1));
    job->losses = losses->data();
    return absl::OkStatus();
  }

  bool is_logits_ = true;
};

REGISTER_OP("TfOnehot>Extremes")
    .TF_ONEHOT_LABELLED.Output("extremes: S")
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(0, context->Vector(2));
      return absl::OkStatus();
    })
    .Doc(R"doc(
How far probabilities stray from [0, 1]. The arguments are `CrossEntropy`'s.

predictions: Probabilities. Those of ignored positions do not count.
extremes: The least of them and 0, then the greatest of them and 1.
)doc");

class ExtremesOp : public LabelledOp {
  using LabelledOp::LabelledOp;

  absl::Status Use(OpKernelContext* context,
                   const cpu::Labelled& job) override {
    Tensor* output;
    TF_RETURN_IF_ERROR(AllocateOutput(context, false, {2}, &output));
    const auto [low, high] =
        job.inner == 0 ? cpu::Range{} : cpu::Extremes(MachineOf(context), job);
    if (output->dtype() == tf::DT_DOUBLE) {
      output->vec<double>().setValues({low, high});
    } else {
      output->vec<float>().setValues(
          {static_cast<float>(low), static_cast<float>(high)});
    }
    return absl::OkStatus();
  }
};

REGISTER_KERNEL_BUILDER(Name("TfOnehot>Extremes").Device(tf::DEVICE_CPU),
                        ExtremesOp);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>CrossEntropy").Device(tf::DEVICE_CPU),
                        CrossEntropyOp<false>);
REGISTER_KERNEL_BUILDER(
    Name("TfOnehot>CrossEntropyGradient").Device(tf::DEVICE_CPU),
    CrossEntropyOp<true>);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>ClassSums").Device(tf::DEVICE_CPU),
                        ClassSumsOp<false>);
REGISTER_KERNEL_BUILDER(
    Name("TfOnehot>ClassSumsGradient").Device(tf::DEVICE_CPU),
    ClassSumsOp<true>);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>SumsAndEntropy").Device(tf::DEVICE_CPU),
                        ClassSumsOp<false, true>);
REGISTER_KERNEL_BUILDER(
    Name("TfOnehot>SumsAndEntropyGradient").Device(tf::DEVICE_CPU),
    ClassSumsOp<true, true>);

}  // namespace
}  // namespace tf_onehot
