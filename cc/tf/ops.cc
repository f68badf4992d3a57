// The op definitions and their shape functions. Saved markers name these ops
// and attrs, so an attr may be added, with a default, but never changed.
#include <vector>

#include "cc/tf/arguments.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tf_onehot {
namespace {

using tensorflow::shape_inference::DimensionHandle;
using tensorflow::shape_inference::InferenceContext;
using tensorflow::shape_inference::ShapeHandle;

#define TF_ONEHOT_FLOATS "half, bfloat16, float, double"
#define TF_ONEHOT_REALS                                      \
  "bool, int8, uint8, int16, uint16, int32, uint32, int64, " \
  "uint64, " TF_ONEHOT_FLOATS
#define TF_ONEHOT_NUMBERS TF_ONEHOT_REALS ", complex64, complex128"

absl::Status SetOutput(InferenceContext* c,
                       const std::vector<DimensionHandle>& dims) {
  // Grappler aborts on a shape that no tensor can have.
  std::vector<int64_t> sizes;
  for (const DimensionHandle dim : dims) {
    sizes.push_back(c->ValueKnown(dim) ? c->Value(dim) : 1);
  }
  tensorflow::TensorShape smallest;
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
    return tensorflow::shape_inference::UnknownShape(c);
  }
  return ReplaceDimensions(c, std::max(c->Rank(c->input(0)) - 1, 0), 1, depth);
}

absl::Status GetDepth(InferenceContext* c, DimensionHandle* depth) {
  if (const tensorflow::Tensor* known = c->input_tensor(1)) {
    TF_RETURN_IF_ERROR(CheckDepth(*known));
  }
  return c->MakeDimForScalarInput(1, depth);
}

absl::Status OneHotShape(InferenceContext* c) {
  DimensionHandle depth;
  TF_RETURN_IF_ERROR(GetDepth(c, &depth));
  if (!c->RankKnown(c->input(0))) {
    return tensorflow::shape_inference::UnknownShape(c);
  }
  int64_t axis;
  TF_RETURN_IF_ERROR(c->GetAttr("axis", &axis));
  TF_RETURN_IF_ERROR(ResolveAxis(c->Rank(c->input(0)), &axis));
  return ReplaceDimensions(c, axis, 0, depth);
}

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

absl::Status ColumnsShape(InferenceContext* c) {
  std::vector<int64_t> depths, starts;
  TF_RETURN_IF_ERROR(c->GetAttr("depths", &depths));
  TF_RETURN_IF_ERROR(ColumnStarts(depths, &starts));
  return ReplaceLastDimension(c, c->MakeDim(starts.back()));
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
    .SetShapeFn(OneHotShape);

// `row_splits` and `weights` are lists of one tensor, or none.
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
    .SetShapeFn(MultiHotShape);

REGISTER_OP("TfOnehot>OneHotColumns")
    .Input("indices: TI")
    .Output("output: T")
    .Attr("depths: list(int) >= 0")
    .Attr("ignore_index: int = -1")
    .Attr("T: {" TF_ONEHOT_NUMBERS "} = DT_FLOAT")
    .Attr("TI: {" TF_ONEHOT_REALS "}")
    .SetShapeFn(ColumnsShape);

// The flat position of the first id that is out of range and not in `allowed`
// (a list of one id, or none), else the number of ids. `depths` is a scalar, or
// has one depth for each column.
REGISTER_OP("TfOnehot>FirstBadId")
    .Input("indices: TI")
    .Input("depths: int32")
    .Output("position: int64")
    .Attr("allowed: list(int) = []")
    .Attr("TI: {" TF_ONEHOT_REALS "}")
    .SetShapeFn(tensorflow::shape_inference::ScalarShape);

// The values of a sparse tensor, as bags. `order` is the stable order that
// brings each row together, `grouped` the ids in that order, and `row_splits`
// the rows' bounds. Unless `inside`, those three mean nothing.
REGISTER_OP("TfOnehot>GroupByRow")
    .Input("coordinates: int64")
    .Input("dense_shape: int64")
    .Input("indices: TI")
    .Output("grouped: TI")
    .Output("row_splits: int64")
    .Output("order: int64")
    .Output("inside: bool")
    .Attr("TI: {" TF_ONEHOT_REALS "}")
    .SetShapeFn([](InferenceContext* c) {
      for (int i = 0; i < 3; ++i) c->set_output(i, c->Vector(c->UnknownDim()));
      c->set_output(3, c->Scalar());
      return absl::OkStatus();
    });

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

}  // namespace
}  // namespace tf_onehot
