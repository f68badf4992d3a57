// The encoders' ops: for each, its shape function, its definition, and a kernel
// that validates, allocates and hands a job to the loops. Saved markers
// name these ops and attrs, so an attr may be added, with a default, but never
// changed.
#include "cc/encode/cpu/encode.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

#include "cc/base/buffer_cache.h"
#include "cc/encode/cpu/chars.h"
#include "cc/tf/arguments.h"
#include "cc/tf/context.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/util/determinism.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::OpKernelConstruction;
using tf::OpKernelContext;
using tf::Tensor;
using tf::shape_inference::DimensionHandle;
using tf::shape_inference::InferenceContext;
using tf::shape_inference::ShapeHandle;

absl::Status SetOutput(InferenceContext* c,
                       const std::vector<DimensionHandle>& dims) {
  // Grappler aborts on a shape that no tensor can have.
  std::vector<int64_t> sizes;
  for (const DimensionHandle dim : dims) {
    sizes.push_back(c->ValueKnown(dim) ? c->Value(dim) : 1);
  }
  tf::TensorShape smallest;
  TF_RETURN_IF_ERROR(ResultShape(sizes, &smallest));
  c->set_output(0, c->MakeShape(dims));
  return absl::OkStatus();
}

// The ids' shape, with `dropped` dimensions from `axis` on replaced by `depth`.
absl::Status ReplaceDimensions(InferenceContext* c, int axis, int dropped,
                               DimensionHandle depth) {
  std::vector<DimensionHandle> dims;
  for (int i = 0; i < c->Rank(c->input(0)); ++i) {
    if (i < axis || i >= axis + dropped) dims.push_back(c->Dim(c->input(0), i));
  }
  dims.insert(dims.begin() + axis, depth);
  return SetOutput(c, dims);
}

absl::Status ReplaceLastDimension(InferenceContext* c, DimensionHandle depth) {
  if (!c->RankKnown(c->input(0))) {
    return tf::shape_inference::UnknownShape(c);
  }
  return ReplaceDimensions(c, std::max(c->Rank(c->input(0)) - 1, 0), 1, depth);
}

absl::Status GetDepth(InferenceContext* c, DimensionHandle* depth) {
  if (const tf::Tensor* known = c->input_tensor(1)) {
    TF_RETURN_IF_ERROR(CheckDepth(*known));
  }
  return c->MakeDimForScalarInput(1, depth);
}

class EncoderOp : public Kernel {
 public:
  explicit EncoderOp(OpKernelConstruction* context)
      : Kernel(context), on_gpu_(context->device_type() == tf::DEVICE_GPU) {
    OP_REQUIRES_OK(context, context->GetAttr("ignore_index", &ignore_index_));
  }

  void Run(OpKernelContext* context) final {
    Dims dims = DimsOf(context->input(0));
    OP_REQUIRES_OK(context, Validate(context, &dims));
    Tensor* output;
    OP_REQUIRES_OK(context, AllocateOutput(context, on_gpu_, dims, &output));
    if (output->NumElements() == 0) return;
    OP_REQUIRES_OK(
        context,
        Encode(context, ToIds(context->input(0), ignore_index_), output));
  }

 protected:
  // Turns `dims` from the shape of the ids into that of the output.
  virtual absl::Status Validate(OpKernelContext* context, Dims* dims) = 0;
  virtual absl::Status Encode(OpKernelContext* context, const Ids& ids,
                              Tensor* output) = 0;

  template <typename Job>
  absl::Status Launch(OpKernelContext* context, const Job& job) {
    if (on_gpu_) return ToStatus(cuda::Encode(StreamOf(context), job));
    cpu::Encode(MachineOf(context), job);
    return absl::OkStatus();
  }

  const bool on_gpu_;

 private:
  int64_t ignore_index_;
};

absl::Status OneHotShape(InferenceContext* c) {
  DimensionHandle depth;
  TF_RETURN_IF_ERROR(GetDepth(c, &depth));
  if (!c->RankKnown(c->input(0))) {
    return tf::shape_inference::UnknownShape(c);
  }
  int64_t axis;
  TF_RETURN_IF_ERROR(c->GetAttr("axis", &axis));
  TF_RETURN_IF_ERROR(ResolveAxis(c->Rank(c->input(0)) + 1, &axis));
  return ReplaceDimensions(c, axis, 0, depth);
}

