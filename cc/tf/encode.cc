// The op kernels: validate, allocate, then hand a job to the loops. They share
// a file because each file that includes TensorFlow is slow to compile.
#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

#include "cc/base/buffer_cache.h"
#include "cc/sparse/sparse.h"
#include "cc/tf/arguments.h"
#include "cc/tf/context.h"
#include "cc/tf/state.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::OpKernelConstruction;
using tf::OpKernelContext;
using tf::Tensor;

absl::Status CheckColumns(const Tensor& indices, int64_t columns) {
  if (indices.dims() > 0 && indices.dim_size(indices.dims() - 1) == columns) {
    return absl::OkStatus();
  }
  return Invalid("`indices` must have one column for each of the ", columns,
                 " `depths`, got shape ", indices.shape().DebugString());
}

absl::Status CheckSplits(const Tensor& indices, const Tensor& splits,
                         bool on_gpu) {
  if (indices.dims() != 1 || splits.dims() != 1 || splits.NumElements() == 0) {
    return Invalid(
        "`indices` must be a vector and `row_splits` a non-empty "
        "one, got shapes ",
        indices.shape().DebugString(), " and ", splits.shape().DebugString());
  }
  if (on_gpu) return absl::OkStatus();  // Its kernels are safe with any.
  const int64_t* first = splits.flat<int64_t>().data();
  const int64_t* last = first + splits.NumElements();
  if (*first == 0 && last[-1] == indices.NumElements() &&
      std::is_sorted(first, last)) {
    return absl::OkStatus();
  }
  return Invalid("`row_splits` must rise from 0 to the number of ids, ",
                 indices.NumElements(), ", got ", splits.SummarizeValue(10));
}

class EncoderOp : public tf::OpKernel {
 public:
  explicit EncoderOp(OpKernelConstruction* context)
      : OpKernel(context), on_gpu_(context->device_type() == tf::DEVICE_GPU) {
    OP_REQUIRES_OK(context, context->GetAttr("ignore_index", &ignore_index_));
  }

