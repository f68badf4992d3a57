// The encoders on an NVIDIA GPU. Needs no CUDA or TensorFlow header.
#ifndef TF_ONEHOT_CC_ENCODE_CUDA_LAUNCH_H_
#define TF_ONEHOT_CC_ENCODE_CUDA_LAUNCH_H_

#include <cstdint>

#include "cc/encode/jobs.h"

namespace tf_onehot::cuda {

// Null on success, else CUDA's description of what failed.
using Error = const char*;

// In what order a bag's weights are summed. Only a fixed one gives the same
// bits on every run, but it leaves each bag to one thread.
enum class Order { kAny, kFixed };

// These enqueue work on `stream`, a cudaStream_t, and do not wait for it.
Error Encode(void* stream, const OneHotJob& job);
Error Encode(void* stream, const ColumnsJob& job);
// `scratch` is `ScratchBytes(job)` bytes on the device, 16-byte aligned.
Error Encode(void* stream, const MultiHotJob& job, void* scratch, Order order);
Error Upload(void* stream, const void* host, int64_t bytes, void* device);

int64_t ScratchBytes(const MultiHotJob& job);

// Whether the driver can run this build's code on the device of that ordinal.
Error Probe(int ordinal);

// What the kernels were compiled for, such as "750,800".
const char* Architectures();

}  // namespace tf_onehot::cuda

#endif  // TF_ONEHOT_CC_ENCODE_CUDA_LAUNCH_H_
