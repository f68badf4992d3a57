// Argument rules that several ops share.
#ifndef TF_ONEHOT_CC_TF_ARGUMENTS_H_
#define TF_ONEHOT_CC_TF_ARGUMENTS_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tensorflow/core/framework/tensor.h"

namespace tf_onehot {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The index of element number `flat`, as in "[1 0]".
inline std::string Position(const tensorflow::TensorShape& shape,
                            int64_t flat) {
  std::vector<int64_t> index(shape.dims());
  for (int i = shape.dims() - 1; i >= 0; flat /= shape.dim_size(i--)) {
    index[i] = flat % shape.dim_size(i);
  }
  return absl::StrCat("[", absl::StrJoin(index, " "), "]");
}

inline absl::Status CheckDepth(const char* name, int64_t depth) {
  if (depth >= 0 && depth <= INT32_MAX) return absl::OkStatus();
  return Invalid("`", name, "` must be in [0, 2147483647], got ", depth);
}

inline absl::Status CheckScalar(const char* name,
                                const tensorflow::Tensor& tensor) {
  if (tensor.dims() == 0) return absl::OkStatus();
  return Invalid("`", name, "` must be a scalar, got shape ",
                 tensor.shape().DebugString());
}

inline absl::Status CheckDepth(const tensorflow::Tensor& depth) {
  if (depth.dims() != 0) return CheckScalar("depth", depth);
  return CheckDepth("depth", depth.scalar<int32_t>()());
}

inline absl::Status CheckColumns(const tensorflow::Tensor& indices,
                                 int64_t columns) {
  if (indices.dims() > 0 && indices.dim_size(indices.dims() - 1) == columns) {
    return absl::OkStatus();
  }
  return Invalid("`indices` must have one column for each of the ", columns,
                 " `depths`, got shape ", indices.shape().DebugString());
}

inline absl::Status CheckWeights(const tensorflow::Tensor& indices,
                                 const tensorflow::Tensor& weights) {
  if (weights.shape() == indices.shape()) return absl::OkStatus();
  return Invalid("`weights` must have the shape of `indices`, ",
                 indices.shape().DebugString(), ", got ",
                 weights.shape().DebugString());
}

inline absl::Status CheckSplits(const tensorflow::Tensor& indices,
                                const tensorflow::Tensor& splits, bool on_gpu) {
  if (indices.dims() != 1 || splits.dims() != 1 || splits.NumElements() == 0) {
    return Invalid(
        "`indices` must be a vector and `row_splits` a non-empty "
        "one, got shapes ",
        indices.shape().DebugString(), " and ", splits.shape().DebugString());
  }
  if (on_gpu) return absl::OkStatus();  // Its kernels are safe with any.
  const int64_t* first = splits.flat<int64_t>().data();
  const int64_t* last = first + splits.NumElements();
  const int64_t* fault =
      *first == 0 ? std::is_sorted_until(first, last) : first;
  if (fault == last && *--fault == indices.NumElements())
    return absl::OkStatus();
  return Invalid("`row_splits` must rise from 0 to the number of ids, ",
                 indices.NumElements(), ", got ", *fault, " at position ",
                 fault - first);
}

inline absl::Status ResultShape(absl::Span<const int64_t> dims,
                                tensorflow::TensorShape* shape) {
  if (tensorflow::TensorShape::BuildTensorShape(dims, shape).ok()) {
    return absl::OkStatus();
  }
  return Invalid("a result of shape [", absl::StrJoin(dims, ","),
                 "] has too many dimensions or elements for a tensor");
}

// Makes `axis` non-negative, for a result of rank `rank`.
inline absl::Status ResolveAxis(int rank, int64_t* axis) {
  if (*axis < -rank || *axis >= rank) {
    return Invalid("`axis` must be in [", -rank, ", ", rank - 1,
                   "] for a result of rank ", rank, ", got ", *axis);
  }
  if (*axis < 0) *axis += rank;
  return absl::OkStatus();
}

// Where each column's block begins, and then the total width.
inline absl::Status ColumnStarts(const std::vector<int64_t>& depths,
                                 std::vector<int64_t>* starts) {
  starts->assign(1, 0);
  for (const int64_t depth : depths) {
    if (absl::Status status = CheckDepth("depths", depth); !status.ok()) {
      return status;
    }
    starts->push_back(starts->back() + depth);
  }
  return absl::OkStatus();
}

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_TF_ARGUMENTS_H_
