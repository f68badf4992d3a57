// What the ops on predictions and labels share.
#ifndef TF_ONEHOT_CC_TF_LABELLED_H_
#define TF_ONEHOT_CC_TF_LABELLED_H_

#include "cc/loss/strips.h"
#include "cc/tf/arguments.h"
#include "cc/tf/context.h"

namespace tf_onehot {

#define TF_ONEHOT_LABELLED               \
  Input("predictions: T")                \
      .Input("labels: TI")               \
      .Attr("axis: int = -1")            \
      .Attr("ignored: list(int) = []")   \
      .Attr("T: {" TF_ONEHOT_FLOATS "}") \
      .Attr("TI: {" TF_ONEHOT_REALS "}") \
      .Attr("S: {float, double}")

inline absl::Status CheckShape(const char* name,
                               const tensorflow::Tensor& tensor,
                               const Dims& dims) {
  if (DimsOf(tensor) == dims) return absl::OkStatus();
  return Invalid("`", name, "` must have shape [", absl::StrJoin(dims, ","),
                 "], got ", tensor.shape().DebugString());
}

inline absl::Status ReadIgnored(tensorflow::OpKernelConstruction* context,
                                std::optional<int64_t>* ignored) {
  std::vector<int64_t> given;
  TF_RETURN_IF_ERROR(context->GetAttr("ignored", &given));
  if (given.size() > 1) {
    return Invalid("`ignored` must hold at most one label, got ", given.size());
  }
  if (!given.empty()) *ignored = given[0];
  return absl::OkStatus();
}

// Describes `predictions`, with no labels yet, and makes `axis` non-negative.
// `inner` is 0 if there are no positions.
inline absl::Status ReadPredictions(const tensorflow::Tensor& predictions,
                                    int64_t least_classes, int64_t* axis,
                                    Dims* positions, cpu::Labelled* job) {
  if (*axis < -predictions.dims() || *axis >= predictions.dims()) {
    return Invalid("`axis` must be an axis of `predictions`, of shape ",
                   predictions.shape().DebugString(), ", got ", *axis);
  }
  if (*axis < 0) *axis += predictions.dims();
  const int64_t classes = predictions.dim_size(*axis);
  if (classes < least_classes || classes > INT32_MAX) {
    return Invalid("`predictions` must have ", least_classes,
                   " to 2147483647 classes, got ", classes);
  }
  *positions = DimsOf(predictions);
  positions->erase(positions->begin() + *axis);
  tensorflow::TensorShape shape;
  TF_RETURN_IF_ERROR(ResultShape(*positions, &shape));
  int64_t outer = 1;
  for (int i = 0; i < *axis; ++i) outer *= (*positions)[i];
  const int64_t inner = shape.num_elements() / std::max<int64_t>(outer, 1);
  *job = {predictions.data(),
          ToType(predictions.dtype()),
          outer,
          classes,
          inner,
          nullptr,
          {},
          {}};
  return absl::OkStatus();
}

// For an op that has `TF_ONEHOT_LABELLED`.
class LabelledOp : public Kernel {
 public:
  explicit LabelledOp(tensorflow::OpKernelConstruction* context)
      : Kernel(context) {
    tensorflow::DataType real;
    OP_REQUIRES_OK(context, context->GetAttr("axis", &axis_));
    OP_REQUIRES_OK(context, context->GetAttr("S", &real));
    OP_REQUIRES_OK(context, ReadIgnored(context, &ignored_));
    OP_REQUIRES(
        context,
        (input_type(0) == tensorflow::DT_DOUBLE) ==
            (real == tensorflow::DT_DOUBLE),
        Invalid("`S` must be double if and only if `predictions` is, got ",
                tensorflow::DataTypeString(real), " and ",
                tensorflow::DataTypeString(input_type(0))));
  }

 protected:
  // `job.inner` is 0 if there are no positions.
  virtual absl::Status Use(tensorflow::OpKernelContext* context,
                           const cpu::Labelled& job) = 0;

  int AxisOf(const tensorflow::Tensor& predictions) const {
    return axis_ < 0 ? axis_ + predictions.dims() : axis_;
  }

 private:
  void Run(tensorflow::OpKernelContext* context) final {
    const tensorflow::Tensor& labels = context->input(1);
    int64_t axis = axis_;
    Dims positions;
    cpu::Labelled job;
    OP_REQUIRES_OK(context, ReadPredictions(context->input(0), 1, &axis,
                                            &positions, &job));
    OP_REQUIRES_OK(context, CheckShape("labels", labels, positions));
    job.labels = labels.data();
    job.label_type = ToType(labels.dtype());
    job.ignored = ignored_;
    OP_REQUIRES_OK(context, Use(context, job));
  }

  int64_t axis_;
  std::optional<int64_t> ignored_;
};

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_TF_LABELLED_H_