  void Compute(OpKernelContext* context) final {
    ++kernel_runs;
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
  absl::Status Run(OpKernelContext* context, const Job& job) {
    if (on_gpu_) return ToStatus(cuda::Encode(StreamOf(context), job));
    cpu::Encode(MachineOf(context), job);
    return absl::OkStatus();
  }

  const bool on_gpu_;

 private:
  int64_t ignore_index_;
};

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
    TF_RETURN_IF_ERROR(ResolveAxis(dims->size(), &axis));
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
                                            : Run(context, job);
  }

  // Strings own memory, so they are assigned rather than copied as bytes.
  static absl::Status EncodeStrings(OpKernelContext* context,
                                    const OneHotJob& job) {
    const auto& on = *static_cast<const tf::tstring*>(job.on);
    const auto& off = *static_cast<const tf::tstring*>(job.off);
    const double num_ids = job.prefix * job.suffix;
    // A long string takes its own allocation, which tstring does not check.
    const auto heap = [](const tf::tstring& value) {
      return value.size() > TF_TString_SmallCapacity ? value.size() + 32 : 0;
    };
    if (!CanAllocate(num_ids * heap(on) + num_ids * job.depth * heap(off))) {
      return absl::ResourceExhaustedError(
          "Out of memory for the result's strings");
    }
    const auto encode = [&](int64_t first, int64_t last) {
      WithIds(job.ids, [&](const auto* ids) {
        auto* out = static_cast<tf::tstring*>(job.out) + first * job.suffix;
        for (int64_t plane = first; plane < last; ++plane) {
          const auto* row = ids + plane / job.depth * job.suffix;
          const uint32_t label = plane % job.depth;
          for (int64_t s = 0; s < job.suffix; ++s) {
            *out++ = ToClass(row[s], job.ids.ignored) == label ? on : off;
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
    if (num_weights_ > 0 && Weights(context).shape() != indices.shape()) {
      return Invalid("`weights` must have the shape of `indices`, ",
                     indices.shape().DebugString(), ", got ",
                     Weights(context).shape().DebugString());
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
      return ToStatus(cuda::Encode(StreamOf(context), job, scratch.data()));
    }
    if (cpu::Encode(MachineOf(context), job)) return absl::OkStatus();
    BufferCache::Get().Release();
    if (cpu::Encode(MachineOf(context), job)) return absl::OkStatus();
    return absl::ResourceExhaustedError("Out of memory for counting `indices`");
  }

  bool counts_;
  int num_splits_, num_weights_;
};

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
    return Run(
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

class FirstBadIdOp : public tf::OpKernel {
 public:
  explicit FirstBadIdOp(OpKernelConstruction* context) : OpKernel(context) {
    std::vector<int64_t> allowed;
    OP_REQUIRES_OK(context, context->GetAttr("allowed", &allowed));
    OP_REQUIRES(
        context, allowed.size() <= 1,
        Invalid("`allowed` must list one id or none, got ", allowed.size()));
    if (!allowed.empty()) allowed_ = allowed[0];
  }

  void Compute(OpKernelContext* context) override {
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

int64_t* Int64s(Tensor* tensor) { return tensor->flat<int64_t>().data(); }

class GroupByRowOp : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(OpKernelContext* context) override {
    const Tensor &coordinates = context->input(0), &shape = context->input(1),
                 &indices = context->input(2);
    const int64_t count = indices.NumElements(), rank = shape.NumElements();
    OP_REQUIRES(context,
                indices.dims() == 1 && shape.dims() == 1 &&
                    DimsOf(coordinates) == Dims({count, rank}),
                Invalid("sparse `indices` must have coordinates, values and a "
                        "dense shape of shapes [n,rank], [n] and [rank], got ",
                        coordinates.shape().DebugString(), ", ",
                        indices.shape().DebugString(), " and ",
                        shape.shape().DebugString()));
    const int64_t* const sizes = shape.flat<int64_t>().data();
    tf::TensorShape lead;
    OP_REQUIRES_OK(
        context,
        tf::TensorShape::BuildTensorShape(
            absl::MakeConstSpan(sizes, std::max<int64_t>(rank - 1, 0)), &lead));
    const int64_t rows = lead.num_elements();

    Tensor *splits, *order, *inside, *grouped;
    OP_REQUIRES_OK(context, AllocateOutput(context, false,
                                           {std::min(rows, INT64_MAX - 1) + 1},
                                           &splits, 1));
    OP_REQUIRES_OK(context, AllocateOutput(context, false, {count}, &order, 2));
    OP_REQUIRES_OK(context, AllocateOutput(context, false, {}, &inside, 3));
    const cpu::RowOrder found = cpu::GroupByRow(
        MachineOf(context).threads,
        {coordinates.flat<int64_t>().data(), count, rank, sizes, rows},
        Int64s(splits), Int64s(order));
    inside->scalar<bool>()() = found != cpu::RowOrder::kOutside;
    if (found == cpu::RowOrder::kOutside) {
      std::fill_n(Int64s(splits), rows + 1, 0);
      std::fill_n(Int64s(order), count, 0);
    }
    if (found != cpu::RowOrder::kMixed) return context->set_output(0, indices);

    OP_REQUIRES_OK(context, AllocateOutput(context, false, {count}, &grouped));
    WithWord(tf::DataTypeSize(indices.dtype()), [&](auto word) {
      const auto* from = static_cast<const decltype(word)*>(indices.data());
      std::transform(Int64s(order), Int64s(order) + count,
                     static_cast<decltype(word)*>(grouped->data()),
                     [from](int64_t i) { return from[i]; });
    });
  }
};

class CountBagsOp : public tf::OpKernel {
 public:
  explicit CountBagsOp(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("ignore_index", &ignore_index_));
    OP_REQUIRES_OK(context, context->GetAttr("with_entries", &with_entries_));
    OP_REQUIRES(context, num_inputs() <= 3,
                Invalid("`row_splits` must list one tensor or none, got ",
                        num_inputs() - 2));
  }

  void Compute(OpKernelContext* context) override {
    const Tensor& indices = context->input(0);
    OP_REQUIRES_OK(context, CheckDepth(context->input(1)));
    const int64_t num_ids = indices.NumElements();
    const int64_t bag =
        indices.dims() ? indices.dim_size(indices.dims() - 1) : 1;
    int64_t rows = num_ids / std::max<int64_t>(bag, 1);
    const int64_t* splits = nullptr;
    if (num_inputs() == 3) {
      OP_REQUIRES_OK(context, CheckSplits(indices, context->input(2), false));
      rows = context->input(2).NumElements() - 1;
      splits = context->input(2).flat<int64_t>().data();
    }
    const cpu::Machine machine = MachineOf(context);
    cpu::BagCounts bags(machine, ToIds(indices, ignore_index_), num_ids, rows,
                        context->input(1).scalar<int32_t>()(), splits);
    const int64_t size = bags.Count();
    OP_REQUIRES(
        context, size >= 0,
        absl::ResourceExhaustedError("Out of memory for counting `indices`"));
    Tensor *cells, *counts, *entries;
    OP_REQUIRES_OK(context, AllocateOutput(context, false, {size, 2}, &cells));
    OP_REQUIRES_OK(context, AllocateOutput(context, false, {size}, &counts, 1));
    OP_REQUIRES_OK(context,
                   AllocateOutput(context, false, {with_entries_ ? num_ids : 0},
                                  &entries, 2));
    bags.Write(Int64s(cells), Int64s(counts),
               with_entries_ ? Int64s(entries) : nullptr);
  }

 private:
  int64_t ignore_index_;
  bool with_entries_;
};

REGISTER_KERNEL_BUILDER(Name("TfOnehot>GroupByRow").Device(tf::DEVICE_CPU),
                        GroupByRowOp);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>CountBags").Device(tf::DEVICE_CPU),
                        CountBagsOp);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>OneHot").Device(tf::DEVICE_CPU),
                        OneHotOp);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>MultiHot").Device(tf::DEVICE_CPU),
                        MultiHotOp);
REGISTER_KERNEL_BUILDER(Name("TfOnehot>OneHotColumns").Device(tf::DEVICE_CPU),
                        ColumnsOp);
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
