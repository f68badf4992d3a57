// The losses' and metrics' loops on every instruction set, against plain long
// doubles.
#include <algorithm>
#include <cmath>

#include "cc/loss/class_sums.h"
#include "cc/loss/cross_entropy.h"
#include "cc/loss/extremes.h"
#include "tests/native/labelled.h"

namespace tf_onehot::test {
namespace {

void CheckCrossEntropy(const Sample& s) {
  const int64_t classes = s.job.classes, positions = s.labels.size();
  const double smoothing = Pick({0.0, 0.125, 1.0}), ulp = Ulp(s.real);
  const Cells weights = s.Reals(Pick<int64_t>({0, 1, classes})),
              upstream = s.Reals(positions);
  Cells losses(positions), loss_errors(positions);
  Cells gradient(s.values.size()), gradient_errors(s.values.size());
  for (int64_t p = 0; p < positions; ++p) {
    if (s.IsIgnored(p)) continue;
    const double weight = s.IsBad(p)                     ? NAN
                          : s.labels[p] < weights.size() ? weights[s.labels[p]]
                                                         : 1;
    long double peak = -INFINITY, total = 0, loss = 0;
    for (int64_t c = 0; c < classes; ++c)
      peak = std::max<long double>(peak, s.values[s.At(p, c)]);
    for (int64_t c = 0; c < classes; ++c)
      total += std::exp(s.values[s.At(p, c)] - peak);
    const long double log_total = std::log(total);
    for (int64_t c = 0; c < classes; ++c) {
      const long double log = s.values[s.At(p, c)] - peak - log_total,
                        chance = std::exp(log);
      const double target =
          (1 - smoothing) * (c == s.labels[p]) + smoothing / classes;
      loss -= target * log;
      gradient[s.At(p, c)] = (chance - target) * weight * upstream[p];
      gradient_errors[s.At(p, c)] =
          ulp * ((6 - log) * chance + 2 * target) + 1e-37;
    }
    losses[p] = loss * weight;
    loss_errors[p] = 5 * ulp * (1 + loss);
  }

  const Bytes packed = Pack(weights, s.real), given = Pack(upstream, s.real);
  Bytes peaks(given.size()), totals(given.size());
  const cpu::CrossEntropyJob job = {
      s.job,         smoothing,
      packed.data(), static_cast<int64_t>(weights.size()),
      peaks.data(),  totals.data()};
  s.Check(job, s.real, losses, loss_errors, cpu::CrossEntropy);
  s.Check(job, s.job.type, gradient, gradient_errors,
          [&](auto machine, auto job, void* out) {
            cpu::CrossEntropyGradient(machine, job, given.data(), out);
          });

  // The class sums' pass gives the same, but has no class weights.
  if (!weights.empty()) return;
  const cpu::ClassSumsJob both = {s.job,        1,        true, nullptr,
                                  given.data(), smoothing};
  Bytes sums(3 * classes * SizeOf(s.real));
  for (double& error : loss_errors) error *= 4;  // Its sums are not carried.
  for (double& error : gradient_errors) error *= 4;
  s.Check(both, s.job.type, gradient, gradient_errors,
          [&](auto machine, auto job, void* out) {
            cpu::ClassSumsGradient(machine, job, sums.data(), out);
          });
  s.Check(both, s.real, losses, loss_errors,
          [&](auto machine, auto job, void* out) {
            Cells scratch(cpu::ClassSumsScratch(job));
            job.losses = out;
            cpu::ClassSums(machine, job, scratch.data(), sums.data());
          });
}

void CheckClassSums(const Sample& s, bool is_logits) {
  const int64_t classes = s.job.classes, positions = s.labels.size();
  const int64_t samples = Pick<int64_t>({1, s.job.outer % 2 ? s.job.outer : 2});
  const int64_t plane = samples * classes;
  const Cells upstream = s.Reals(3 * plane);
  std::vector<long double> sums(3 * plane);
  Cells errors(3 * plane), gradient(s.values.size()),
      gradient_errors(s.values.size());
  for (int64_t p = 0; p < positions; ++p) {
    if (s.IsIgnored(p)) continue;
    const int64_t first = p / (positions / samples) * classes;
    if (s.IsBad(p)) sums[plane + first] = NAN;
    Cells row(classes);
    for (int64_t c = 0; c < classes; ++c) row[c] = s.values[s.At(p, c)];
    const long double peak = *std::max_element(row.begin(), row.end());
    long double total = 0, mean = 0;
    for (const double x : row) total += is_logits ? std::exp(x - peak) : 0;
    Cells slack(classes);  // The error of a logit less the peak shows in full.
    for (int64_t c = 0; c < classes; ++c) {
      slack[c] = Ulp(s.real) * (16 + is_logits * (peak - row[c]));
      const double x =
          is_logits ? row[c] = std::exp(row[c] - peak) / total : row[c];
      for (int kind = 0; kind < (c == s.labels[p] ? 2 : 1); ++kind) {
        sums[kind * plane + first + c] += x;
        errors[kind * plane + first + c] +=
            slack[c] * std::abs(x) + is_logits * 1e-37;
        gradient[s.At(p, c)] += upstream[kind * plane + first + c];
      }
      sums[2 * plane + first + c] += c == s.labels[p];
      gradient_errors[s.At(p, c)] = Ulp(s.real);
      mean += x * gradient[s.At(p, c)];
    }
    for (int64_t c = 0; c < classes && is_logits; ++c) {
      gradient[s.At(p, c)] = row[c] * (gradient[s.At(p, c)] - mean);
      gradient_errors[s.At(p, c)] = 4 * slack[c] * row[c] + 1e-37;
    }
  }
  const cpu::ClassSumsJob job = {s.job, samples, is_logits};
  s.Check(job, s.real, Cells(sums.begin(), sums.end()), errors,
          [](auto machine, auto job, void* out) {
            Cells scratch(cpu::ClassSumsScratch(job), NAN);
            cpu::ClassSums(machine, job, scratch.data(), out);
          });
  const Bytes given = Pack(upstream, s.real);
  s.Check(job, s.job.type, gradient, gradient_errors,
          [&](auto machine, auto job, void* out) {
            cpu::ClassSumsGradient(machine, job, given.data(), out);
          });
}

// The nearest number of a half type, without cc/base/halves.h.
double Nearest(double x, Type type) {
  if (x == 0 || !std::isfinite(x)) return x;
  const int most = type == Type::kHalf ? 15 : 127;
  const double gap = std::ldexp(Ulp(type), std::max(std::ilogb(x), 1 - most));
  const double nearest = std::nearbyint(x / gap) * gap;
  return std::abs(nearest) < std::ldexp(2, most) ? nearest : x * INFINITY;
}

// The gradient of a sum is its upstream, rounded. This tries each bit pattern
// of the top half, with the low halves that lie around each tie.
void CheckRounding(Type type) {
  std::vector<float> upstream;
  for (uint32_t top = 0; top < 0x10000; ++top) {
    for (const uint32_t low :
         {0, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xf000}) {
      const float x = BitCast<float>(top << 16 | low);
      upstream.push_back(std::isnan(x) ? NAN : x);  // Payloads may differ.
    }
  }
  const int64_t classes = upstream.size();
  const Bytes expected = Pack(Cells(upstream.begin(), upstream.end()), type);
  const Cells read = Unpack(expected, type);
  for (int64_t i = 0; i < classes; ++i) {
    REQUIRE(std::isnan(upstream[i]) ? std::isnan(read[i])
                                    : read[i] == Nearest(upstream[i], type),
            "one number");
  }
  upstream.resize(3 * classes);
  const int32_t label = -1;
  for (const cpu::Target target : Targets()) {
    Bytes out(expected.size());
    cpu::ClassSumsGradient(
        {{}, target},
        {{nullptr, type, 1, classes, 1, &label, Type::kInt32, {}}, 1},
        upstream.data(), out.data());
    REQUIRE(out == expected, std::string("rounding with ") + NameOf(target));
  }
}

// Probabilities with up to two strays, and the sample's own values if ignored.
void CheckExtremes(const Sample& sample) {
  Cells values = sample.values;
  std::vector<int64_t> counted;
  for (size_t p = 0; p < sample.labels.size(); ++p) {
    for (int64_t c = 0; c < sample.job.classes && !sample.IsIgnored(p); ++c) {
      counted.push_back(sample.At(p, c));
      values[counted.back()] = Pick<double>({0, 1, 0.25});
    }
  }
  const double above = 1 + Ulp(sample.job.type);
  for (int i = 0; i < 2 && !counted.empty(); ++i) {
    values[counted[random() % counted.size()]] =
        Pick<double>({0.5, -0.0, NAN, above, 2, -0x1p-14, -2, -INFINITY});
  }
  cpu::Range wanted;
  for (const int64_t cell : counted) {
    wanted = {fmin(wanted.low, values[cell]), fmax(wanted.high, values[cell])};
  }
  const Bytes predictions = Pack(values, sample.job.type);
  cpu::Labelled job = sample.job;
  job.predictions = predictions.data();
  OnThreads(3, cpu::BestTarget(), [&](const cpu::Machine& machine) {
    const cpu::Range got = cpu::Extremes(machine, job);
    REQUIRE(got.low == wanted.low && got.high == wanted.high,
            "extremes, " + sample.name);
  });
}

}  // namespace
}  // namespace tf_onehot::test

