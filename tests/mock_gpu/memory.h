// The mock's device memory is the host's, behind pointers that the host cannot
// follow: their top bits hold the device's ordinal, plus one.
#ifndef TF_ONEHOT_TESTS_MOCK_GPU_MEMORY_H_
#define TF_ONEHOT_TESTS_MOCK_GPU_MEMORY_H_

#include <cstdint>

namespace tf_onehot::mock {

constexpr int kDevices = 2;
constexpr int kHost = -1;
// Above every address, and below the byte that aarch64 ignores.
constexpr int kTagShift = 52;

inline void* OnDevice(void* data, int ordinal) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(data) |
                                 uintptr_t(ordinal + 1) << kTagShift);
}

inline int DeviceOf(const void* data) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(data) >> kTagShift) - 1;
}

template <typename T>
T* OnHost(T* data) {
  return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(data) %
                              (uintptr_t{1} << kTagShift));
}

}  // namespace tf_onehot::mock

#endif  // TF_ONEHOT_TESTS_MOCK_GPU_MEMORY_H_
