// Random predictions and labels, and a check of a loop's results on them.
#ifndef TF_ONEHOT_TESTS_NATIVE_LABELLED_H_
#define TF_ONEHOT_TESTS_NATIVE_LABELLED_H_

#include <algorithm>
#include <cmath>
#include <thread>

#include "cc/loss/strips.h"
#include "tests/native/cases.h"
#include "tests/native/floats.h"

namespace tf_onehot::test {

using Bytes = std::vector<char>;

inline double Uniform() { return random() % 2000001 / 1e6 - 1; }

inline Cells Unpack(const Bytes& bytes, Type type) {
  Cells values(bytes.size() / SizeOf(type));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = LoadFloat(bytes.data(), type, i);
  }
  return values;
}

// One unit in the last place of 1.
inline double Ulp(Type type) {
  return type == Type::kDouble  ? 0x1p-52
         : type == Type::kFloat ? 0x1p-23
         : type == Type::kHalf  ? 0x1p-10
                                : 0x1p-7;
}

template <typename Fn>
void OnThreads(int count, cpu::Target target, Fn fn) {
  std::vector<std::thread> threads;
  fn(cpu::Machine{{count, [&](auto task) { threads.emplace_back(task); }},
                  target});
  for (std::thread& thread : threads) thread.join();
}

struct Sample {
  Sample(int64_t outer, int64_t classes, int64_t inner, Type type)
      : labels(outer * inner), values(outer * classes * inner) {
    job = {nullptr,
           type,
           outer,
           classes,
           inner,
           nullptr,
           Pick({Type::kInt64, Type::kDouble}),
           Pick<std::optional<int64_t>>({{}, -100, 0, classes})};
    real = type == Type::kDouble ? type : Type::kFloat;
    name = "type " + std::to_string(static_cast<int>(type)) + ", shape " +
           std::to_string(outer) + " " + std::to_string(classes) + " " +
           std::to_string(inner);
    const double spread = Pick({0.5, 8.0, 200.0}),
                 middle = Pick({0, 0, -1000, 10000});
    const bool has_bad = random() % 4 == 0;
    for (size_t p = 0; p < labels.size(); ++p) {
      labels[p] = random() % classes;
      if (job.ignored && random() % 3 == 0) labels[p] = *job.ignored;
      if (has_bad && random() % 9 == 0)
        labels[p] = Pick<double>({-1, classes + 1.0, 0x1p32});
      for (int64_t c = 0; c < classes; ++c) {
        values[At(p, c)] = IsIgnored(p) ? Pick<double>({NAN, INFINITY, 3})
                                        : middle + spread * Uniform();
      }
    }
    predictions = Pack(values, type);
    values = Unpack(predictions, type);
    ids = Pack(labels, job.label_type);
    job.predictions = predictions.data();
    job.labels = ids.data();
  }

  int64_t At(int64_t p, int64_t c) const {
    return (p / job.inner * job.classes + c) * job.inner + p % job.inner;
  }
  bool IsIgnored(int64_t p) const { return job.ignored == labels[p]; }
  bool IsBad(int64_t p) const {
    return !IsIgnored(p) && (labels[p] < 0 || labels[p] >= job.classes);
  }

  Cells Reals(size_t count) const {
    Cells reals(count);
    for (double& x : reals) x = static_cast<float>(Uniform());
    return reals;
  }

  // `run` gives the results of a job. They must be the same bits on any number
  // of threads, and within `errors` of `expected`.
  template <typename Job, typename Run>
  void Check(Job job, Type type, const Cells& expected, const Cells& errors,
             Run run) const {
    for (const cpu::Target target : Targets()) {
      // Exactly as large as needed, so that sanitizers see a stray access.
      Bytes out(expected.size() * SizeOf(type), 0x7b), again = out;
      OnThreads(1, target,
                [&](const auto& machine) { run(machine, job, out.data()); });
      OnThreads(3, target,
                [&](const auto& machine) { run(machine, job, again.data()); });
      REQUIRE(out == again, name + " on three threads");
      const Cells actual = Unpack(out, type);
      for (size_t i = 0; i < actual.size(); ++i) {
        const double rounding =
            Ulp(type) * 0.51 *
            std::max(std::abs(expected[i]), 0x1p-14 * (type == Type::kHalf));
        REQUIRE(std::isnan(expected[i])
                    ? std::isnan(actual[i])
                    : std::abs(actual[i] - expected[i]) <=
                          errors[i] + rounding * (errors[i] > 0),
                name + ", " + NameOf(target) + ", at " + std::to_string(i) +
                    ": " + std::to_string(actual[i]) + " for " +
                    std::to_string(expected[i]));
      }
    }
  }

  cpu::Labelled job;
  Type real;
  std::string name;
  Cells labels, values;
  Bytes predictions, ids;
};

// In metric_checks.cc.
void CheckChoices(const Sample& sample);
void CheckTally(const Sample& sample);

}  // namespace tf_onehot::test

#endif  // TF_ONEHOT_TESTS_NATIVE_LABELLED_H_
