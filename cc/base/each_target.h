// Compiles the file that TF_ONEHOT_LOOPS names, once for each instruction set,
// in a namespace of that set's. The file has no guard and includes no system
// header. It may use vectors.h, and the vectors' width as `kBytes` or, in the
// preprocessor, TF_ONEHOT_BYTES.
//
//   #define TF_ONEHOT_LOOPS "cc/family/name_loops.h"
//   #include "cc/base/each_target.h"
//   ...
//   TF_ONEHOT_FOR_TARGET(machine.target, Run<float>)(job);
//
// Loops that gain nothing from 64 bytes define TF_ONEHOT_NO_AVX512 first, and
// those that gain only with byte permutes TF_ONEHOT_NEEDS_VBMI.
//
// Templates alone would not do. A compiler settles how to compare and pass
// vectors by the instruction set in force where a function is written.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#ifdef __x86_64__
#include <immintrin.h>
#endif
#ifdef __aarch64__
#include <arm_neon.h>
#endif

#include "cc/base/target.h"
#include "cc/base/types.h"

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

#define TF_ONEHOT_BYTES 16
namespace portable {
#include "cc/base/vectors.h"
#include TF_ONEHOT_LOOPS
}  // namespace portable
#undef TF_ONEHOT_BYTES

#ifdef __x86_64__
#define TF_ONEHOT_BYTES 32
TF_ONEHOT_BEGIN_TARGET("avx2,fma,f16c")
namespace avx2 {
#include "cc/base/vectors.h"
#include TF_ONEHOT_LOOPS
}  // namespace avx2
TF_ONEHOT_END_TARGET
#undef TF_ONEHOT_BYTES
#else
namespace avx2 = portable;
#endif

#if defined(__x86_64__) && !defined(TF_ONEHOT_NO_AVX512)
#define TF_ONEHOT_BYTES 64
#ifdef TF_ONEHOT_NEEDS_VBMI
constexpr Target kWidest = Target::kAvx512Vbmi;
TF_ONEHOT_BEGIN_TARGET("avx512bw,avx512vbmi,fma,f16c")
#else
constexpr Target kWidest = Target::kAvx512;
TF_ONEHOT_BEGIN_TARGET("avx512f,fma,f16c")
#endif
namespace avx512 {
#include "cc/base/vectors.h"
#include TF_ONEHOT_LOOPS
}  // namespace avx512
TF_ONEHOT_END_TARGET
#undef TF_ONEHOT_BYTES
#else
constexpr Target kWidest = Target::kAvx2;
namespace avx512 = avx2;
#endif

}  // namespace
}  // namespace tf_onehot::cpu

// The address of the best form of a function or constant that `target` runs.
#define TF_ONEHOT_FOR_TARGET(target, ...)             \
  ((target) >= kWidest         ? &avx512::__VA_ARGS__ \
   : (target) >= Target::kAvx2 ? &avx2::__VA_ARGS__   \
                               : &portable::__VA_ARGS__)
