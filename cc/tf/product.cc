// The fused ops. Each takes an encoding as `steps` and `inputs`, which steps.h
// explains. Saved markers name the products and their attrs.
#include "cc/product/product.h"

#include <new>

#include "absl/algorithm/container.h"
#include "cc/base/buffer_cache.h"
#include "cc/tf/arguments.h"
#include "cc/tf/steps.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::OpKernelConstruction;
using tf::OpKernelContext;
using tf::Tensor;

class FusedOp : public Kernel {
 public:
  FusedOp(OpKernelConstruction* context, bool shape_only)
      : Kernel(context), shape_only_(shape_only) {
    std::vector<std::string> texts;
    OP_REQUIRES_OK(context, context->GetAttr("steps", &texts));
    OP_REQUIRES_VALUE(steps_, context, ParseSteps(texts));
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
  virtual absl::Status Use(OpKernelContext* context, const Encoded& made) = 0;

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
    try {
      const absl::StatusOr<Encoded> made =
          RunSteps(steps_, inputs, shape_only_);
      return made.ok() ? Use(context, *made) : made.status();
    } catch (const std::bad_alloc&) {
    } catch (const std::length_error&) {
    }
    return absl::ResourceExhaustedError(
        "Out of memory for listing an encoding's ids: use smaller batches");
  }

  const bool shape_only_;
  std::vector<Step> steps_;
};

// The axes before the last two of two tensors, broadcast together.
class Batches {
 public:
  static std::optional<Batches> Of(const Dims& a, const Dims& b) {
    Batches batches;
    for (size_t back = std::max(a.size(), b.size()); back > 2; --back) {
      const int64_t x = back <= a.size() ? a[a.size() - back] : 1;
      const int64_t y = back <= b.size() ? b[b.size() - back] : 1;
      if (x != y && x != 1 && y != 1) return std::nullopt;
      batches.dims_.push_back(x == 1 ? y : x);
      batches.own_[0].push_back(x);
      batches.own_[1].push_back(y);
    }
    return batches;
  }

  const Dims& dims() const { return dims_; }
  bool AreEqual() const { return own_[0] == own_[1]; }

  // Which of its own matrices a tensor, 0 or 1, gives to that batch.
  int64_t Source(int tensor, int64_t batch) const {
    int64_t source = 0, stride = 1;
    for (int i = dims_.size() - 1; i >= 0; batch /= dims_[i--]) {
      source += batch % own_[tensor][i] * stride;
      stride *= own_[tensor][i];
    }
    return source;
  }

 private:
  Dims dims_, own_[2];
};

template <bool kIsGradient>
class ProductOp : public FusedOp {
 public:
  explicit ProductOp(OpKernelConstruction* context) : FusedOp(context, false) {
    OP_REQUIRES_OK(context, context->GetAttr("batches", &rule_));
    if (kIsGradient) OP_REQUIRES_OK(context, context->GetAttr("sum", &sums_));
  }

 private:
  absl::StatusOr<Batches> Check(const Dims& a, const Dims& b) const {
    const std::optional<Batches> batches = Batches::Of(a, b);
    const size_t inner = kIsGradient ? 2 : 1;  // From the encoding's end.
    if (batches && a.size() >= 2 && b.size() >= 2 &&
        a[a.size() - inner] == b[b.size() - 2] &&
        (rule_ == "broadcast" || (a.size() == b.size() && batches->AreEqual() &&
                                  (rule_ == "equal" || a.size() == 2)))) {
      return *batches;
    }
    return Invalid("Matrix size-incompatible: an encoding of shape [",
                   absl::StrJoin(a, ","), kIsGradient ? "], transposed," : "]",
                   " cannot multiply one of shape [", absl::StrJoin(b, ","),
                   "]");
  }

  absl::Status Use(OpKernelContext* context, const Encoded& made) override {
    const Tensor& other = context->input(0);
    const Dims shape = DimsOf(other);
    const absl::StatusOr<Batches> batches = Check(made.dims, shape);
    if (!batches.ok()) return batches.status();
    const int64_t rows = made.dims[made.dims.size() - 2];
    const int64_t width = made.dims.back(), units = shape.back();
    Dims dims = sums_ ? Dims() : batches->dims();
    dims.insert(dims.end(), {kIsGradient ? width : rows, units});
    Tensor* output;
    TF_RETURN_IF_ERROR(Allocate(context, dims, &output));
    if (output->NumElements() == 0) return absl::OkStatus();

    const Tensor& matrix = kIsGradient ? *output : other;
    const int64_t matrix_rows = matrix.NumElements() / units;
    double count = 1;
    for (const int64_t size : batches->dims()) count *= size;
    if (std::max<double>(matrix_rows, count * std::max<int64_t>(rows, 1)) >
        cpu::ProductJob::kMostRows) {
      return Invalid("a fused product must have under 2^32 rows, got shapes [",
                     absl::StrJoin(made.dims, ","), "] and ",
                     other.shape().DebugString(),
                     ": TF_ONEHOT_FUSE=0 turns fusion off");
    }
    const auto batch = [&](int64_t b) -> cpu::Batch {
      const int64_t first = batches->Source(0, b) * rows;
      if (!kIsGradient) return {first, batches->Source(1, b) * width, b * rows};
      return {first, sums_ ? 0 : b * width, batches->Source(1, b) * rows};
    };
    cpu::ProductJob job = {made.encoding,
                           static_cast<int64_t>(count),
                           rows,
                           batch,
                           matrix_rows,
                           units,
                           ToType(other.dtype()),
                           other.data(),
                           output->data()};
    // Batches that share a matrix, and broadcast nothing else, are one product.
    if (kIsGradient ? sums_ && batches->AreEqual() : shape.size() == 2) {
      job.batch_rows *= std::exchange(job.batches, 1);
    }
    (kIsGradient ? cpu::Differentiate : cpu::Multiply)(MachineOf(context), job);
    return absl::OkStatus();
  }