int main(int argc, char** argv) {
  using namespace tf_onehot;
  const int stride = argc > 1 ? std::stoi(argv[1]) : 1;
  int seen = 0, cases = 0;
  const auto check = [&](int64_t outer, int64_t classes, int64_t inner) {
    for (const Type type :
         {Type::kHalf, Type::kBfloat16, Type::kFloat, Type::kDouble}) {
      if (seen++ % stride != 0) continue;
      const test::Sample sample(outer, classes, inner, type);
      test::CheckCrossEntropy(sample);
      test::CheckClassSums(sample, false);
      test::CheckClassSums(sample, true);
      test::CheckChoices(sample);
      test::CheckTally(sample);
      test::CheckExtremes(sample);
      ++cases;
    }
  };
  // Each length around every vector width, and every switch between loops.
  for (int n = 1; n <= 130; ++n) {
    check(test::Pick({1, 31, 33, 70}), n, 1);
    check(n, test::Pick({1, 2, 3, 8, 21}), 1);
    check(test::Pick({1, 2, 3}), test::Pick({1, 2, 8, 9, 17}), n);
  }
  for (const int n : {256, 257}) check(2, n, test::Pick({3, 40}));
  // Several strips, pieces and threads, and long sums.
  for (const int n : {511, 513, 1030, 9001}) {
    check(2 * n, 2, 1);
    check(n, 33, 1);
    check(2, 21, n);
    check(34, n, 1);
    check(1, n, 19);
    check(n, 9, 3);
  }
  test::CheckRounding(Type::kHalf);
  test::CheckRounding(Type::kBfloat16);
  printf("loss: %d cases match the reference\n", cases);
}
