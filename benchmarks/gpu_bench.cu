// Times the CUDA kernels with events, beside a memset and a baseline.
// It guards the choice of kernel in plan.h.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <vector>

#include "cc/encode/cuda/plan.h"
#include "cc/encode/cuda/stream_queue.cuh"

namespace tf_onehot {
namespace {

constexpr double kLargeBytes = 256e6, kMemsetShare = 0.9;

void Ok(cudaError_t code) {
  if (code == cudaSuccess) return;
  fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(code));
  exit(1);
}

template <typename T>
struct DeviceArray {
  explicit DeviceArray(int64_t count) {
    Ok(cudaMalloc(&data, count * sizeof(T)));
  }
  explicit DeviceArray(const std::vector<T>& values)
      : DeviceArray(values.size()) {
    Ok(cudaMemcpy(data, values.data(), values.size() * sizeof(T),
                  cudaMemcpyDefault));
  }
  DeviceArray(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data); }
  T* data;
};

// The baseline follows TensorFlow's GPU kernel: for each element, divide its
// offset into coordinates, load an id, compare once and store once.
template <typename T>
__global__ void Baseline(const int32_t* ids, int64_t depth, int64_t suffix,
                         int64_t count, T* out) {
  for (int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x; i < count;
       i += int64_t{gridDim.x} * blockDim.x) {
    const int64_t plane = i / suffix, p = plane / depth;
    out[i] = ids[p * suffix + i - plane * suffix] == plane - p * depth;
  }
}

template <typename T>
__global__ void Differ(const T* a, const T* b, int64_t count, int* differs) {
  const int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (i < count && a[i] != b[i]) *differs = 1;
}

// Median GB/s of each call, timed in turns.
std::vector<double> Race(double bytes,
                         const std::vector<std::function<void()>>& calls) {
  constexpr int kRounds = 7, kBurst = 10;
  cudaEvent_t start, stop;
  Ok(cudaEventCreate(&start));
  Ok(cudaEventCreate(&stop));
  std::vector<std::vector<float>> times(calls.size(),
                                        std::vector<float>(kRounds));
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < calls.size(); ++i) {
      calls[i]();
      Ok(cudaEventRecord(start));
      for (int k = 0; k < kBurst; ++k) calls[i]();
      Ok(cudaEventRecord(stop));
      Ok(cudaEventSynchronize(stop));
      Ok(cudaEventElapsedTime(&times[i][round], start, stop));
    }
  }
  Ok(cudaGetLastError());
  std::vector<double> rates;
  for (auto& each : times) {
    std::sort(each.begin(), each.end());
    rates.push_back(bytes * kBurst / each[kRounds / 2] / 1e6);
  }
  return rates;
}

template <typename... Args>
std::function<void()> Launcher(Args... args) {
  return [=] {
    cuda::StreamQueue queue(nullptr);
    cuda::Enqueue(queue, args...);
    if (queue.error()) Ok(cudaErrorLaunchFailure);
  };
}

std::function<void()> Memset(void* out, int64_t bytes) {
  return [=] { Ok(cudaMemsetAsync(out, 0, bytes)); };
}

// Id i is below `depths[i % depths.size()]`.
std::vector<int32_t> RandomIds(int64_t count,
                               const std::vector<int64_t>& depths) {
  std::mt19937 random(0);
  std::vector<int32_t> ids(count);
  for (int64_t i = 0; i < count; ++i)
    ids[i] = random() % depths[i % depths.size()];
  return ids;
}

// `rates` are ours, the memset's, then any of baseline, single pass and
// scatter.
void Print(const char* name, double bytes, const std::vector<double>& rates) {
  printf("%-26s %8.1f", name, bytes / 1e6);
  for (const double rate : rates) printf(" %9.1f", rate);
  if (bytes >= kLargeBytes && rates[0] < kMemsetShare * rates[1]) {
    printf("  MISSED 90%% of memset");
  }
  if (rates.size() > 2 && rates[0] < rates[2]) printf("  MISSED the baseline");
  printf("\n");
}

