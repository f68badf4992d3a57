// The instruction sets that loops are compiled for. each_target.h does that.
#ifndef TF_ONEHOT_CC_BASE_TARGET_H_
#define TF_ONEHOT_CC_BASE_TARGET_H_

namespace tf_onehot::cpu {

// A processor that runs one runs all before it.
enum class Target {
  kPortable,    // SSE2 or NEON.
  kAvx2,        // With FMA and F16C.
  kAvx512,      // From Skylake.
  kAvx512Vbmi,  // From Ice Lake and Zen 4.
};

inline Target BestTarget() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vbmi")) return Target::kAvx512Vbmi;
  if (__builtin_cpu_supports("avx512f")) return Target::kAvx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return Target::kAvx2;
  }
#endif
  return Target::kPortable;
}

inline const char* NameOf(Target target) {
#ifdef __aarch64__
  if (target == Target::kPortable) return "neon";
#endif
  constexpr const char* kNames[] = {"portable", "avx2", "avx512", "avx512vbmi"};
  return kNames[static_cast<int>(target)];
}

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_BASE_TARGET_H_
