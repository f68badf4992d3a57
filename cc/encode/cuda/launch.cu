#include <thread>

#include "cc/encode/cuda/launch.h"
#include "cc/encode/cuda/plan.h"
#include "cc/encode/cuda/stream_queue.cuh"

#define TF_ONEHOT_QUOTE(...) #__VA_ARGS__
#define TF_ONEHOT_EXPAND_AND_QUOTE(...) TF_ONEHOT_QUOTE(__VA_ARGS__)

namespace tf_onehot::cuda {
namespace {

template <typename... Args>
Error EnqueueOn(void* stream, const Args&... args) {
  StreamQueue queue(stream);
  Enqueue(queue, args...);
  return queue.error();
}

}  // namespace

Error Encode(void* stream, const OneHotJob& job) {
  return EnqueueOn(stream, job);
}

Error Encode(void* stream, const ColumnsJob& job) {
  return EnqueueOn(stream, job);
}

Error Encode(void* stream, const MultiHotJob& job, void* scratch, Order order) {
  return EnqueueOn(stream, job, scratch, order);
}

Error Upload(void* stream, const void* host, int64_t bytes, void* device) {
  return ToError(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice,
                                 static_cast<cudaStream_t>(stream)));
}

int64_t ScratchBytes(const MultiHotJob& job) { return TableBytes(job); }

Error Probe(int ordinal) {
  cudaError_t code;
  // The current device belongs to a thread; the caller's must not change.
  std::thread([&] {
    cudaFuncAttributes attributes;
    code = cudaSetDevice(ordinal);
    if (code == cudaSuccess) {
      code = cudaFuncGetAttributes(&attributes, Kernel<Accumulate>);
    }
  }).join();
  return ToError(code);
}

const char* Architectures() {
  return TF_ONEHOT_EXPAND_AND_QUOTE(__CUDA_ARCH_LIST__);
}

}  // namespace tf_onehot::cuda
