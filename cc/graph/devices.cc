#include "cc/graph/devices.h"

#include <map>
#include <mutex>

#include "cc/encode/cuda/launch.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;

bool GpuCanLaunch(int ordinal) {
  static std::mutex mutex;
  static auto* const known = new std::map<int, bool>;
  std::lock_guard lock(mutex);
  const auto [entry, is_new] = known->try_emplace(ordinal);
  if (is_new) entry->second = cuda::Probe(ordinal) == nullptr;
  return entry->second;
}

}  // namespace

bool RunsOn(const tf::NodeDef& def, const tf::Device* device) {
  // Another process may not have this library.
  if (device == nullptr || !device->IsLocal()) return false;
  if (!tf::KernelDefAvailable(tf::DeviceType(device->device_type()), def)) {
    return false;
  }
  if (device->device_type() == tf::DEVICE_CPU) return true;
  const auto* gpu = device->tensorflow_accelerator_device_info();
  return device->device_type() == tf::DEVICE_GPU && gpu != nullptr &&
         GpuCanLaunch(gpu->gpu_id);
}

}  // namespace tf_onehot