  std::string rule_;
  bool sums_ = false;
};

#define TF_ONEHOT_ENCODING                           \
  Input("inputs: TI")                                \
      .Attr("steps: list(string)")                   \
      .Attr("TI: list({" TF_ONEHOT_REALS "})")       \
      .Attr("shape: shape = { unknown_rank: true }") \
      .SetShapeFn(tf::shape_inference::ExplicitShape)

REGISTER_OP("TfOnehot>Product")
    .Input("matrix: T")
    .TF_ONEHOT_ENCODING.Output("output: T")
    .Attr("batches: {'none', 'equal', 'broadcast'} = 'broadcast'")
    .Attr("T: {" TF_ONEHOT_FLOATS "}")
    .Doc(R"doc(
Multiplies an encoding by a matrix, as a sum of that matrix's rows.

matrix: Of shape `[..., width, units]`, for an encoding of `[..., rows, width]`.
inputs: The tensors that `steps` take.
steps: What would make the encoding.
shape: What is known of the result's shape, for shape inference alone.
batches: Which axes may come before the last two: as for `MatMul`, `BatchMatMul`
  or `BatchMatMulV2`.
)doc");

REGISTER_OP("TfOnehot>ProductGradient")
    .Input("upstream: T")
    .TF_ONEHOT_ENCODING.Output("output: T")
    .Attr("batches: {'none', 'equal', 'broadcast'} = 'broadcast'")
    .Attr("sum: bool = true")
    .Attr("T: {" TF_ONEHOT_FLOATS "}")
    .Doc(R"doc(
Multiplies an encoding's transpose by a matrix: the gradient of `Product`.

upstream: Of shape `[..., rows, units]`. The other arguments are `Product`'s.
sum: Whether the batches are added up, into one matrix.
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
      : FusedOp(context, false) {}

 private:
  absl::Status Use(OpKernelContext* context, const Encoded& made) override {
    const Tensor& upstream = context->input(0);
    const Dims shape = DimsOf(upstream);
    const int64_t rows = made.encoding.rows;
    if (shape.size() < 2 || shape.size() != made.dims.size() ||
        !std::equal(shape.begin(), shape.end() - 1, made.dims.begin()) ||
        rows > cpu::ProductJob::kMostRows) {
      return Invalid("`upstream` must have the rows of the encoding, [",
                     absl::StrJoin(made.dims, ","),
                     "], and under 2^32, got shape ",
                     upstream.shape().DebugString());
    }
    absl::Status status;
    const auto allocate = [&](int64_t count) -> cpu::ListedRows {
      Tensor *listed, *sums;
      status = Allocate(context, {count}, &listed, 0);
      if (status.ok())
        status = Allocate(context, {count, shape.back()}, &sums, 1);
      if (!status.ok()) return {};
      return {listed->flat<int64_t>().data(), sums->data()};
    };
    if (upstream.NumElements() == 0 || made.encoding.width == 0) {
      allocate(0);
      return status;
    }
    const auto batch = [](int64_t) { return cpu::Batch{}; };
    cpu::DifferentiateRows(
        MachineOf(context),
        {made.encoding, 1, rows, batch, made.encoding.width, shape.back(),
         ToType(upstream.dtype()), upstream.data(), nullptr},
        allocate);
    return status;
  }
};

REGISTER_OP("TfOnehot>EncodedShape")
    .TF_ONEHOT_ENCODING.Output("output: out_type")
    .Attr("out_type: {int32, int64}")
    .Attr("size: bool = false")
    .Doc(R"doc(
The shape that an encoding would have. The arguments are `Product`'s.

size: Whether to give the number of elements instead.
)doc");

class EncodedShapeOp : public FusedOp {
 public:
  explicit EncodedShapeOp(OpKernelConstruction* context)
      : FusedOp(context, true) {
    OP_REQUIRES_OK(context, context->GetAttr("size", &size_));
  }

 private:
  absl::Status Use(OpKernelContext* context, const Encoded& made) override {
    Dims values = made.dims;
    if (size_) values.assign(1, made.encoding.rows * made.encoding.width);
    const int64_t count = values.size();
    Tensor* output;
    TF_RETURN_IF_ERROR(
        Allocate(context, size_ ? Dims() : Dims{count}, &output));
    if (output->dtype() == tf::DT_INT64) {
      absl::c_copy(values, output->flat<int64_t>().data());
    } else if (count == 0 || *absl::c_max_element(values) <= INT32_MAX) {
      absl::c_copy(values, output->flat<int32_t>().data());
    } else {
      return Invalid("`out_type` must hold the encoding's ",
                     size_ ? "size" : "shape", ", [",
                     absl::StrJoin(values, ","), "], got int32");
    }
    return absl::OkStatus();
  }

  bool size_;
};

REGISTER_KERNEL_BUILDER(Name("TfOnehot>Product").Device(tf::DEVICE_CPU),
                        ProductOp<false>);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>ProductGradient").Device(tf::DEVICE_CPU),
                        ProductOp<true>);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>RowGradient").Device(tf::DEVICE_CPU),
                        RowGradientOp);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>EncodedShape").Device(tf::DEVICE_CPU),
                        EncodedShapeOp);

}  // namespace
}  // namespace tf_onehot
