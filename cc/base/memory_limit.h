// How much memory this process could ever have. The kernel may promise more,
// and then kill the process that writes it.
#ifndef TF_ONEHOT_CC_BASE_MEMORY_LIMIT_H_
#define TF_ONEHOT_CC_BASE_MEMORY_LIMIT_H_

#include <string>

namespace tf_onehot {

// The machine's `ram` and `swap` together, cut to the limits of this process's
// control groups, of version 1 or 2. `root` is put before each file's path.
double MemoryLimit(double ram, double swap, const std::string& root = "");

// Whether `bytes` are within that limit.
bool FitsInMemory(double bytes);

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_BASE_MEMORY_LIMIT_H_
