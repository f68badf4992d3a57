// The ops behind sparse ids and sparse results. They are not in `raw_ops`, but
// saved markers name them, so an attr may be added but never changed.
#include "cc/sparse/sparse.h"

#include <algorithm>

#include "cc/base/memory_limit.h"
#include "cc/tf/arguments.h"
#include "cc/tf/context.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::OpKernelConstruction;
using tf::OpKernelContext;
using tf::Tensor;
using tf::shape_inference::InferenceContext;

int64_t* Int64s(Tensor* tensor) { return tensor->flat<int64_t>().data(); }

// The values of a sparse tensor, as bags. `order` is the stable order that
// brings each row together, `grouped` the ids in that order, and `row_splits`
// the rows' bounds. Unless `inside`, those three mean nothing.
//
// With `compact`, if there are more rows than values, there is a bag for each
// value instead: the rows that have values, and then empty ones.
//
// The bounds can take gigabytes. So the op first refuses rows for which no
// result of `row_bytes` each could follow.
REGISTER_OP("TfOnehot>GroupByRow")
    .Input("coordinates: int64")
    .Input("dense_shape: int64")
    .Input("indices: TI")
    .Output("grouped: TI")
    .Output("row_splits: int64")
    .Output("order: int64")
    .Output("inside: bool")
    .Attr("compact: bool = false")
    .Attr("row_bytes: int = 0")
    .Attr("TI: {" TF_ONEHOT_REALS "}")
    .SetShapeFn([](InferenceContext* c) {
      for (int i = 0; i < 3; ++i) c->set_output(i, c->Vector(c->UnknownDim()));
      c->set_output(3, c->Scalar());
      return absl::OkStatus();
    });

class GroupByRowOp : public Kernel {
 public:
  explicit GroupByRowOp(OpKernelConstruction* context) : Kernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("compact", &compact_));
    OP_REQUIRES_OK(context, context->GetAttr("row_bytes", &row_bytes_));
  }

  void Run(OpKernelContext* context) override {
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
    OP_REQUIRES(
        context, FitsInMemory(static_cast<double>(rows) * row_bytes_),
        absl::ResourceExhaustedError(absl::StrCat(
            "Out of memory for a result of ", rows, " rows of ", row_bytes_,
            " bytes: use smaller batches, or `sparse=True`")));
    const int64_t bags = compact_ ? std::min(rows, count) : rows;

    Tensor *splits, *order, *inside, *grouped;
    OP_REQUIRES_OK(context, AllocateOutput(context, false,
                                           {std::min(bags, INT64_MAX - 1) + 1},
                                           &splits, 1));
    OP_REQUIRES_OK(context, AllocateOutput(context, false, {count}, &order, 2));
    OP_REQUIRES_OK(context, AllocateOutput(context, false, {}, &inside, 3));
    const auto group = bags < rows ? cpu::GroupByFilledRow : cpu::GroupByRow;
    const cpu::RowOrder found =
        group(MachineOf(context).threads,
              {coordinates.flat<int64_t>().data(), count, rank, sizes, rows},
              Int64s(splits), Int64s(order));
    inside->scalar<bool>()() = found != cpu::RowOrder::kOutside;
    if (found == cpu::RowOrder::kOutside) {
      std::fill_n(Int64s(splits), bags + 1, 0);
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

 private:
  bool compact_;
  int64_t row_bytes_;
};

// The entries of a sparse `MultiHot`, in order: each one's row and class, and
// its count. `entries` is empty, or has each id's entry or -1.
REGISTER_OP("TfOnehot>CountBags")
    .Input("indices: TI")
    .Input("depth: int32")
    .Input("row_splits: num_splits * int64")
    .Output("cells: int64")
    .Output("counts: int64")
    .Output("entries: int64")
    .Attr("ignore_index: int = -1")
    .Attr("with_entries: bool = false")
    .Attr("TI: {" TF_ONEHOT_REALS "}")
    .Attr("num_splits: int >= 0")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->Matrix(c->UnknownDim(), 2));
      for (int i = 1; i < 3; ++i) c->set_output(i, c->Vector(c->UnknownDim()));
      return absl::OkStatus();
    });

class CountBagsOp : public Kernel {
 public:
  explicit CountBagsOp(OpKernelConstruction* context) : Kernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("ignore_index", &ignore_index_));
    OP_REQUIRES_OK(context, context->GetAttr("with_entries", &with_entries_));
    OP_REQUIRES(context, num_inputs() <= 3,
                Invalid("`row_splits` must list one tensor or none, got ",
                        num_inputs() - 2));
  }

  void Run(OpKernelContext* context) override {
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
        absl::ResourceExhaustedError(
            "Out of memory for counting `indices`: use smaller batches"));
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

}  // namespace
}  // namespace tf_onehot
