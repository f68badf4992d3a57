// The metrics' loops, against plain ones. loss_test.cc runs these.
#include "cc/metric/choices.h"
#include "cc/metric/tally.h"
#include "tests/native/labelled.h"

namespace tf_onehot::test {
namespace {

// Of classes [first, last), counted from the first.
double Best(const Sample& s, int64_t p, int64_t first, int64_t last,
            bool blank) {
  double top = NAN, low = NAN;
  for (int64_t c = first; c < last; ++c) {
    top = fmax(top, s.values[s.At(p, c)]);
    low = fmin(low, s.values[s.At(p, c)]);
  }
  for (int64_t c = first; c < last && !(blank && low == top && top <= 0); ++c) {
    if (s.values[s.At(p, c)] == top && top > -INFINITY) return c - first;
  }
  return -1;
}

double InTop(const Sample& s, int64_t p, int64_t k) {
  if (s.IsIgnored(p) || s.IsBad(p)) return -1;
  const double own = s.values[s.At(p, s.labels[p])];
  for (int64_t c = 0; c < s.job.classes; ++c) {
    const double x = s.values[s.At(p, c)];
    k -= c < s.labels[p] ? x >= own : x > own;
  }
  return k > 0 && own > -INFINITY ? s.labels[p] : -1;
}

template <typename Run>
void CheckExactly(const Sample& s, const Cells& expected, Run run) {
  s.Check(s.job, Type::kDouble, expected, Cells(expected.size()),
          [&](auto machine, auto job, void* out) {
            std::vector<int64_t> choices(expected.size(), -7);
            run(machine, job, choices.data());
            std::copy(choices.begin(), choices.end(),
                      static_cast<double*>(out));
          });
}

}  // namespace

// Each position is flat but for up to three classes, so ties are common.
void CheckChoices(const Sample& sample) {
  Sample s = sample;
  const int64_t classes = s.job.classes, inner = s.job.inner;
  const int64_t positions = s.labels.size();
  const auto any = [] {
    return Pick<double>({NAN, -INFINITY, -1, -0.0, 0, 1, 1, INFINITY});
  };
  for (int64_t p = 0; p < positions; ++p) {
    const double most = any();
    for (int64_t c = 0; c < classes; ++c) s.values[s.At(p, c)] = most;
    for (int i = random() % 4; i > 0; --i)
      s.values[s.At(p, random() % classes)] = any();
  }
  s.predictions = Pack(s.values, s.job.type);
  s.job.predictions = s.predictions.data();

  const bool blank = random() % 2;
  const int64_t k = Pick<int64_t>({1, 2, classes / 2 + 1, int64_t{1} << 40});
  const int64_t middle = random() % (classes + 1);
  const std::vector<int64_t> starts = {0, middle, classes};
  Cells best(positions), top(positions), blocks(2 * positions);
  for (int64_t p = 0; p < positions; ++p) {
    best[p] = Best(s, p, 0, classes, blank);
    top[p] = InTop(s, p, k);
    for (int b = 0; b < 2; ++b) {
      blocks[(p / inner * 2 + b) * inner + p % inner] =
          Best(s, p, starts[b], starts[b + 1], blank);
    }
  }
  CheckExactly(s, best, [&](auto machine, auto job, int64_t* out) {
    job.labels = nullptr;
    cpu::BestClass(machine, job, blank, out);
  });
  CheckExactly(s, blocks, [&](auto machine, auto job, int64_t* out) {
    cpu::BestInBlocks(machine, job, blank, starts, out);
  });
  CheckExactly(s, top, [&](auto machine, auto job, int64_t* out) {
    cpu::LabelInTop(machine, job, k, out);
  });
}

void CheckTally(const Sample& s) {
  const int64_t classes = s.job.classes, positions = s.labels.size();
  Cells weights(Pick<int64_t>({1, positions})), sums(3 * classes);
  for (double& weight : weights)
    weight = random() % 9 / 4.0;  // Sums are exact.
  std::vector<int64_t> choices(positions);
  for (int64_t p = 0; p < positions; ++p) {
    const int64_t label = s.labels[p], other = random() % classes;
    choices[p] = Pick<int64_t>({label, other, -1, -2, classes});
    if (s.IsBad(p)) sums[classes] = sums[2 * classes] = NAN;
    if (s.IsBad(p) || s.IsIgnored(p)) continue;
    const double weight = weights[p % weights.size()];
    if (choices[p] >= 0 && choices[p] < classes) sums[choices[p]] += weight;
    sums[classes + label] += weight * (choices[p] == label);
    sums[2 * classes + label] += weight;
  }
  const Bytes packed = Pack(weights, s.real);
  const cpu::TallyJob job = {{nullptr, s.real, positions, classes, 1,
                              s.job.labels, s.job.label_type, s.job.ignored},
                             choices.data(),
                             packed.data(),
                             weights.size() == 1};
  s.Check(job, s.real, sums, Cells(sums.size()),
          [](auto machine, auto job, void* out) {
            Cells scratch(cpu::TallyScratch(job), NAN);
            cpu::Tally(machine, job, scratch.data(), out);
          });
}

}  // namespace tf_onehot::test
