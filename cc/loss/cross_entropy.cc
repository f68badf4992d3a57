#include "cc/loss/cross_entropy.h"

#define TF_ONEHOT_LOOPS "cc/loss/cross_entropy_loops.h"
#include "cc/loss/loops_for.h"

namespace tf_onehot::cpu {
namespace {

void Run(const Machine& machine, const CrossEntropyJob& job,
         const void* upstream, void* out) {
  ShareStrips(machine, job,
              [&, loops = LoopsFor(machine, job)](const Strip& strip) {
                loops(job, strip, upstream, out);
              });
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
