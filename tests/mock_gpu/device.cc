// A PluggableDevice of type "GPU", on which everything happens at once.
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <type_traits>

#include "tensorflow/c/experimental/stream_executor/stream_executor.h"
#include "tests/mock_gpu/memory.h"

namespace tf_onehot::mock {
namespace {

constexpr int64_t kMemoryBytes = int64_t{4} << 30;
constexpr int kPoison = 0xa5;

std::atomic<int64_t> copies, mislabelled, bytes_to_host;

void* Allocate(uint64_t bytes) {
  void* data;
  if (posix_memalign(&data, 256, bytes) != 0) return nullptr;
  return memset(data, kPoison, bytes);
}

enum Memory { kOfHost, kOfDevice };

// TensorFlow mislabels some copies of int32. They are counted, and still made.
template <Memory kFrom, Memory kTo>
void Copy(void* to, const void* from, uint64_t bytes) {
  ++copies;
  mislabelled +=
      (DeviceOf(from) != kHost) != kFrom || (DeviceOf(to) != kHost) != kTo;
  if (DeviceOf(to) == kHost && DeviceOf(from) != kHost) bytes_to_host += bytes;
  if (bytes > 0) memcpy(OnHost(to), OnHost(from), bytes);
}

void SetMemoryCallbacks(SP_StreamExecutor& se) {
  se.allocate = [](auto device, auto bytes, auto, auto memory) {
    void* const data = bytes > kMemoryBytes ? nullptr : Allocate(bytes);
    memory->struct_size = SP_DEVICE_MEMORY_BASE_STRUCT_SIZE;
    memory->opaque = data ? OnDevice(data, device->ordinal) : nullptr;
    memory->size = data ? bytes : 0;
  };
  se.deallocate = [](auto, auto memory) { free(OnHost(memory->opaque)); };
  se.host_memory_allocate = [](auto, auto bytes) { return Allocate(bytes); };
  se.host_memory_deallocate = [](auto, auto data) { free(data); };
  se.get_allocator_stats = [](auto, auto) -> TF_Bool { return false; };
  se.device_memory_usage = [](auto, auto unused, auto total) -> TF_Bool {
    *unused = *total = kMemoryBytes;
    return true;
  };

  se.memcpy_dtoh = [](auto, auto, auto to, auto from, auto bytes, auto) {
    Copy<kOfDevice, kOfHost>(to, from->opaque, bytes);
  };
  se.memcpy_htod = [](auto, auto, auto to, auto from, auto bytes, auto) {
    Copy<kOfHost, kOfDevice>(to->opaque, from, bytes);
  };
  se.memcpy_dtod = [](auto, auto, auto to, auto from, auto bytes, auto) {
    Copy<kOfDevice, kOfDevice>(to->opaque, from->opaque, bytes);
  };
  se.sync_memcpy_dtoh = [](auto, auto to, auto from, auto bytes, auto) {
    Copy<kOfDevice, kOfHost>(to, from->opaque, bytes);
  };
  se.sync_memcpy_htod = [](auto, auto to, auto from, auto bytes, auto) {
    Copy<kOfHost, kOfDevice>(to->opaque, from, bytes);
  };
  se.sync_memcpy_dtod = [](auto, auto to, auto from, auto bytes, auto) {
    Copy<kOfDevice, kOfDevice>(to->opaque, from->opaque, bytes);
  };

  se.mem_zero = [](auto, auto, auto to, auto bytes, auto) {
    memset(OnHost(to->opaque), 0, bytes);
  };
  se.memset = [](auto, auto, auto to, auto byte, auto bytes, auto) {
    memset(OnHost(to->opaque), byte, bytes);
  };
  se.memset32 = [](auto, auto, auto to, auto word, auto bytes, auto) {
    auto* const words = static_cast<uint32_t*>(OnHost(to->opaque));
    for (uint64_t i = 0; i < bytes / 4; ++i) words[i] = word;
  };
}

constexpr auto kNothing = [](auto...) {};

// Streams, events and timers have no state, but TensorFlow wants no null one.
constexpr auto kMakeHandle = [](const SP_Device*, auto* handle, TF_Status*) {
  static char nothing;
  *handle = reinterpret_cast<std::decay_t<decltype(*handle)>>(&nothing);
};

void SetStreamCallbacks(SP_StreamExecutor& se) {
  se.create_stream = kMakeHandle;
  se.destroy_stream = kNothing;
  se.create_stream_dependency = kNothing;
  se.get_stream_status = kNothing;
  se.create_event = kMakeHandle;
  se.destroy_event = kNothing;
  se.get_event_status = [](auto, auto) { return SE_EVENT_COMPLETE; };
  se.record_event = kNothing;
  se.wait_for_event = kNothing;
  se.create_timer = kMakeHandle;
  se.destroy_timer = kNothing;
  se.start_timer = kNothing;
  se.stop_timer = kNothing;
  se.block_host_for_event = kNothing;
  se.block_host_until_done = kNothing;
  se.synchronize_all_activity = kNothing;
  se.host_callback = [](auto, auto, auto callback, auto argument) -> TF_Bool {
    TF_Status* const status = TF_NewStatus();
    callback(argument, status);
    TF_DeleteStatus(status);
    return true;
  };
}

void SetPlatformCallbacks(SP_PlatformFns& platform) {
  platform.struct_size = SP_PLATFORM_FNS_STRUCT_SIZE;
  platform.get_device_count = [](auto, auto count, auto) { *count = kDevices; };
  platform.create_device = [](auto, auto params, auto) {
    params->device->struct_size = SP_DEVICE_STRUCT_SIZE;
    params->device->ordinal = params->ordinal;
  };
  platform.create_device_fns = [](auto, auto params, auto) {
    params->device_fns->struct_size = SP_DEVICE_FNS_STRUCT_SIZE;
  };
  platform.create_stream_executor = [](auto, auto params, auto) {
    params->stream_executor->struct_size = SP_STREAMEXECUTOR_STRUCT_SIZE;
    SetMemoryCallbacks(*params->stream_executor);
    SetStreamCallbacks(*params->stream_executor);
  };
  platform.create_timer_fns = [](auto, auto timer, auto) {
    timer->struct_size = SP_TIMER_FNS_STRUCT_SIZE;
    timer->nanoseconds = [](auto) -> uint64_t { return 0; };
  };
  platform.destroy_device = kNothing;
  platform.destroy_device_fns = kNothing;
  platform.destroy_stream_executor = kNothing;
  platform.destroy_timer_fns = kNothing;
}

}  // namespace

extern "C" {

void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status*) {
  params->struct_size = SE_PLATFORM_REGISTRATION_PARAMS_STRUCT_SIZE;
  params->platform->struct_size = SP_PLATFORM_STRUCT_SIZE;
  params->platform->name = "MOCK";
  params->platform->type = "GPU";
  // So that each tensor is poisoned, and has an allocation of its own.
  params->platform->use_bfc_allocator = false;
  SetPlatformCallbacks(*params->platform_fns);
  params->destroy_platform = kNothing;
  params->destroy_platform_fns = kNothing;
}

int64_t MockCopies() { return copies; }
int64_t MockMislabelled() { return mislabelled; }
int64_t MockBytesToHost() { return bytes_to_host; }

}  // extern "C"
}  // namespace tf_onehot::mock
