// The optimizers' steps, against each rule for one number in float64.
#include "cc/update/update.h"

#include <cmath>
#include <thread>
#include <vector>

#include "tests/native/cases.h"
#include "tests/native/floats.h"

namespace tf_onehot::test {
namespace {

using cpu::Rule;

// `x` holds a weight and then its slots.
void Step(Rule rule, const Cells& n, double g,
          double (&x)[cpu::kMostMatrices]) {
  if (rule == Rule::kAdagrad) {
    x[1] += g * g;
    x[0] -= n[0] * g / std::sqrt(x[1] + n[1]);
  } else if (rule == Rule::kFtrl) {
    const double sigma =
        (std::pow(x[1] + g * g, n[1]) - std::pow(x[1], n[1])) / n[0];
    x[1] += g * g;
    x[2] += g + (n[4] - sigma) * x[0];
    const double excess =
        std::copysign(std::max(std::abs(x[2]) - n[2], 0.0), x[2]);
    x[0] = -excess / (std::pow(x[1], n[1]) / n[0] + n[3]);
  } else {
    x[1] = (1 - n[1]) * x[1] + n[1] * g;
    x[2] = (1 - n[2]) * x[2] + n[2] * g * g;
    x[3] = rule == Rule::kAmsgrad ? std::max(x[2], x[3]) : x[2];
    x[0] -= n[0] * x[1] / (std::sqrt(x[3]) + n[3]);
  }
}

template <typename T>
void CheckRandomCase(const std::string& name) {
  const Rule rule =
      Pick({Rule::kAdam, Rule::kAmsgrad, Rule::kAdagrad, Rule::kFtrl});
  const int64_t height = Pick({1, 9, 100, 9000}),
                units = Pick({1, 2, 7, 8, 33, 100});
  const int matrices = MatricesOf(rule);
  const bool is_listed = random() % 2;
  const auto some = [] { return (1 + random() % 64) / 64.0; };

  Cells numbers(NumbersOf(rule));
  for (double& x : numbers) x = random() % 2 ? 0.5 : (1 + some()) / 4;
  std::vector<int64_t> rows;
  std::vector<T> gradient;
  for (int64_t r = 0; r < height; ++r) {
    if (is_listed && r + 1 < height && random() % 3) continue;
    rows.push_back(r);
    // All zero, zero but for one, or none zero.
    const int64_t kind = random() % 3, only = random() % units;
    for (int64_t u = 0; u < units; ++u) {
      const bool is_zero = kind == 0 || (kind == 1 && u != only);
      gradient.push_back((is_zero ? 0 : some()) * Pick({-1, 1}));
    }
  }
  std::vector<std::vector<T>> before(matrices, std::vector<T>(height * units));
  for (auto& matrix : before) std::generate(matrix.begin(), matrix.end(), some);

  auto expected = before;
  std::vector<bool> is_touched(height);
  for (size_t i = 0; i < gradient.size(); ++i) {
    if (gradient[i] != 0) is_touched[rows[i / units]] = true;
  }
  for (size_t i = 0; i < gradient.size(); ++i) {
    const int64_t at = rows[i / units] * units + i % units;
    if (!is_touched[at / units]) continue;
    double x[cpu::kMostMatrices] = {};
    for (int m = 0; m < matrices; ++m) x[m] = before[m][at];
    Step(rule, numbers, gradient[i], x);
    for (int m = 0; m < matrices; ++m) expected[m][at] = x[m];
  }

  const std::vector<T> narrow(numbers.begin(), numbers.end());
  const auto run = [&](int count, cpu::Target target) {
    auto after = before;
    cpu::UpdateJob<T> job = {
        rule,  narrow.data(),   static_cast<int64_t>(rows.size()),
        units, gradient.data(), is_listed ? rows.data() : nullptr,
        {}};
    for (int m = 0; m < matrices; ++m) job.matrices[m] = after[m].data();
    std::vector<std::thread> threads;
    cpu::Update(
        {{count, [&](auto task) { threads.emplace_back(task); }}, target}, job);
    for (std::thread& thread : threads) thread.join();
    return after;
  };
  for (const cpu::Target target : Targets()) {
    const auto alone = run(1, target);
    for (int m = 0; m < matrices; ++m) {
      for (int64_t i = 0; i < height * units; ++i) {
        const double error =
            is_touched[i / units] * 100 * std::numeric_limits<T>::epsilon();
        REQUIRE(std::abs(alone[m][i] - expected[m][i]) <= error, name);
      }
    }
    REQUIRE(run(2, target) == alone && run(8, target) == alone, name);
  }
}

}  // namespace
}  // namespace tf_onehot::test

int main(int argc, char** argv) {
  using namespace tf_onehot::test;
  const int cases = 180 / (argc > 1 ? std::stoi(argv[1]) : 1);
  for (int i = 0; i < cases; ++i) {
    (i % 2 ? CheckRandomCase<double>
           : CheckRandomCase<float>)("case " + std::to_string(i));
  }
  printf("update: %d cases match the reference\n", cases);
}
