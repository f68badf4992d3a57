// The fused ops. Each takes an encoding as `steps` and `inputs`, which parts.h
// explains. Saved markers name the products and their attrs.
#include "cc/product/product.h"

#include <new>

#include "cc/base/buffer_cache.h"
#include "cc/tf/arguments.h"
#include "cc/tf/parts.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::OpKernelConstruction;
using tf::OpKernelContext;
using tf::Tensor;

// The first input is the matrix, or else the upstream gradient.
class FusedOp : public Kernel {
 public:
  FusedOp(OpKernelConstruction* context, bool is_gradient)
      : Kernel(context), is_gradient_(is_gradient) {
    std::vector<std::string> lines;
    OP_REQUIRES_OK(context, context->GetAttr("steps", &lines));
    OP_REQUIRES_VALUE(spec_, context,
                      ParseParts(lines, context->num_inputs() - 1));
  }

  void Run(OpKernelContext* context) final {
    absl::Status status = Try(context);
    if (absl::IsResourceExhausted(status)) {
      BufferCache::Get().Release();
      status = Try(context);
    }
    OP_REQUIRES_OK(context, status);
  }

 protected:
  // `job` lacks only its `out`. `lead` is the encoding's leading axes.
  virtual absl::Status Use(OpKernelContext* context, Dims lead,
                           cpu::ProductJob job) = 0;

  // Allocates the output, unless a first try did.
  static absl::Status Allocate(OpKernelContext* context, const Dims& dims,
                               Tensor** output, int index = 0) {
    *output = context->mutable_output(index);
    return *output ? absl::OkStatus()
                   : AllocateOutput(context, false, dims, output, index);
  }

 private:
  absl::Status Try(OpKernelContext* context) {
    tf::OpInputList inputs;
    TF_RETURN_IF_ERROR(context->input_list("inputs", &inputs));
    const Tensor& other = context->input(0);
    const Dims shape = DimsOf(other);
    Dims lead;
    try {
      const auto encoding = ReadParts(spec_, inputs, &lead);
      if (!encoding.ok()) return encoding.status();
      if (lead.empty() || shape.empty() ||
          Dims(shape.begin(), shape.end() - 1) !=
              (is_gradient_ ? lead : Dims{spec_.width})) {
        return Invalid("Matrix size-incompatible: an encoding of shape [",
                       absl::StrJoin(lead, ","), ",", spec_.width,
                       is_gradient_ ? "], transposed," : "]",
                       " cannot multiply one of shape ",
                       other.shape().DebugString());
      }
      if (encoding->rows > cpu::ProductJob::kMostRows) {
        return Invalid("a fused product must have under 2^32 rows, got ",
                       encoding->rows, ": TF_ONEHOT_FUSE=0 turns fusion off");
      }
      return Use(context, lead,
                 {*encoding, spec_.width, shape.back(), ToType(other.dtype()),
                  other.data(), nullptr});
    } catch (const std::bad_alloc&) {
    } catch (const std::length_error&) {
    }
    return absl::ResourceExhaustedError(
        "Out of memory for listing an encoding's ids: use smaller batches");
  }

  const bool is_gradient_;
  EncodingSpec spec_;
};

template <bool kIsGradient>
class ProductOp : public FusedOp {
 public:
  explicit ProductOp(OpKernelConstruction* context)
      : FusedOp(context, kIsGradient) {
    bool sums = true;
    if (kIsGradient) OP_REQUIRES_OK(context, context->GetAttr("sum", &sums));
    OP_REQUIRES(context, sums, Invalid("`sum` must be true, got false"));
  }

 private:
  absl::Status Use(OpKernelContext* context, Dims lead,
                   cpu::ProductJob job) override {
    Dims dims = kIsGradient ? Dims{job.matrix_rows} : lead;
    dims.push_back(job.units);
    Tensor* output;
    TF_RETURN_IF_ERROR(Allocate(context, dims, &output));
    if (output->NumElements() == 0) return absl::OkStatus();
    job.out = output->data();
    (kIsGradient ? cpu::Differentiate : cpu::Multiply)(MachineOf(context), job);
    return absl::OkStatus();
  }
};

