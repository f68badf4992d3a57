// The inner loops of both products: weighted sums of a matrix's rows.
#ifndef TF_ONEHOT_CC_PRODUCT_SUM_ROWS_H_
#define TF_ONEHOT_CC_PRODUCT_SUM_ROWS_H_

#include <cstdint>

#include "cc/base/target.h"
#include "cc/product/encoding.h"

namespace tf_onehot::cpu {

// Both matrices are row-major, `units` wide and of a float type: double if
// `Sum` is, and otherwise any narrower one.
template <typename Sum>
struct SumJob {
  Rows<Sum> rows;
  int64_t units;
  const void* in;
  Type in_type;
  void* out;
  Type out_type;
};

// out[r] = the sum, over row r's entries in order, of value * in[index].
template <typename Sum>
void SumRows(Target target, const SumJob<Sum>& job);

// For each entry of each row r in order, out[index] += value * in[r]. The type
// of `out` is `Sum`.
template <typename Sum>
void SpreadRows(Target target, const SumJob<Sum>& job);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_PRODUCT_SUM_ROWS_H_
