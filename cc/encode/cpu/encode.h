// The encoders on CPU. docs/contributing/loops.md defines their words, with an
// example.
#ifndef TF_ONEHOT_CC_ENCODE_CPU_ENCODE_H_
#define TF_ONEHOT_CC_ENCODE_CPU_ENCODE_H_

#include <cstdint>
#include <optional>

#include "cc/base/machine.h"
#include "cc/encode/cpu/bytes.h"
#include "cc/encode/jobs.h"

namespace tf_onehot::cpu {

// Streaming spares the read of each line, and so halves the time of an output
// that outgrows the last-level cache. A smaller one is better left there for
// its reader. Skylakes and Cascade Lakes stream slowly, and gain by
// prefetching.
inline Stores StoresFor(Target target, int64_t bytes) {
  if (target == Target::kAvx512) {
    return bytes >= 6 << 20 ? Stores::kPrefetch : Stores::kPlain;
  }
  return bytes >= 32 << 20 ? Stores::kStream : Stores::kPlain;
}

struct EncodeMachine : Machine {
  EncodeMachine(const Machine& machine, std::optional<Stores> stores = {})
      : Machine(machine), stores(stores) {}

  std::optional<Stores> stores;  // By `StoresFor`, unless given.
};

void Encode(const EncodeMachine& machine, const OneHotJob& job);
void Encode(const EncodeMachine& machine, const ColumnsJob& job);
// Returns false if there was no memory to count in.
[[nodiscard]] bool Encode(const EncodeMachine& machine, const MultiHotJob& job);

// The first i whose id is neither `allowed` nor below `depths[i % num_depths]`,
// or `count`. A uint64 id is compared with `allowed` by its bits.
int64_t FirstBadId(const Ids& ids, int64_t count, const int32_t* depths,
                   int64_t num_depths, std::optional<int64_t> allowed);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_ENCODE_CPU_ENCODE_H_