template <typename T>
void TimeOneHot(const char* name, int64_t prefix, int64_t depth,
                int64_t suffix) {
  const int64_t count = prefix * depth * suffix, bytes = count * sizeof(T);
  const DeviceArray<int32_t> ids(RandomIds(prefix * suffix, {depth}));
  const DeviceArray<T> values(std::vector<T>{1, 0}), out(count), wanted(count);
  const OneHotJob job = {{ids.data, Type::kInt32, -1},
                         prefix,
                         depth,
                         suffix,
                         sizeof(T),
                         values.data,
                         values.data + 1,
                         out.data};
  const int blocks = std::min<int64_t>(CeilDiv(count, 256), 1 << 14);
  const auto baseline = [&] {
    Baseline<<<blocks, 256>>>(ids.data, depth, suffix, count, wanted.data);
  };

  baseline();
  Launcher(job)();
  const DeviceArray<int> differs(std::vector<int>{0});
  Differ<<<CeilDiv(count, 256), 256>>>(out.data, wanted.data, count,
                                       differs.data);
  int wrong;
  Ok(cudaMemcpy(&wrong, differs.data, sizeof(wrong), cudaMemcpyDefault));
  if (wrong) {
    fprintf(stderr, "%s: differs from the baseline\n", name);
    exit(1);
  }

  const auto rates =
      Race(bytes, {Launcher(job), Memset(out.data, bytes), baseline,
                   Launcher(job, cuda::Method::kSinglePass),
                   Launcher(job, cuda::Method::kScatter)});
  Print(name, bytes, rates);
}

void TimeColumns(const char* name, int64_t rows,
                 const std::vector<int64_t>& depths) {
  std::vector<int64_t> starts = {0};
  for (const int64_t depth : depths) starts.push_back(starts.back() + depth);
  const int64_t columns = depths.size(), count = rows * starts.back();
  const DeviceArray<int32_t> ids(RandomIds(rows * columns, depths));
  const DeviceArray<int64_t> table(starts);
  const DeviceArray<float> out(count);
  const ColumnsJob job = {{ids.data, Type::kInt32, -1},
                          rows,
                          columns,
                          table.data,
                          starts.back(),
                          Type::kFloat,
                          out.data};
  Print(name, count * 4,
        Race(count * 4, {Launcher(job), Memset(out.data, count * 4)}));
}

void TimeMultiHot(const char* name, int64_t rows, int64_t bag, int64_t depth,
                  bool counts) {
  const DeviceArray<int32_t> ids(RandomIds(rows * bag, {depth}));
  const DeviceArray<float> out(rows * depth);
  const MultiHotJob job = {{ids.data, Type::kInt32, -1},
                           rows * bag,
                           rows,
                           depth,
                           nullptr,
                           counts,
                           nullptr,
                           Type::kFloat,
                           Type::kFloat,
                           out.data};
  const DeviceArray<char> scratch(cuda::TableBytes(job));
  const int64_t bytes = rows * depth * 4;
  Print(name, bytes,
        Race(bytes, {Launcher(job, scratch.data), Memset(out.data, bytes)}));
}

}  // namespace
}  // namespace tf_onehot

int main() {
  using namespace tf_onehot;
  cudaDeviceProp device;
  Ok(cudaGetDeviceProperties(&device, 0));
  printf("GB/s written on %s\n%-26s %8s %9s %9s %9s %9s %9s\n", device.name,
         "case", "MB", "tf_onehot", "memset", "baseline", "one pass",
         "scatter");
  TimeOneHot<float>("tiny", 32, 10, 1);
  TimeOneHot<float>("labels", 1024, 1000, 1);
  TimeOneHot<float>("tabular", 1 << 20, 10, 1);
  TimeOneHot<float>("dna", 64 * 16384, 4, 1);
  TimeOneHot<float>("vocabulary", 8 * 512, 32000, 1);
  TimeOneHot<float>("masks channels first", 8, 21, 65536);
  TimeOneHot<float>("masks channels last", 8 * 65536, 21, 1);
  TimeOneHot<float>("leading axis", 1, 1000, 4096);
  TimeOneHot<float>("large channels first", 64, 21, 512 * 512);
  TimeOneHot<float>("large channels last", 64 * 512 * 512, 21, 1);
  TimeOneHot<float>("large odd planes", 64, 21, 513 * 513);
  TimeOneHot<float>("large depth 300", 1 << 20, 300, 1);
  TimeOneHot<uint8_t>("large uint8", 1 << 23, 100, 1);
  TimeColumns("narrow columns", 1 << 22, {2, 3, 5, 7, 12, 4, 24, 7});
  TimeColumns("flights columns", 1 << 16, {12, 20, 16, 3, 105, 4043});
  TimeMultiHot("multi_hot", 4096, 200, 50000, false);
  TimeMultiHot("counts", 4096, 200, 50000, true);
}
