// The `Queue` of plan.h on a CUDA stream.
#ifndef TF_ONEHOT_CC_ENCODE_CUDA_STREAM_QUEUE_CUH_
#define TF_ONEHOT_CC_ENCODE_CUDA_STREAM_QUEUE_CUH_

#include <cuda_runtime.h>

#include "cc/encode/cuda/grid.h"
#include "cc/encode/cuda/launch.h"

namespace tf_onehot::cuda {

template <typename Body>
__global__ void __launch_bounds__(kBlockThreads) Kernel(Grid grid, Body body) {
  grid.RunThread(blockIdx.x, threadIdx.x, body);
}

inline Error ToError(cudaError_t code) {
  return code == cudaSuccess ? nullptr : cudaGetErrorString(code);
}

// Keeps the first error, and enqueues nothing after it.
class StreamQueue {
 public:
  explicit StreamQueue(void* stream)
      : stream_(static_cast<cudaStream_t>(stream)) {}

  template <typename Body>
  void Run(Grid grid, Body body) {
    if (code_ != cudaSuccess) return;
    void* arguments[] = {&grid, &body};
    code_ = cudaLaunchKernel(Kernel<Body>, dim3(grid.blocks),
                             dim3(kBlockThreads), arguments, 0, stream_);
  }

  void Zero(void* data, int64_t bytes) {
    if (code_ == cudaSuccess) code_ = cudaMemsetAsync(data, 0, bytes, stream_);
  }

  Error error() const { return ToError(code_); }

 private:
  cudaStream_t stream_;
  cudaError_t code_ = cudaSuccess;
};

}  // namespace tf_onehot::cuda

#endif  // TF_ONEHOT_CC_ENCODE_CUDA_STREAM_QUEUE_CUH_
