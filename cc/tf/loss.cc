// The ops of the losses. cc/loss/ says what they compute.
#include "cc/loss/class_sums.h"
#include "cc/loss/cross_entropy.h"
#include "cc/loss/extremes.h"
#include "cc/tf/arguments.h"
#include "cc/tf/context.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::OpKernelConstruction;
using tf::OpKernelContext;
using tf::Tensor;
using tf::shape_inference::InferenceContext;

#define TF_ONEHOT_LABELLED               \
  Input("predictions: T")                \
      .Input("labels: TI")               \
      .Attr("axis: int = -1")            \
      .Attr("ignored: list(int) = []")   \
      .Attr("T: {" TF_ONEHOT_FLOATS "}") \
      .Attr("TI: {" TF_ONEHOT_REALS "}") \
      .Attr("S: {float, double}")

class LossOp : public Kernel {
 public:
  explicit LossOp(OpKernelConstruction* context) : Kernel(context) {
    std::vector<int64_t> ignored;
    tf::DataType real;
    OP_REQUIRES_OK(context, context->GetAttr("axis", &axis_));
    OP_REQUIRES_OK(context, context->GetAttr("ignored", &ignored));
    OP_REQUIRES_OK(context, context->GetAttr("S", &real));
    OP_REQUIRES(
        context, ignored.size() <= 1,
        Invalid("`ignored` must hold at most one label, got ", ignored.size()));
    if (!ignored.empty()) ignored_ = ignored[0];
    OP_REQUIRES(
        context, (input_type(0) == tf::DT_DOUBLE) == (real == tf::DT_DOUBLE),
        Invalid("`S` must be double if and only if `predictions` is, got ",
                tf::DataTypeString(real), " and ",
                tf::DataTypeString(input_type(0))));
  }

 protected:
  // `job.inner` is 0 if there are no positions.
  virtual absl::Status Use(OpKernelContext* context,
                           const cpu::Labelled& job) = 0;

  static absl::Status CheckShape(const char* name, const Tensor& tensor,
                                 const Dims& dims) {
    if (DimsOf(tensor) == dims) return absl::OkStatus();
    return Invalid("`", name, "` must have shape [", absl::StrJoin(dims, ","),
                   "], got ", tensor.shape().DebugString());
  }

  int AxisOf(const Tensor& predictions) const {
    return axis_ < 0 ? axis_ + predictions.dims() : axis_;
  }

 private:
  void Run(OpKernelContext* context) final {
    const Tensor &predictions = context->input(0), &labels = context->input(1);
    OP_REQUIRES(context,
                axis_ >= -predictions.dims() && axis_ < predictions.dims(),
                Invalid("`axis` must be an axis of `predictions`, of shape ",
                        predictions.shape().DebugString(), ", got ", axis_));
    const int axis = AxisOf(predictions);
    Dims positions = DimsOf(predictions);
    const int64_t classes = positions[axis];
    OP_REQUIRES(context, classes > 0 && classes <= INT32_MAX,
                Invalid("`predictions` must have 1 to 2147483647 classes, got ",
                        classes));
    positions.erase(positions.begin() + axis);
    OP_REQUIRES_OK(context, CheckShape("labels", labels, positions));
    int64_t outer = 1;
    for (int i = 0; i < axis; ++i) outer *= positions[i];
    const int64_t inner = labels.NumElements() / std::max<int64_t>(outer, 1);
    OP_REQUIRES_OK(
        context, Use(context, {predictions.data(), ToType(predictions.dtype()),
                               outer, classes, inner, labels.data(),
                               ToType(labels.dtype()), ignored_}));
  }

  int64_t axis_;
  std::optional<int64_t> ignored_;
};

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
class CrossEntropyOp : public LossOp {
  using LossOp::LossOp;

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

REGISTER_OP("TfOnehot>ClassSums")
    .TF_ONEHOT_LABELLED.Output("sums: S")
    .SetShapeFn([](InferenceContext* context) {
      int64_t axis;
      TF_RETURN_IF_ERROR(context->GetAttr("axis", &axis));
      const auto shape = context->input(0);
      const int rank = context->Rank(shape);  // -1 if unknown.
      const auto size = [&](int64_t i) {
        return i >= -rank && i < rank ? context->Dim(shape, i)
                                      : context->UnknownDim();
      };
      context->set_output(0, context->MakeShape({3, size(0), size(axis)}));
      return absl::OkStatus();
    })
    .Doc(R"doc(
What Dice needs of each class in each sample. The arguments are `CrossEntropy`'s.

predictions: Probabilities, with the samples first.
sums: `[3, samples, classes]`: the sum of the class's predictions, their sum
  where it is the label, and the number of such positions.
)doc");

REGISTER_OP("TfOnehot>ClassSumsGradient")
    .TF_ONEHOT_LABELLED.Input("upstream: S")
    .Output("gradient: T")
    .SetShapeFn(tf::shape_inference::UnchangedShape)
    .Doc(R"doc(
The gradient of `ClassSums` for its predictions, given its arguments.

upstream: The gradient for the sums.
)doc");

template <bool kIsGradient>
class ClassSumsOp : public LossOp {
  using LossOp::LossOp;

  absl::Status Use(OpKernelContext* context,
                   const cpu::Labelled& labelled) override {
    const Tensor& predictions = context->input(0);
    if (AxisOf(predictions) == 0) {
      return Invalid(
          "`axis` must come after the samples' axis, got the first of shape ",
          predictions.shape().DebugString());
    }
    const cpu::ClassSumsJob job = {labelled, predictions.dim_size(0)};
    const Dims sums = {3, job.samples, job.classes};
    if (kIsGradient)
      TF_RETURN_IF_ERROR(CheckShape("upstream", context->input(2), sums));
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

class ExtremesOp : public LossOp {
  using LossOp::LossOp;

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

}  // namespace
}  // namespace tf_onehot
