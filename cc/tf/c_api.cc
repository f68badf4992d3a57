// What the Python package calls through ctypes.
#include "cc/base/buffer_cache.h"
#include "cc/base/target.h"
#include "cc/encode/cuda/launch.h"
#include "cc/tf/state.h"

namespace tf_onehot {

#pragma GCC visibility push(default)
extern "C" {

void TfOnehotSetAccelerate(bool enabled) { accelerate = enabled; }

int64_t TfOnehotKernelRuns(const char* op) { return RunsOf(op); }

void TfOnehotSetCacheLimit(size_t bytes) { BufferCache::Get().SetLimit(bytes); }
void TfOnehotReleaseMemory() { BufferCache::Get().Release(); }
size_t TfOnehotIdleBytes() { return BufferCache::Get().IdleBytes(); }

const char* TfOnehotVectorPath() { return cpu::NameOf(cpu::BestTarget()); }
const char* TfOnehotCudaArchitectures() { return cuda::Architectures(); }
const char* TfOnehotCudaProbe(int ordinal) { return cuda::Probe(ordinal); }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace tf_onehot