REGISTER_OP("TfOnehot>OneHot")
    .Input("indices: TI")
    .Input("depth: int32")
    .Input("on_value: T")
    .Input("off_value: T")
    .Output("output: T")
    .Attr("axis: int = -1")
    .Attr("ignore_index: int = -1")
    .Attr("T: {" TF_ONEHOT_NUMBERS ", string}")
    .Attr("TI: {" TF_ONEHOT_REALS "}")
    .SetShapeFn(OneHotShape)
    .Doc(R"doc(
Encodes each id along a new axis.

An id outside `[0, depth)`, a fraction or a NaN gives a row of `off_value`.

indices: Ids of any shape.
depth: A scalar, 0 or more: the length of the new axis.
on_value: A scalar for where an id matches.
off_value: A scalar for everywhere else.
axis: Where the new axis goes. A negative one counts from the end.
ignore_index: An id to leave out. A negative one means none.
)doc");

class OneHotOp : public EncoderOp {
 public:
  explicit OneHotOp(OpKernelConstruction* context) : EncoderOp(context) {
    OP_REQUIRES_OK(context, context->GetAttr("axis", &axis_));
  }

 private:
  absl::Status Validate(OpKernelContext* context, Dims* dims) override {
    TF_RETURN_IF_ERROR(CheckDepth(context->input(1)));
    TF_RETURN_IF_ERROR(CheckScalar("on_value", context->input(2)));
    TF_RETURN_IF_ERROR(CheckScalar("off_value", context->input(3)));
    int64_t axis = axis_;
    TF_RETURN_IF_ERROR(ResolveAxis(dims->size() + 1, &axis));
    dims->insert(dims->begin() + axis, context->input(1).scalar<int32_t>()());
    return absl::OkStatus();
  }

  absl::Status Encode(OpKernelContext* context, const Ids& ids,
                      Tensor* output) override {
    const int axis = axis_ < 0 ? axis_ + output->dims() : axis_;
    int64_t prefix = 1;
    for (int i = 0; i < axis; ++i) prefix *= output->dim_size(i);
    const OneHotJob job = {ids,
                           prefix,
                           output->dim_size(axis),
                           context->input(0).NumElements() / prefix,
                           tf::DataTypeSize(output->dtype()),
                           context->input(2).data(),
                           context->input(3).data(),
                           output->data()};
    return output->dtype() == tf::DT_STRING ? EncodeStrings(context, job)
                                            : Launch(context, job);
  }

  // Strings own memory, so they are assigned rather than copied as bytes.
  static absl::Status EncodeStrings(OpKernelContext* context,
                                    const OneHotJob& job) {
    const auto& on = *static_cast<const tf::tstring*>(job.on);
    const auto& off = *static_cast<const tf::tstring*>(job.off);
    const double num_ids = job.prefix * job.suffix;
    // A long string takes its own allocation, which tstring does not check.
    constexpr int kMallocOverhead = 32;
    const auto heap = [](const tf::tstring& value) {
      return value.size() > TF_TString_SmallCapacity
                 ? value.size() + kMallocOverhead
                 : 0;
    };
    if (!CanAllocate(num_ids * heap(on) + num_ids * job.depth * heap(off))) {
      return absl::ResourceExhaustedError(
          "Out of memory for the result's strings: use smaller batches");
    }
    const auto encode = [&](int64_t first, int64_t last) {
      WithIds(job.ids, [&](const auto* ids) {
        auto* out = static_cast<tf::tstring*>(job.out) + first * job.suffix;
        for (int64_t plane = first; plane < last; ++plane) {
          const auto* row = ids + plane / job.depth * job.suffix;
          const uint32_t cls = plane % job.depth;
          for (int64_t s = 0; s < job.suffix; ++s) {
            *out++ = ToClass(row[s], job.ids.ignored) == cls ? on : off;
          }
        }
      });
    };
    cpu::ParallelFor(MachineOf(context).threads, job.prefix * job.depth,
                     job.suffix * (sizeof(off) + off.size()), encode);
    return absl::OkStatus();
  }

  int64_t axis_;
};

absl::Status MultiHotShape(InferenceContext* c) {
  DimensionHandle depth;
  TF_RETURN_IF_ERROR(GetDepth(c, &depth));
  int num_splits;
  TF_RETURN_IF_ERROR(c->GetAttr("num_splits", &num_splits));
  if (num_splits == 0) return ReplaceLastDimension(c, depth);
  ShapeHandle splits;
  TF_RETURN_IF_ERROR(c->WithRank(c->input(2), 1, &splits));
  DimensionHandle rows;
  TF_RETURN_IF_ERROR(c->Subtract(c->Dim(splits, 0), 1, &rows));
  return SetOutput(c, {rows, depth});
}

