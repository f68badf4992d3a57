// Ops that need all that the dispatch offers: attrs of every type, several
// outputs, and a gradient that is an op of its own.
#include <numeric>

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace {

namespace tf = tensorflow;

// Gives `scale * x * x`, negated if `mode` says so, and `x + sum(shifts)`.
REGISTER_OP("TfOnehot>Toy")
    .Input("x: float")
    .Output("square: float")
    .Output("shifted: float")
    .Attr("scale: float")
    .Attr("mode: string")
    .Attr("shifts: list(float)")
    .Attr("notes: list(string) = []")
    .Attr("size: shape = { unknown_rank: true }")
    .SetShapeFn([](tf::shape_inference::InferenceContext* c) {
      for (int i = 0; i < 2; ++i) c->set_output(i, c->input(0));
      return absl::OkStatus();
    });

struct ToyOp : tf::OpKernel {
  explicit ToyOp(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("scale", &scale));
    OP_REQUIRES_OK(context, context->GetAttr("mode", &mode));
    OP_REQUIRES_OK(context, context->GetAttr("shifts", &shifts));
  }

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& x = context->input(0);
    tf::Tensor *square, *shifted;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &square));
    OP_REQUIRES_OK(context, context->allocate_output(1, x.shape(), &shifted));
    square->flat<float>() =
        x.flat<float>().square() * (mode == "\"minus\"\n" ? -scale : scale);
    shifted->flat<float>() =
        x.flat<float>() + std::accumulate(shifts.begin(), shifts.end(), 0.f);
  }

  float scale;
  std::string mode;
  std::vector<float> shifts;
};

// Gives `factor * x * upstream`.
REGISTER_OP("TfOnehot>ToyGrad")
    .Input("x: float")
    .Input("upstream: float")
    .Output("gradient: float")
    .Attr("factor: float")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

struct ToyGradOp : tf::OpKernel {
  explicit ToyGradOp(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("factor", &factor));
  }

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& x = context->input(0);
    tf::Tensor* gradient;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &gradient));
    gradient->flat<float>() =
        x.flat<float>() * context->input(1).flat<float>() * factor;
  }

  float factor;
};

REGISTER_KERNEL_BUILDER(Name("TfOnehot>Toy").Device(tf::DEVICE_CPU), ToyOp);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>ToyGrad").Device(tf::DEVICE_CPU),
                        ToyGradOp);

}  // namespace
