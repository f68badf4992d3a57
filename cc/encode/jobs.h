// One call of each encoder, as the loops receive it. Pointers are in the memory
// of the device that runs the job. `out` is not empty, is aligned to its
// element size, aliases nothing and holds unknown bytes.
#ifndef TF_ONEHOT_CC_ENCODE_JOBS_H_
#define TF_ONEHOT_CC_ENCODE_JOBS_H_

#include <cstdint>

#include "cc/base/ids.h"
#include "cc/base/types.h"

namespace tf_onehot {

// out[p, j, s] = ids[p, s] == j ? *on : *off.
struct OneHotJob {
  Ids ids;
  int64_t prefix, depth, suffix;
  int size;  // Of an output element, in bytes.
  const void* on;
  const void* off;
  void* out;
};

// out[r, starts[c] + j] = ids[r, c] == j, for j < starts[c + 1] - starts[c].
struct ColumnsJob {
  Ids ids;
  int64_t rows, columns;
  const int64_t* starts;  // `columns + 1` of them, from 0 to `width`.
  int64_t width;
  Type type;
  void* out;
};

// out[r, j] = whether, how often, or with what total weight j is in bag r.
struct MultiHotJob {
  Ids ids;
  int64_t num_ids, rows, depth;
  const int64_t* splits;  // `rows + 1` bag bounds, or null for equal bags.
  bool counts;
  const void* weights;  // One for each id, or null. Needs `counts`.
  Type weight_type;
  Type type;
  void* out;
};

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_ENCODE_JOBS_H_