REGISTER_OP("TfOnehot>MultiHot")
    .Input("indices: TI")
    .Input("depth: int32")
    .Input("row_splits: num_splits * int64")
    .Input("weights: TW")
    .Output("output: T")
    .Attr("counts: bool = false")
    .Attr("ignore_index: int = -1")
    .Attr("T: {" TF_ONEHOT_NUMBERS "} = DT_FLOAT")
    .Attr("TI: {" TF_ONEHOT_REALS "}")
    .Attr("TW: list({" TF_ONEHOT_FLOATS "}) >= 0")
    .Attr("num_splits: int >= 0")
    .SetShapeFn(MultiHotShape)
    .Doc(R"doc(
Encodes each bag of ids as a row of `depth` cells.

indices: Ids whose last axis is the bag, or with `row_splits` a vector.
depth: A scalar, 0 or more: the length of a row.
row_splits: No tensor, or one that rises from 0 to the number of ids and bounds
  the bags. A GPU does not check it.
weights: No tensor, or one in the shape of `indices` that holds what each id
  adds in place of 1. Needs `counts`.
counts: Whether a cell says how often its id occurs, rather than whether.
T: The result's type. Integer types saturate.
ignore_index: An id to leave out. A negative one means none.
)doc");

class MultiHotOp : public EncoderOp {
 public:
  explicit MultiHotOp(OpKernelConstruction* context) : EncoderOp(context) {
    OP_REQUIRES_OK(context, context->GetAttr("counts", &counts_));
    OP_REQUIRES_OK(context, context->GetAttr("num_splits", &num_splits_));
    num_weights_ = context->num_inputs() - 2 - num_splits_;
    OP_REQUIRES(
        context, num_splits_ <= 1 && num_weights_ <= 1,
        Invalid("`row_splits` and `weights` must each list one tensor or "
                "none, got ",
                num_splits_, " and ", num_weights_));
    OP_REQUIRES(context, counts_ || num_weights_ == 0,
                Invalid("`weights` needs `counts=True`, got `counts=False`"));
  }

 private:
  const Tensor& Weights(OpKernelContext* context) const {
    return context->input(2 + num_splits_);
  }

  absl::Status Validate(OpKernelContext* context, Dims* dims) override {
    const Tensor& indices = context->input(0);
    TF_RETURN_IF_ERROR(CheckDepth(context->input(1)));
    if (num_weights_ > 0) {
      TF_RETURN_IF_ERROR(CheckWeights(indices, Weights(context)));
    }
    if (num_splits_ > 0) {
      TF_RETURN_IF_ERROR(CheckSplits(indices, context->input(2), on_gpu_));
      *dims = {context->input(2).NumElements() - 1};
    } else if (!dims->empty()) {
      dims->pop_back();
    }
    dims->push_back(context->input(1).scalar<int32_t>()());
    return absl::OkStatus();
  }

  absl::Status Encode(OpKernelContext* context, const Ids& ids,
                      Tensor* output) override {
    const int64_t depth = output->dim_size(output->dims() - 1);
    const MultiHotJob job = {
        ids,
        context->input(0).NumElements(),
        output->NumElements() / depth,
        depth,
        num_splits_ ? context->input(2).flat<int64_t>().data() : nullptr,
        counts_,
        num_weights_ ? Weights(context).data() : nullptr,
        num_weights_ ? ToType(Weights(context).dtype()) : Type::kFloat,
        ToType(output->dtype()),
        output->data()};
    if (on_gpu_) {
      Tensor scratch;
      TF_RETURN_IF_ERROR(context->allocate_temp(
          tf::DT_UINT8, {cuda::ScratchBytes(job)}, &scratch));
      const cuda::Order order =
          tf::OpDeterminismRequired() ? cuda::Order::kFixed : cuda::Order::kAny;
      return ToStatus(
          cuda::Encode(StreamOf(context), job, scratch.data(), order));
    }
    if (cpu::Encode(MachineOf(context), job)) return absl::OkStatus();
    BufferCache::Get().Release();
    if (cpu::Encode(MachineOf(context), job)) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        "Out of memory for counting `indices`: use smaller batches");
  }

  bool counts_;
  int num_splits_, num_weights_;
};

absl::Status ColumnsShape(InferenceContext* c) {
  std::vector<int64_t> depths, starts;
  TF_RETURN_IF_ERROR(c->GetAttr("depths", &depths));
  TF_RETURN_IF_ERROR(ColumnStarts(depths, &starts));
  return ReplaceLastDimension(c, c->MakeDim(starts.back()));
}

