// Sums a gradient's rows, once its entries are in order.
#ifndef TF_ONEHOT_CC_PRODUCT_SORTED_H_
#define TF_ONEHOT_CC_PRODUCT_SORTED_H_

#include <memory>
#include <vector>

#include "cc/product/product.h"

namespace tf_onehot::cpu {

// The entries of each row of the gradient, in the order of the encoding's rows.
template <typename Sum>
struct Sorted {
  std::unique_ptr<Entry<Sum>[]> entries;
  std::vector<int64_t> bounds;
};

// Cuts the sums into tasks of like size, however skewed the ids: short rows go
// together, and a long row is cut into partial sums, which are added last.
template <typename Sum>
void SumSorted(const Machine& machine, const ProductJob& job,
               const Sorted<Sum>& sorted);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_PRODUCT_SORTED_H_
