// Compiles a loss's loops, as cc/base/each_target.h does, and picks the
// `Loops<In>::Run` for a job.
#include "cc/loss/strips.h"
// The loops need the above.
#include "cc/base/each_target.h"

namespace tf_onehot::cpu {
namespace {

auto LoopsFor(const Machine& machine, const Labelled& job) {
  return WithFloat(job.type, [&](auto in) {
    return TF_ONEHOT_FOR_TARGET(machine.target, Loops<decltype(in)>::Run);
  });
}

}  // namespace
}  // namespace tf_onehot::cpu
