// The CPU loops, on each vector path, with each way to store.
// Usage: cpu_test STRIDE, or cpu_test huge.
#include <random>
#include <thread>
#include <vector>

#include "cc/encode/cpu/chars.h"
#include "cc/encode/cpu/encode.h"
#include "cc/table/look_up.h"
#include "tests/native/cases.h"

namespace tf_onehot::test {
namespace {

// Joins its threads only before the next job, so that some start too late.
class CpuRunner : public Runner {
 public:
  CpuRunner(cpu::Target target, cpu::Stores stores)
      : machine_(
            {{3, [this](auto task) { threads_.emplace_back(task); }}, target},
            stores) {}
  ~CpuRunner() override { Idle(); }

  void Run(const OneHotJob& job) override { cpu::Encode(Idle(), job); }
  void Run(const ColumnsJob& job) override { cpu::Encode(Idle(), job); }
  void Run(const MultiHotJob& job) override {
    REQUIRE(cpu::Encode(Idle(), job), "out of memory");
  }
  void Run(const cpu::CharsJob& job) { cpu::Encode(Idle(), job); }

 private:
  const cpu::EncodeMachine& Idle() {
    for (std::thread& thread : threads_) thread.join();
    threads_.clear();
    return machine_;
  }

  std::vector<std::thread> threads_;
  const cpu::EncodeMachine machine_;
};

void CheckChars(CpuRunner& runner, int row_bytes, int length, int count) {
  std::mt19937 random(row_bytes + length);
  const auto noise = [&](size_t size) {
    std::vector<char> bytes(
        size);  // Exact, so that sanitizers see a stray read.
    for (char& byte : bytes) byte = random();
    return bytes;
  };
  const std::vector<char> table = noise(cpu::kByteValues * row_bytes);
  std::vector<std::vector<char>> strings;
  std::vector<char> expected;
  for (int s = 0; s < count; ++s) {
    strings.push_back(noise(s % 2 ? random() % (length + 1) : length));
    for (const uint8_t byte : strings.back()) {
      const auto row = table.begin() + byte * row_bytes;
      expected.insert(expected.end(), row, row + row_bytes);
    }
    expected.resize((s + 1) * length * row_bytes);
  }
  std::vector<char> out(expected.size(), 0x55);
  const auto string = [&](int64_t s) {
    return std::string_view(strings[s].data(), strings[s].size());
  };
  runner.Run(cpu::CharsJob{string, count, length, table.data(), row_bytes,
                           out.data()});
  REQUIRE(out == expected, "chars, rows of " + std::to_string(row_bytes));
}

void CheckChars(CpuRunner& runner) {
  for (int row_bytes = 1; row_bytes <= 2048;
       row_bytes += 1 + row_bytes / 70 * 200) {
    CheckChars(runner, row_bytes, 1, 3);
    CheckChars(runner, row_bytes, 7, 20000 / row_bytes);
    CheckChars(runner, row_bytes, 20001 / row_bytes, 4);
  }
  CheckChars(runner, 2048, 13, 100);
  CheckChars(runner, 16, 150, 1000);
}

void CheckTheChoiceOfStores() {
  using cpu::Stores, cpu::StoresFor, cpu::Target;
  for (const Target target : {Target::kAvx2, Target::kAvx512Vbmi}) {
    REQUIRE(StoresFor(target, 20 << 20) == Stores::kPlain, "in cache");
    REQUIRE(StoresFor(target, 40 << 20) == Stores::kStream, "past it");
  }
  REQUIRE(StoresFor(Target::kAvx512, 4 << 20) == Stores::kPlain, "small");
  REQUIRE(StoresFor(Target::kAvx512, 1 << 30) == Stores::kPrefetch, "Skylake");
}

void CheckTheCallerFinishesWhenNoThreadEverStarts() {
  int scheduled = 0;
  int64_t done = 0;
  cpu::ParallelFor({4, [&](auto) { ++scheduled; }}, 1001, 1 << 16,
                   [&](int64_t begin, int64_t end) { done += end - begin; });
  REQUIRE(scheduled == 3 && done == 1001, "a pool without threads");
}

// Every key between and around multiples of 3, for each size of either.
void CheckLookUp() {
  for (int64_t size = 1; size < 70; ++size) {
    std::vector<int64_t> known, ids, keys = {INT64_MIN, INT64_MAX};
    for (int64_t i = 0; i < size; ++i) {
      known.push_back(3 * i);
      ids.push_back(i + 100);
    }
    for (int64_t key = -2; key < 3 * size; ++key) keys.push_back(key);
    std::vector<int64_t> out(keys.size());
    cpu::LookUp({}, {keys.data(), static_cast<int64_t>(keys.size()),
                     known.data(), ids.data(), size, out.data()});
    for (size_t i = 0; i < keys.size(); ++i) {
      const bool is_known = i >= 2 && keys[i] % 3 == 0;
      REQUIRE(out[i] == (is_known ? keys[i] / 3 + 100 : -1), "look up");
    }
  }
}

}  // namespace
}  // namespace tf_onehot::test

int main(int argc, char** argv) {
  using namespace tf_onehot;
  const std::string argument = argc > 1 ? argv[1] : "1";
  if (argument == "huge") {
    for (const cpu::Stores stores :
         {cpu::Stores::kStream, cpu::Stores::kPlain}) {
      test::CpuRunner runner(cpu::BestTarget(), stores);
      test::CheckHugeCases(runner, "CPU");
    }
    return 0;
  }
  test::CheckTheCallerFinishesWhenNoThreadEverStarts();
  test::CheckLookUp();
  test::CheckTheChoiceOfStores();
  const int stride = std::stoi(argument);
  for (int way = 0; way <= static_cast<int>(cpu::Stores::kStream); ++way) {
    test::CpuRunner best(cpu::BestTarget(), cpu::Stores(way));
    test::CheckChars(best);
    for (const cpu::Target target : test::Targets()) {
      test::CpuRunner runner(target, cpu::Stores(way));
      const std::string name =
          NameOf(target) + (", stores " + std::to_string(way));
      // The lesser sets share most of their code between the ways.
      const bool in_full = way == 0 || target == cpu::BestTarget();
      test::CheckCases(runner, name.c_str(),
                       in_full ? stride : std::max(7, stride));
    }
  }
}
