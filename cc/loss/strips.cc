#include "cc/loss/strips.h"

#include <algorithm>

#include "cc/base/decode.h"

namespace tf_onehot::cpu {
namespace {

// Planes smaller than this are scattered. A strip for each plane took several
// times as long as that at size 2, and under half as long at 16.
constexpr int64_t kSmallPlane = 16;

void ReadLabels(Target target, const Labelled& job, Strip* strip) {
  const int count = strip->count;
  const Ids ids = {job.labels, job.label_type, -1};
  uint32_t scratch[Strip::kMost];
  const uint32_t* const named =
      Decode(target, ids, strip->first, count, scratch);
  const uint32_t classes = job.classes;
  const int64_t ignored = job.ignored.value_or(-1);
  const bool is_named = ignored >= 0 && ignored <= INT32_MAX;
  const uint32_t name = ignored;
  int32_t* const labels = strip->labels;
  int bad = 0;
  for (int i = 0; i < count; ++i) {
    const int32_t label = named[i] < classes ? named[i] : Strip::kBad;
    labels[i] = (is_named & (named[i] == name)) ? Strip::kIgnored : label;
    bad |= labels[i] == Strip::kBad;
  }
  std::fill(labels + count, std::end(strip->labels), Strip::kIgnored);
  if (!bad || !job.ignored) return;
  // Decoding does not tell -100 from any other label that is no class.
  WithIds(ids, [=, first = strip->first](const auto* data) {
    for (int i = 0; i < count; ++i) {
      labels[i] =
          Equals(data[first + i], ignored) ? Strip::kIgnored : labels[i];
    }
  });
}

}  // namespace

void ForEachStrip(Target target, const Labelled& job, int64_t first,
                  int64_t last, const std::function<void(const Strip&)>& fn) {
  Strip strip;
  if (!job.labels) std::fill_n(strip.labels, Strip::kMost, 0);
  strip.is_scattered = job.inner > 1 && job.inner < kSmallPlane;
  const bool ends_with_plane = job.inner >= kSmallPlane;
  for (strip.first = first; strip.first < last; strip.first += strip.count) {
    const int64_t block = strip.first / job.inner,
                  place = strip.first % job.inner;
    const int64_t run = ends_with_plane ? job.inner - place : Strip::kMost;
    strip.count = std::min<int64_t>({Strip::kMost, run, last - strip.first});
    strip.offset = block * job.classes * job.inner + place;
    if (strip.is_scattered) {
      int64_t at = 0, column = place;
      for (int i = 0; i < strip.count; ++i, ++at) {
        strip.places[i] = at;
        if (++column < job.inner) continue;
        column = 0;
        at += (job.classes - 1) * job.inner;
      }
      std::fill(strip.places + strip.count, std::end(strip.places), 0);
    }
    if (job.labels) ReadLabels(target, job, &strip);
    fn(strip);
  }
}

void ShareStrips(const Machine& machine, const Labelled& job,
                 const std::function<void(const Strip&)>& fn) {
  // Threads take whole strips, unless one row is work enough.
  const int64_t grain =
      job.inner == 1 && job.classes > Strip::kMost ? 1 : Strip::kMost;
  const int64_t positions = job.outer * job.inner;
  const auto share = [&](int64_t first, int64_t last) {
    ForEachStrip(machine.target, job, first * grain,
                 std::min(last * grain, positions), fn);
  };
  // What each position needs besides its classes costs about as much as four.
  ParallelFor(machine.threads, CeilDiv(positions, grain),
              grain * (job.classes + 4) * sizeof(float), share);
}

}  // namespace tf_onehot::cpu
