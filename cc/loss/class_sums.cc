#include "cc/loss/class_sums.h"

#define TF_ONEHOT_LOOPS "cc/loss/class_sums_loops.h"
#include "cc/loss/loops_for.h"

namespace tf_onehot::cpu {
namespace {

// A sample is cut into pieces of this many positions, each with sums of its
// own.
constexpr int64_t kPiece = 8 * Strip::kMost;

int64_t PositionsEach(const ClassSumsJob& job) {
  return job.outer / job.samples * job.inner;
}

int64_t PiecesEach(const ClassSumsJob& job) {
  return CeilDiv(PositionsEach(job), kPiece);
}

// Calls `fn(sample, piece, strip)`, with pieces counted through all samples.
template <typename Fn>
void ForEachPiece(const Machine& machine, const ClassSumsJob& job, Fn fn) {
  const int64_t positions = PositionsEach(job), pieces = PiecesEach(job);
  const auto share = [&](int64_t first, int64_t last) {
    for (int64_t piece = first; piece < last; ++piece) {
      const int64_t sample = piece / pieces;
      const int64_t begin = sample * positions + piece % pieces * kPiece;
      ForEachStrip(machine.target, job, begin,
                   std::min(begin + kPiece, (sample + 1) * positions),
                   [&](const Strip& strip) { fn(sample, piece, strip); });
    }
  };
  ParallelFor(machine.threads, job.samples * pieces,
              positions / pieces * job.classes * sizeof(float), share);
}

}  // namespace

int64_t ClassSumsScratch(const ClassSumsJob& job) {
  return job.samples * PiecesEach(job) * 3 * job.classes;
}

void ClassSums(const Machine& machine, const ClassSumsJob& job, double* scratch,
               void* out) {
  const int64_t classes = job.classes, pieces = PiecesEach(job);
  std::fill_n(scratch, ClassSumsScratch(job), 0);
  ForEachPiece(machine, job,
               [&, loops = LoopsFor(machine, job)](int64_t, int64_t piece,
                                                   const Strip& strip) {
                 loops(job, strip, 0, nullptr, scratch + piece * 3 * classes);
               });
  for (int64_t sample = 0; sample < job.samples; ++sample) {
    double* const all = scratch + sample * pieces * 3 * classes;
    for (int64_t piece = 1; piece < pieces; ++piece) {
      for (int64_t i = 0; i < 3 * classes; ++i)
        all[i] += all[piece * 3 * classes + i];
    }
    for (int kind = 0; kind < 3; ++kind) {
      const int64_t at = (kind * job.samples + sample) * classes;
      if (job.type == Type::kDouble) {
        std::copy_n(all + kind * classes, classes,
                    static_cast<double*>(out) + at);
      } else {
        std::copy_n(all + kind * classes, classes,
                    static_cast<float*>(out) + at);
      }
    }
  }
}

void ClassSumsGradient(const Machine& machine, const ClassSumsJob& job,
                       const void* upstream, void* gradient) {
  ForEachPiece(machine, job,
               [&, loops = LoopsFor(machine, job)](int64_t sample, int64_t,
                                                   const Strip& strip) {
                 loops(job, strip, sample, upstream, gradient);
               });
}

}  // namespace tf_onehot::cpu
