// The product of an encoding and a matrix, and the gradient for that matrix.
//
// Each sum has an order that only the job decides, so results are the same bits
// on any number of threads. Half types are summed in float32.
#ifndef TF_ONEHOT_CC_PRODUCT_PRODUCT_H_
#define TF_ONEHOT_CC_PRODUCT_PRODUCT_H_

#include <cstdint>
#include <functional>

#include "cc/base/machine.h"
#include "cc/product/encoding.h"
#include "cc/product/sum_rows.h"

namespace tf_onehot::cpu {

// product = encoding * matrix. The encoding has at most `kMostRows` rows. `out`
// is not empty, and holds unknown bytes.
struct ProductJob {
  static constexpr int64_t kMostRows = UINT32_MAX;

  const Encoding& encoding;
  int64_t matrix_rows;  // The encoding's width, or the number of listed rows.
  int64_t units;        // The width of the matrix and the product.
  Type type;
  const void* in;
  void* out;
};

// Each throws `std::bad_alloc` if it has no memory to list entries in.

// `in` is the matrix, and `out` the product.
void Multiply(const Machine& machine, const ProductJob& job);

// `in` is the product's gradient, and `out` the matrix's.
void Differentiate(const Machine& machine, const ProductJob& job);

struct ListedRows {
  int64_t* rows;
  void* sums;
};

// The same gradient as a list of rows, in ascending order, and their sums. All
// others are zero. The time does not grow with the matrix's rows.
//
// `allocate` is given their number, and gives null sums to stop. The job's
// `out` is not used.
void DifferentiateRows(const Machine& machine, const ProductJob& job,
                       const std::function<ListedRows(int64_t)>& allocate);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_PRODUCT_PRODUCT_H_
