// The CUDA kernels on a real GPU, against the host reference.
// Usage: gpu_check STRIDE, or gpu_check huge.
#include "cc/encode/cuda/plan.h"
#include "cc/encode/cuda/stream_queue.cuh"
#include "tests/native/cases.h"

namespace tf_onehot::test {
namespace {

void Ok(cuda::Error error) { REQUIRE(error == nullptr, error); }
void Ok(cudaError_t code) { Ok(cuda::ToError(code)); }

class GpuRunner : public Runner {
 public:
  GpuRunner(cuda::Method method, cuda::Order order)
      : method_(method), order_(order) {
    Ok(cudaStreamCreate(&stream_));  // Blocking: ordered with the copies below.
  }

  char* Allocate(size_t bytes) override {
    char* data;
    Ok(cudaMalloc(&data, bytes));
    return data;
  }
  void Free(char* data) override { Ok(cudaFree(data)); }
  void Copy(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) Ok(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  }

  void Run(const OneHotJob& job) override { RunWithMethod(job); }
  void Run(const ColumnsJob& job) override { RunWithMethod(job); }
  void Run(const MultiHotJob& job) override {
    const int64_t bytes = cuda::ScratchBytes(job);
    char* const scratch = Allocate(bytes);
    if (bytes > 0) Ok(cudaMemset(scratch, 0x5a, bytes));
    Ok(cuda::Encode(stream_, job, scratch, order_));
    Ok(cudaStreamSynchronize(stream_));
    Free(scratch);
  }

 private:
  template <typename Job>
  void RunWithMethod(const Job& job) {
    if (method_ == cuda::Method::kByShape) {
      Ok(cuda::Encode(stream_, job));
    } else {
      cuda::StreamQueue queue(stream_);
      cuda::Enqueue(queue, job, method_);
      Ok(queue.error());
    }
    Ok(cudaStreamSynchronize(stream_));
  }

  cudaStream_t stream_;
  const cuda::Method method_;
  const cuda::Order order_;
};

}  // namespace
}  // namespace tf_onehot::test

int main(int argc, char** argv) {
  using namespace tf_onehot;
  if (const cuda::Error error = cuda::Probe(0)) {
    fprintf(stderr, "gpu-check found no usable GPU: %s\n", error);
    return 1;
  }
  const std::string argument = argc > 1 ? argv[1] : "1";
  test::GpuRunner by_shape(cuda::Method::kByShape, cuda::Order::kAny);
  test::GpuRunner single(cuda::Method::kSinglePass, cuda::Order::kFixed),
      scatter(cuda::Method::kScatter, cuda::Order::kAny);
  if (argument == "huge") {
    test::CheckHugeCases(by_shape, "GPU");
    return 0;
  }
  test::CheckCases(single, "GPU, single pass", std::stoi(argument));
  test::CheckCases(scatter, "GPU, scatter", std::stoi(argument));
  test::CheckCases(by_shape, "GPU, by shape", std::stoi(argument));
}
