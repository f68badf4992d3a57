// What a CPU loop runs on.
#ifndef TF_ONEHOT_CC_BASE_MACHINE_H_
#define TF_ONEHOT_CC_BASE_MACHINE_H_

#include "cc/base/parallel.h"
#include "cc/base/target.h"

namespace tf_onehot::cpu {

struct Machine {
  Threads threads;
  Target target = BestTarget();
};

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_BASE_MACHINE_H_