REGISTER_OP("TfOnehot>OneHotColumns")
    .Input("indices: TI")
    .Output("output: T")
    .Attr("depths: list(int) >= 0")
    .Attr("ignore_index: int = -1")
    .Attr("T: {" TF_ONEHOT_NUMBERS "} = DT_FLOAT")
    .Attr("TI: {" TF_ONEHOT_REALS "}")
    .SetShapeFn(ColumnsShape)
    .Doc(R"doc(
Encodes each column of a table, side by side.

indices: Ids whose last axis has one column for each of `depths`.
depths: The number of classes in each column.
T: The result's type.
ignore_index: An id to leave out. A negative one means none.
)doc");

class ColumnsOp : public EncoderOp {
 public:
  explicit ColumnsOp(OpKernelConstruction* context) : EncoderOp(context) {
    std::vector<int64_t> depths;
    OP_REQUIRES_OK(context, context->GetAttr("depths", &depths));
    OP_REQUIRES_OK(context, ColumnStarts(depths, &starts_));
  }

 private:
  absl::Status Validate(OpKernelContext* context, Dims* dims) override {
    TF_RETURN_IF_ERROR(CheckColumns(context->input(0), starts_.size() - 1));
    dims->back() = starts_.back();
    return absl::OkStatus();
  }

  absl::Status Encode(OpKernelContext* context, const Ids& ids,
                      Tensor* output) override {
    if (on_gpu_) TF_RETURN_IF_ERROR(UploadStarts(context));
    return Launch(
        context,
        ColumnsJob{
            ids, output->NumElements() / starts_.back(),
            static_cast<int64_t>(starts_.size()) - 1,
            on_gpu_ ? device_starts_->flat<int64_t>().data() : starts_.data(),
            starts_.back(), ToType(output->dtype()), output->data()});
  }

  // Once: a device has one compute stream, so later launches follow the copy.
  absl::Status UploadStarts(OpKernelContext* context) {
    std::lock_guard lock(mutex_);
    if (device_starts_) return absl::OkStatus();
    Tensor starts;
    TF_RETURN_IF_ERROR(context->allocate_temp(
        tf::DT_INT64, {static_cast<int64_t>(starts_.size())}, &starts));
    TF_RETURN_IF_ERROR(
        ToStatus(cuda::Upload(StreamOf(context), starts_.data(),
                              starts.TotalBytes(), starts.data())));
    device_starts_ = std::move(starts);
    return absl::OkStatus();
  }

  std::vector<int64_t> starts_;
  std::mutex mutex_;
  std::optional<Tensor> device_starts_;
};

absl::Status CharsShape(InferenceContext* c) {
  ShapeHandle table;
  TF_RETURN_IF_ERROR(c->WithRank(c->input(1), 2, &table));
  if (!c->RankKnown(c->input(0))) {
    return tf::shape_inference::UnknownShape(c);
  }
  int64_t length;
  TF_RETURN_IF_ERROR(c->GetAttr("length", &length));
  std::vector<DimensionHandle> dims;
  for (int i = 0; i < c->Rank(c->input(0)); ++i) {
    dims.push_back(c->Dim(c->input(0), i));
  }
  dims.insert(dims.end(), {c->MakeDim(length), c->Dim(table, 1)});
  return SetOutput(c, dims);
}

REGISTER_OP("TfOnehot>OneHotChars")
    .Input("strings: string")
    .Input("table: T")
    .Output("output: T")
    .Attr("length: int >= -1 = -1")
    .Attr("T: {" TF_ONEHOT_NUMBERS "}")
    .SetShapeFn(CharsShape)
    .Doc(R"doc(
Encodes each byte of each string as its row of a table.

strings: Strings of any shape, none longer than `length`.
table: 256 rows, of up to 128 elements.
length: The number of rows for each string, which is padded with zeros. -1 means
  the longest string's.
)doc");

