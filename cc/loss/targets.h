// Compiles the file that TF_ONEHOT_LOOPS names, once for each instruction set.
// That file uses `Math` and `kBytes` to define `Loops<In>::Run`.
//
// Templates alone would not do. A compiler settles how to compare and pass
// vectors by the instruction set in force where a function is written.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "cc/loss/strips.h"

#define TF_ONEHOT_PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef __clang__
#define TF_ONEHOT_BEGIN_TARGET(features)                                   \
  TF_ONEHOT_PRAGMA(clang attribute push(__attribute__((target(features))), \
                                        apply_to = function))
#define TF_ONEHOT_END_TARGET TF_ONEHOT_PRAGMA(clang attribute pop)
#else
#define TF_ONEHOT_BEGIN_TARGET(features) \
  TF_ONEHOT_PRAGMA(GCC push_options) TF_ONEHOT_PRAGMA(GCC target(features))
#define TF_ONEHOT_END_TARGET TF_ONEHOT_PRAGMA(GCC pop_options)
#endif

namespace tf_onehot::cpu {
namespace {

namespace portable {  // SSE2 or NEON.
constexpr int kBytes = 16;
#include "cc/loss/math.h"
#include TF_ONEHOT_LOOPS
}  // namespace portable

#ifdef __x86_64__
TF_ONEHOT_BEGIN_TARGET("avx2,fma,f16c")
namespace avx2 {
constexpr int kBytes = 32;
#include "cc/loss/math.h"
#include TF_ONEHOT_LOOPS
}  // namespace avx2
TF_ONEHOT_END_TARGET

TF_ONEHOT_BEGIN_TARGET("avx512f,fma")
namespace avx512 {
constexpr int kBytes = 64;
#include "cc/loss/math.h"
#include TF_ONEHOT_LOOPS
}  // namespace avx512
TF_ONEHOT_END_TARGET
#endif

template <typename In>
auto LoopsFor([[maybe_unused]] int vector_bytes) {
#ifdef __x86_64__
  if (vector_bytes == 64) return avx512::Loops<In>::Run;
  if (vector_bytes == 32) return avx2::Loops<In>::Run;
#endif
  return portable::Loops<In>::Run;
}

auto LoopsFor(const Labelled& job) {
  const int bytes = job.vector_bytes;
  return job.type == Type::kHalf       ? LoopsFor<Half>(bytes)
         : job.type == Type::kBfloat16 ? LoopsFor<Bfloat16>(bytes)
         : job.type == Type::kFloat    ? LoopsFor<float>(bytes)
                                       : LoopsFor<double>(bytes);
}

}  // namespace
}  // namespace tf_onehot::cpu
