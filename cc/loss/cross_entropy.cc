#include "cc/loss/cross_entropy.h"

#define TF_ONEHOT_LOOPS "cc/loss/cross_entropy_loops.h"
#include "cc/loss/loops_for.h"

namespace tf_onehot::cpu {
namespace {

void Run(const Machine& machine, const CrossEntropyJob& job,
         const void* upstream, void* out) {
  const auto run = [&, loops = LoopsFor(machine, job)](const Strip& strip) {
    loops(job, strip, upstream, out);
  };
  // Threads take whole strips, unless one row is work enough.
  const int64_t grain =
      job.inner == 1 && job.classes > Strip::kMost ? 1 : Strip::kMost;
  const int64_t positions = job.outer * job.inner;
  const auto share = [&](int64_t first, int64_t last) {
    ForEachStrip(machine.target, job, first * grain,
                 std::min(last * grain, positions), run);
  };
  // What each position needs besides its classes costs about as much as four.
  ParallelFor(machine.threads, CeilDiv(positions, grain),
              grain * (job.classes + 4) * sizeof(float), share);
}

}  // namespace

void CrossEntropy(const Machine& machine, const CrossEntropyJob& job,
                  void* losses) {
  Run(machine, job, nullptr, losses);
}

void CrossEntropyGradient(const Machine& machine, const CrossEntropyJob& job,
                          const void* upstream, void* gradient) {
  Run(machine, job, upstream, gradient);
}

}  // namespace tf_onehot::cpu