class CharsOp : public Kernel {
 public:
  explicit CharsOp(OpKernelConstruction* context) : Kernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("length", &length_));
  }

  void Run(OpKernelContext* context) override {
    const Tensor &strings = context->input(0), &table = context->input(1);
    OP_REQUIRES(
        context,
        table.dims() == 2 && table.dim_size(0) == cpu::kByteValues &&
            table.dim_size(1) <= cpu::kMostLetters,
        Invalid("`table` must have 256 rows of up to 128 elements, got shape ",
                table.shape().DebugString()));
    const tf::tstring* const each = strings.flat<tf::tstring>().data();
    int64_t length = std::max<int64_t>(length_, 0);
    for (int64_t s = 0; s < strings.NumElements(); ++s) {
      length = std::max<int64_t>(length, each[s].size());
      OP_REQUIRES(context, length_ < 0 || length == length_,
                  Invalid("`strings` must have at most ", length_,
                          " bytes each, the `length`, got ", length,
                          " at position ", Position(strings.shape(), s)));
    }
    Dims dims = DimsOf(strings);
    dims.insert(dims.end(), {length, table.dim_size(1)});
    Tensor* output;
    OP_REQUIRES_OK(context, AllocateOutput(context, false, dims, &output));
    if (output->NumElements() == 0) return;
    cpu::Encode(
        MachineOf(context),
        cpu::CharsJob{[each](int64_t s) { return std::string_view(each[s]); },
                      strings.NumElements(), length, table.data(),
                      static_cast<int>(table.TotalBytes() / cpu::kByteValues),
                      output->data()});
  }

 private:
  int64_t length_;
};

REGISTER_OP("TfOnehot>FirstBadId")
    .Input("indices: TI")
    .Input("depths: int32")
    .Output("position: int64")
    .Attr("allowed: list(int) = []")
    .Attr("TI: {" TF_ONEHOT_REALS "}")
    .SetShapeFn(tf::shape_inference::ScalarShape)
    .Doc(R"doc(
Finds the first id that names no class.

indices: Ids of any shape.
depths: A scalar, or one depth for each column of the last axis.
allowed: No id, or one that is accepted although it is out of range.
position: That id's place in the flattened ids, or their number if all are good.
)doc");

class FirstBadIdOp : public Kernel {
 public:
  explicit FirstBadIdOp(OpKernelConstruction* context) : Kernel(context) {
    std::vector<int64_t> allowed;
    OP_REQUIRES_OK(context, context->GetAttr("allowed", &allowed));
    OP_REQUIRES(
        context, allowed.size() <= 1,
        Invalid("`allowed` must list one id or none, got ", allowed.size()));
    if (!allowed.empty()) allowed_ = allowed[0];
  }

  void Run(OpKernelContext* context) override {
    const Tensor& indices = context->input(0);
    const auto depths = context->input(1).flat<int32_t>();
    if (context->input(1).dims() > 0) {
      OP_REQUIRES_OK(context, CheckColumns(indices, depths.size()));
    }
    for (int64_t i = 0; i < depths.size(); ++i) {
      OP_REQUIRES_OK(context, CheckDepth("depth", depths(i)));
    }
    Tensor* position;
    OP_REQUIRES_OK(context, context->allocate_output(0, {}, &position));
    position->scalar<int64_t>()() =
        cpu::FirstBadId(ToIds(indices, -1), indices.NumElements(),
                        depths.data(), depths.size(), allowed_);
  }

 private:
  std::optional<int64_t> allowed_;
};

REGISTER_KERNEL_BUILDER(Name("TfOnehot>OneHot").Device(tf::DEVICE_CPU),
                        OneHotOp);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>MultiHot").Device(tf::DEVICE_CPU),
                        MultiHotOp);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>OneHotColumns").Device(tf::DEVICE_CPU),
                        ColumnsOp);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>OneHotChars").Device(tf::DEVICE_CPU),
                        CharsOp);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>FirstBadId").Device(tf::DEVICE_CPU),
                        FirstBadIdOp);

#ifdef TF_ONEHOT_WITH_CUDA
// TensorFlow keeps int32 in host memory for Const, Identity, Switch and
// function arguments, but an op with a kernel gets device memory for all that
// it does not list as HostMemory, and the runtime copies between the two. So
// int32 ids and results need only a truthful registration: the same as stock
// OneHot's.
REGISTER_KERNEL_BUILDER(
    Name("TfOnehot>OneHot")
        .Device(tf::DEVICE_GPU)
        .TypeConstraint("T", absl::MakeConstSpan(kFixedSizeTypes))
        .HostMemory("depth"),
    OneHotOp);
REGISTER_KERNEL_BUILDER(
    Name("TfOnehot>MultiHot").Device(tf::DEVICE_GPU).HostMemory("depth"),
    MultiHotOp);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>OneHotColumns").Device(tf::DEVICE_GPU),
                        ColumnsOp);
#endif  // TF_ONEHOT_WITH_CUDA

}  // namespace
}  // namespace tf_onehot
