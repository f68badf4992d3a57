// Takes the place of launch.cu on the mock: checks that each pointer is in the
// output's device's memory, and runs the CUDA kernels' own code on the host.
#include "cc/encode/cuda/launch.h"

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "cc/encode/cuda/plan.h"
#include "tests/mock_gpu/memory.h"
#include "tests/native/host_queue.h"

namespace tf_onehot::cuda {
namespace {

constexpr Error kAstray = "a pointer is not in this device's memory";

std::atomic<int64_t> launches[mock::kDevices];

// Makes the pointers usable, unless one of them is astray. Null ones are
// unused.
template <typename... T>
bool Admit(void*& out, T*&... others) {
  const int device = mock::DeviceOf(out);
  if (device == mock::kHost ||
      ((others && mock::DeviceOf(others) != device) || ...)) {
    return false;
  }
  out = mock::OnHost(out);
  ((others = mock::OnHost(others)), ...);
  ++launches[device];
  return true;
}

template <typename... Args>
Error Run(const Args&... args) {
  test::HostQueue queue;
  Enqueue(queue, args...);
  return nullptr;
}

}  // namespace

Error Encode(void*, const OneHotJob& given) {
  OneHotJob job = given;
  return Admit(job.out, job.ids.data, job.on, job.off) ? Run(job) : kAstray;
}

Error Encode(void*, const ColumnsJob& given) {
  ColumnsJob job = given;
  return Admit(job.out, job.ids.data, job.starts) ? Run(job) : kAstray;
}

Error Encode(void*, const MultiHotJob& given, void* scratch, Order order) {
  MultiHotJob job = given;
  return Admit(job.out, job.ids.data, job.splits, job.weights, scratch)
             ? Run(job, scratch, order)
             : kAstray;
}

Error Upload(void*, const void* host, int64_t bytes, void* device) {
  if (mock::DeviceOf(device) == mock::kHost) return kAstray;
  memcpy(mock::OnHost(device), host, bytes);
  return nullptr;
}

int64_t ScratchBytes(const MultiHotJob& job) { return TableBytes(job); }

Error Probe(int ordinal) {
  const char* const broken = getenv("MOCK_BROKEN_GPU");
  return broken && atoi(broken) == ordinal ? "the mock's driver is too old"
                                           : nullptr;
}

const char* Architectures() { return "mock"; }

extern "C" {

int64_t TfOnehotMockLaunches(int ordinal) { return launches[ordinal]; }

// The linker sends the kernels' calls of KernelDefBuilder::HostMemory here, so
// that a test can see the mock catch a wrong registration.
void* __real__ZN10tensorflow16KernelDefBuilder10HostMemoryEPKc(void*,
                                                               const char*);
void* __wrap__ZN10tensorflow16KernelDefBuilder10HostMemoryEPKc(
    void* builder, const char* input) {
  const auto add = __real__ZN10tensorflow16KernelDefBuilder10HostMemoryEPKc;
  const char* const dropped = getenv("MOCK_DROP_HOST_MEMORY");
  if (!dropped || strcmp(dropped, input) != 0) add(builder, input);
  if (const char* added = getenv("MOCK_ADD_HOST_MEMORY")) add(builder, added);
  return builder;
}

}  // extern "C"
}  // namespace tf_onehot::cuda
