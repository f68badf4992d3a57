#include "cc/metric/tally.h"

#include <algorithm>

namespace tf_onehot::cpu {
namespace {

// Each piece has sums of its own, and enough positions to be worth them.
int64_t Pieces(const TallyJob& job) {
  return std::clamp<int64_t>(job.outer / (4 * job.classes + 8192), 1, 64);
}

// A class has three sums: where it was chosen, and as a label missed or hit.
// One spare class comes first, so that the loop needs no branch.
int64_t SumsEach(const TallyJob& job) { return 3 * (job.classes + 1); }

template <typename Real>
void Add(const TallyJob& job, const Strip& strip, double* sums) {
  const int64_t* const choices = job.choices + strip.first;
  const int step = !job.has_one_weight;
  const Real* const weights =
      static_cast<const Real*>(job.weights) + strip.first * step;
  const uint64_t classes = job.classes;
  bool is_bad = false;
  for (int i = 0; i < strip.count; ++i) {
    const int64_t label = strip.labels[i], choice = choices[i];
    const bool counts = label >= 0;
    const bool is_chosen = counts & (static_cast<uint64_t>(choice) < classes);
    const double weight = weights[i * step];
    sums[3 * ((choice & -int64_t{is_chosen}) + is_chosen)] += weight;
    sums[3 * ((label + 1) & -int64_t{counts}) + 1 + (label == choice)] +=
        weight;
    is_bad |= label == Strip::kBad;
  }
  if (is_bad) sums[3 + 2] = NAN;
}

template <typename Real>
void Run(const Machine& machine, const TallyJob& job, double* scratch,
         Real* out) {
  const int64_t pieces = Pieces(job), size = SumsEach(job);
  const int64_t positions = CeilDiv(job.outer, pieces), classes = job.classes;
  const auto share = [&](int64_t first, int64_t last) {
    for (int64_t piece = first; piece < last; ++piece) {
      double* const sums = scratch + piece * size;
      std::fill_n(sums, size, 0);
      ForEachStrip(machine.target, job, piece * positions,
                   std::min((piece + 1) * positions, job.outer),
                   [&](const Strip& strip) { Add<Real>(job, strip, sums); });
    }
  };
  ParallelFor(machine.threads, pieces, positions * 32 + size, share);
  for (int64_t piece = 1; piece < pieces; ++piece) {
    for (int64_t i = 0; i < size; ++i) scratch[i] += scratch[piece * size + i];
  }
  for (int64_t c = 0; c < classes; ++c) {
    const double* const own = scratch + 3 * (c + 1);
    out[c] = own[0];
    out[classes + c] = own[2];
    out[2 * classes + c] = own[1] + own[2];
  }
}

}  // namespace

int64_t TallyScratch(const TallyJob& job) {
  return Pieces(job) * SumsEach(job);
}

void Tally(const Machine& machine, const TallyJob& job, double* scratch,
           void* out) {
  if (job.type == Type::kDouble) {
    Run(machine, job, scratch, static_cast<double*>(out));
  } else {
    Run(machine, job, scratch, static_cast<float*>(out));
  }
}

}  // namespace tf_onehot::cpu
