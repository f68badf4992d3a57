// Takes the place of launch.cu in a build without CUDA.
#include "cc/encode/cuda/launch.h"

namespace tf_onehot::cuda {

constexpr Error kAbsent = "tf_onehot was built without CUDA";

Error Encode(void*, const OneHotJob&) { return kAbsent; }
Error Encode(void*, const ColumnsJob&) { return kAbsent; }
Error Encode(void*, const MultiHotJob&, void*, Order) { return kAbsent; }
Error Upload(void*, const void*, int64_t, void*) { return kAbsent; }
int64_t ScratchBytes(const MultiHotJob&) { return 0; }
Error Probe(int) { return kAbsent; }
const char* Architectures() { return ""; }

}  // namespace tf_onehot::cuda
