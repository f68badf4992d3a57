// The CUDA kernels' own per-thread code and geometry, run over whole grids on
// the host. Usage: cuda_host_test STRIDE, or cuda_host_test huge.
#include <random>
#include <vector>

#include "cc/encode/cuda/plan.h"
#include "tests/native/cases.h"
#include "tests/native/host_queue.h"

namespace tf_onehot::test {
namespace {

class HostRunner : public Runner {
 public:
  HostRunner(cuda::Method method, cuda::Order order)
      : method_(method), order_(order) {}

  void Run(const OneHotJob& job) override {
    cuda::Enqueue(queue_, job, method_);
  }
  void Run(const ColumnsJob& job) override {
    cuda::Enqueue(queue_, job, method_);
  }
  void Run(const MultiHotJob& job) override {
    std::vector<Slot> scratch(cuda::TableBytes(job) / sizeof(Slot), Slot{7, 7});
    cuda::Enqueue(queue_, job, scratch.data(), order_);
  }

 private:
  HostQueue queue_;
  const cuda::Method method_;
  const cuda::Order order_;
};

void CheckDivisionIsExact() {
  std::mt19937_64 random(0);
  for (int i = 0; i < 200000; ++i) {
    const int64_t d = std::max<int64_t>(1, random() >> (1 + random() % 63));
    const int64_t n = random() >> (1 + random() % 63);
    for (const int64_t x :
         {n, n / d * d, std::max<int64_t>(n / d * d - 1, 0), INT64_MAX}) {
      REQUIRE(cuda::Divisor(d).Divide(x) == x / d, std::to_string(d));
    }
  }
}

void CheckEveryItemRunsOnce() {
  constexpr int64_t kSwitch = cuda::kBlocksToFillDevice * cuda::kBlockThreads;
  for (const int64_t items :
       {int64_t{1}, kSwitch - 1, kSwitch, kSwitch + 257}) {
    std::vector<char> runs(items);
    HostQueue().Run(cuda::Grid(items), [&](int64_t item) { ++runs.at(item); });
    REQUIRE(runs == std::vector<char>(items, 1), std::to_string(items));
  }
}

void CheckWildSplitsStayInBounds() {
  const std::vector<int32_t> ids = {0, 1, 2, 2};
  const std::vector<int64_t> splits = {99, -5, INT64_MAX, INT64_MIN};
  std::vector<float> out(9);
  HostRunner(cuda::Method::kByShape, cuda::Order::kAny)
      .Run(MultiHotJob{{ids.data(), Type::kInt32, -1},
                       4,
                       3,
                       3,
                       splits.data(),
                       true,
                       nullptr,
                       Type::kFloat,
                       Type::kFloat,
                       out.data()});
  float total = 0;
  for (const float count : out) total += count;
  REQUIRE(total == 4, "every id is counted somewhere");

  const std::vector<float> weights(4);
  HostRunner(cuda::Method::kByShape, cuda::Order::kFixed)
      .Run(MultiHotJob{{ids.data(), Type::kInt32, -1},
                       4,
                       3,
                       3,
                       splits.data(),
                       true,
                       weights.data(),
                       Type::kFloat,
                       Type::kFloat,
                       out.data()});
  REQUIRE(out == std::vector<float>(9), "only zeros are added");
}

}  // namespace
}  // namespace tf_onehot::test

int main(int argc, char** argv) {
  using namespace tf_onehot;
  const std::string argument = argc > 1 ? argv[1] : "1";
  test::HostRunner by_shape(cuda::Method::kByShape, cuda::Order::kAny);
  test::HostRunner single(cuda::Method::kSinglePass, cuda::Order::kFixed),
      scatter(cuda::Method::kScatter, cuda::Order::kAny);
  if (argument == "huge") {
    test::CheckHugeCases(by_shape, "CUDA on the host");
    return 0;
  }
  test::CheckDivisionIsExact();
  test::CheckEveryItemRunsOnce();
  test::CheckWildSplitsStayInBounds();
  test::CheckCases(single, "CUDA on the host, single pass",
                   std::stoi(argument));
  test::CheckCases(scatter, "CUDA on the host, scatter", std::stoi(argument));
  test::CheckCases(by_shape, "CUDA on the host, by shape",
                   7 * std::stoi(argument));
}
