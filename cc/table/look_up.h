// The search that gives a table's scattered numbers their ids.
#ifndef TF_ONEHOT_CC_TABLE_LOOK_UP_H_
#define TF_ONEHOT_CC_TABLE_LOOK_UP_H_

#include "cc/base/parallel.h"

namespace tf_onehot::cpu {

struct LookUpJob {
  const int64_t* keys;
  int64_t count;
  const int64_t *known, *ids;  // The first rises.
  int64_t size;                // Of each of those; 1 or more.
  int64_t* out;                // Each key's id, or -1.
};

void LookUp(const Threads& threads, const LookUpJob& job);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_TABLE_LOOK_UP_H_
