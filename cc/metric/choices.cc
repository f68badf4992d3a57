#include "cc/metric/choices.h"

#define TF_ONEHOT_LOOPS "cc/metric/choices_loops.h"
#include "cc/loss/loops_for.h"

namespace tf_onehot::cpu {
namespace {

template <typename In>
int64_t BestOf(const In* x, int64_t stride, int64_t count, bool blank) {
  using Number = Arithmetic<In>;
  const auto at = [=](int64_t c) { return static_cast<Number>(x[c * stride]); };
  int64_t best = 0;
  while (best < count && at(best) != at(best)) ++best;
  if (best == count) return kNoChoice;
  Number top = at(best), low = top;
  for (int64_t c = best + 1; c < count; ++c) {
    const Number each = at(c);
    best = each > top ? c : best;
    top = each > top ? each : top;
    low = each < low ? each : low;
  }
  const bool is_none = blank ? low == top && !(top > 0) : top == -INFINITY;
  return is_none ? kNoChoice : best;
}

void Choose(const Machine& machine, const Labelled& job, int64_t k, bool blank,
            int64_t* out) {
  ShareStrips(machine, job,
              [&, loops = LoopsFor(machine, job)](const Strip& strip) {
                loops(job, strip, k, blank, out + strip.first);
              });
}

}  // namespace

void BestClass(const Machine& machine, const Labelled& job, bool blank,
               int64_t* out) {
  if (job.type == Type::kHalf || job.type == Type::kBfloat16 ||
      job.type == Type::kFloat || job.type == Type::kDouble) {
    return Choose(machine, job, 0, blank, out);
  }
  BestInBlocks(machine, job, blank, {0, job.classes}, out);
}

void BestInBlocks(const Machine& machine, const Labelled& job, bool blank,
                  const std::vector<int64_t>& starts, int64_t* out) {
  const int64_t blocks = starts.size() - 1, inner = job.inner;
  const auto share = [&](int64_t first, int64_t last) {
    WithIds({job.predictions, job.type, -1}, [&](const auto* all) {
      int64_t row = first / inner, place = first % inner;
      for (int64_t position = first; position < last; ++position) {
        for (int64_t b = 0; b < blocks; ++b) {
          const int64_t count = starts[b + 1] - starts[b];
          const int64_t at = (row * job.classes + starts[b]) * inner + place;
          out[(row * blocks + b) * inner + place] =
              count ? BestOf(all + at, inner, count, blank) : kNoChoice;
        }
        if (++place == inner) place = 0, ++row;
      }
    });
  };
  ParallelFor(machine.threads, job.outer * inner,
              (job.classes + blocks) * sizeof(int64_t), share);
}

void LabelInTop(const Machine& machine, const Labelled& job, int64_t k,
                int64_t* out) {
  Choose(machine, job, k, false, out);
}

}  // namespace tf_onehot::cpu
