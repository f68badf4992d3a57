// The CPU loops, on each vector path, with and without streaming.
// Usage: cpu_test STRIDE, or cpu_test huge.
#include <thread>
#include <vector>

#include "cc/encode/cpu/encode.h"
#include "tests/native/cases.h"

namespace tf_onehot::test {
namespace {

// Joins its threads only before the next job, so that some start too late.
class CpuRunner : public Runner {
 public:
  CpuRunner(const cpu::Simd& simd, int64_t stream_bytes)
      : machine_{{3, [this](auto task) { threads_.emplace_back(task); }},
                 &simd,
                 stream_bytes} {}
  ~CpuRunner() override { Idle(); }

  void Run(const OneHotJob& job) override { cpu::Encode(Idle(), job); }
  void Run(const ColumnsJob& job) override { cpu::Encode(Idle(), job); }
  void Run(const MultiHotJob& job) override {
    REQUIRE(cpu::Encode(Idle(), job), "out of memory");
  }

 private:
  const cpu::Machine& Idle() {
    for (std::thread& thread : threads_) thread.join();
    threads_.clear();
    return machine_;
  }

  std::vector<std::thread> threads_;
  const cpu::Machine machine_;
};

void CheckTheCallerFinishesWhenNoThreadEverStarts() {
  int scheduled = 0;
  int64_t done = 0;
  cpu::ParallelFor({4, [&](auto) { ++scheduled; }}, 1001, 1 << 16,
                   [&](int64_t begin, int64_t end) { done += end - begin; });
  REQUIRE(scheduled == 3 && done == 1001, "a pool without threads");
}

}  // namespace
}  // namespace tf_onehot::test

int main(int argc, char** argv) {
  using namespace tf_onehot;
  const std::string argument = argc > 1 ? argv[1] : "1";
  test::CpuRunner portable(cpu::PortableSimd(), INT64_MAX);
  test::CpuRunner cached(cpu::BestSimd(), INT64_MAX),
      streamed(cpu::BestSimd(), 0);
  if (argument == "huge") {
    test::CheckHugeCases(streamed, "CPU");
    return 0;
  }
  test::CheckTheCallerFinishesWhenNoThreadEverStarts();
  test::CheckCases(portable, "portable", std::stoi(argument));
  if (&cpu::BestSimd() == &cpu::PortableSimd()) return 0;
  test::CheckCases(cached, cpu::BestSimd().name, std::stoi(argument));
  test::CheckCases(streamed, "streaming", std::stoi(argument));
}