#define TF_ONEHOT_ENCODING                                           \
  Input("inputs: TI")                                                \
      .Attr("steps: list(string)")                                   \
      .Attr("TI: list({" TF_ONEHOT_REALS "})")                       \
      .Attr("shape: shape = { unknown_rank: true }")                 \
      .Attr("batches: {'none', 'equal', 'broadcast'} = 'broadcast'") \
      .SetShapeFn(tf::shape_inference::ExplicitShape)

REGISTER_OP("TfOnehot>Product")
    .Input("matrix: T")
    .TF_ONEHOT_ENCODING.Output("output: T")
    .Attr("T: {" TF_ONEHOT_FLOATS "}")
    .Doc(R"doc(
Multiplies an encoding by a matrix, as a sum of that matrix's rows.

matrix: Of shape `[width, units]`, for an encoding of `[..., rows, width]`.
inputs: The tensors that `steps` take.
steps: The parts of the encoding.
shape: What is known of the result's shape, for shape inference alone.
batches: Has no effect. A saved marker may name it.
)doc");

REGISTER_OP("TfOnehot>ProductGradient")
    .Input("upstream: T")
    .TF_ONEHOT_ENCODING.Output("output: T")
    .Attr("sum: bool = true")
    .Attr("T: {" TF_ONEHOT_FLOATS "}")
    .Doc(R"doc(
Multiplies an encoding's transpose by a matrix: the gradient of `Product`.

upstream: Of shape `[..., rows, units]`. The other arguments are `Product`'s.
sum: Must be true: all rows are added up, into one matrix.
)doc");

REGISTER_OP("TfOnehot>RowGradient")
    .Input("upstream: T")
    .Input("inputs: TI")
    .Attr("steps: list(string)")
    .Attr("TI: list({" TF_ONEHOT_REALS "})")
    .Attr("T: {float, double}")
    .Output("rows: int64")
    .Output("sums: T")
    .SetShapeFn([](tf::shape_inference::InferenceContext* context) {
      const auto count = context->UnknownDim();
      tf::shape_inference::ShapeHandle upstream;
      TF_RETURN_IF_ERROR(
          context->WithRankAtLeast(context->input(0), 2, &upstream));
      context->set_output(0, context->Vector(count));
      context->set_output(1,
                          context->Matrix(count, context->Dim(upstream, -1)));
      return absl::OkStatus();
    })
    .Doc(R"doc(
`ProductGradient` for one matrix, as a list of its rows. All others are zero.

upstream: Of the encoding's shape, but for the last axis.
rows: Ascending. Which rows of zeros are among them is not specified, and the
  stock form fills the list up with -1.
)doc");

class RowGradientOp : public FusedOp {
 public:
  explicit RowGradientOp(OpKernelConstruction* context)
      : FusedOp(context, /*is_gradient=*/true) {}

 private:
  absl::Status Use(OpKernelContext* context, Dims,
                   cpu::ProductJob job) override {
    absl::Status status;
    const auto allocate = [&](int64_t count) -> cpu::ListedRows {
      Tensor *listed, *sums;
      status = Allocate(context, {count}, &listed, 0);
      if (status.ok()) status = Allocate(context, {count, job.units}, &sums, 1);
      if (!status.ok()) return {};
      return {listed->flat<int64_t>().data(), sums->data()};
    };
    if (context->input(0).NumElements() == 0 || job.matrix_rows == 0) {
      allocate(0);
    } else {
      cpu::DifferentiateRows(MachineOf(context), job, allocate);
    }
    return status;
  }
};

REGISTER_KERNEL_BUILDER(Name("TfOnehot>Product").Device(tf::DEVICE_CPU),
                        ProductOp<false>);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>ProductGradient").Device(tf::DEVICE_CPU),
                        ProductOp<true>);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>RowGradient").Device(tf::DEVICE_CPU),
                        RowGradientOp);

}  // namespace
}  // namespace tf_onehot
