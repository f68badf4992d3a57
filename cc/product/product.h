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

// Where one matrix product of a batch begins, as a row of each of the three.
struct Batch {
  int64_t encoding, matrix, product;
};

// product = encoding * matrix, for each batch. Neither the matrix nor the
// product has over `kMostRows` rows. `out` is not empty, and holds unknown
// bytes.
struct ProductJob {
  static constexpr int64_t kMostRows = UINT32_MAX;

  const Encoding& encoding;
  int64_t batches, batch_rows;
  std::function<Batch(int64_t)> batch;
  int64_t matrix_rows;  // In all batches together.
  int64_t units;        // The width of the matrix and the product.
  Type type;
  const void* in;
  void* out;
};

// Each throws `std::bad_alloc` if it has no memory to list entries in.

// `in` is the matrix, and `out` the product.
void Multiply(const Machine& machine, const ProductJob& job);

// `in` is the product's gradient, and `out` the matrix's. Batches that share a
// matrix are summed.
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
