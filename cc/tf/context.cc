#include "cc/tf/context.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "cc/base/buffer_cache.h"
#include "cc/base/memory_limit.h"
#include "cc/tf/arguments.h"
#include "tensorflow/core/util/work_sharder.h"
#include "xla/stream_executor/stream.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;

// malloc serves smaller tensors from memory that it keeps.
constexpr size_t kCachedBytes = 1 << 20;
// A TLB covers this much in small pages. At 4 MB, huge ones were no faster.
constexpr size_t kHugePageBytes = 6 << 20;
// Past this, TensorFlow's own count of bytes could overflow.
constexpr double kMostBytes = 0x1p62;

class CacheAllocator : public tf::Allocator {
 public:
  std::string Name() override { return "tf_onehot"; }

  void* AllocateRaw(size_t, size_t bytes) override {
    return BufferCache::Get().Take(bytes);
  }

  void DeallocateRaw(void* data) override { BufferCache::Get().Return(data); }

  tf::AllocatorMemoryType GetMemoryType() const override {
    return tf::AllocatorMemoryType::kHostPageable;
  }
};

// Pinned, registered and scoped memory can only come from TensorFlow.
bool IsPlain(tf::AllocatorAttributes attributes) {
  attributes.value &= ~1u;  // "On host", which all of ours is.
  return attributes.value == 0 && attributes.scope_id == 0;
}

// With oneDNN on, TensorFlow keeps buffers too, and ours add only huge pages.
bool GainsFromCache(tf::OpKernelContext* context, double bytes) {
  return bytes >= kHugePageBytes ||
         (bytes >= kCachedBytes &&
          context->device()->GetAllocator({})->Name() != "mklcpu");
}

}  // namespace

Dims DimsOf(const tf::Tensor& tensor) {
  const auto sizes = tensor.shape().dim_sizes();
  return Dims(sizes.begin(), sizes.end());
}

absl::Status AllocateOutput(tf::OpKernelContext* context, bool on_gpu,
                            const Dims& dims, tf::Tensor** output, int index) {
  const tf::DataType dtype = context->expected_output_dtype(index);
  tf::TensorShape shape;
  TF_RETURN_IF_ERROR(ResultShape(dims, &shape));
  const auto exhausted = [&] {
    return absl::ResourceExhaustedError(absl::StrCat(
        "Out of memory for a ", tf::DataTypeString(dtype), " result of shape ",
        shape.DebugString(),
        ": use smaller batches, or `sparse=True` if the function has it"));
  };
  const bool strings = dtype == tf::DT_STRING;
  const double bytes =
      static_cast<double>(shape.num_elements()) *
      (strings ? sizeof(tf::tstring) : tf::DataTypeSize(dtype));
  if (on_gpu ? bytes > kMostBytes : !FitsInMemory(bytes)) return exhausted();

  if (on_gpu || strings || !GainsFromCache(context, bytes) ||
      !IsPlain(context->output_alloc_attr(index)) ||
      BufferCache::Get().IsFull()) {
    absl::Status status = context->allocate_output(index, shape, output);
    if (status.ok() || on_gpu) return status;
    BufferCache::Get().Release();
    return context->allocate_output(index, shape, output);
  }
  // Never destroyed, as tensors may outlive every static object.
  static CacheAllocator* const allocator = new CacheAllocator;
  tf::Tensor tensor(allocator, dtype, shape);
  if (!tensor.IsInitialized()) return exhausted();
  context->set_output(index, std::move(tensor));
  *output = context->mutable_output(index);
  return absl::OkStatus();
}

cpu::Machine MachineOf(tf::OpKernelContext* context) {
  const auto* pool = context->device()->tensorflow_cpu_worker_threads();
  // tf.data limits parallelism for each thread that it owns.
  return {{std::min(pool->num_threads, tf::GetPerThreadMaxParallelism()),
           [pool](std::function<void()> task) {
             pool->workers->Schedule(std::move(task));
           }}};
}

void* StreamOf(tf::OpKernelContext* context) {
  return context->op_device_context()
      ->stream()
      ->platform_specific_handle()
      .stream;
}

absl::Status ToStatus(cuda::Error error) {
  if (error == nullptr) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat("tf_onehot could not launch its CUDA kernel: ", error));
}

Type ToType(tf::DataType dtype) {
  return static_cast<Type>(absl::c_find(kFixedSizeTypes, dtype) -
                           kFixedSizeTypes);
}

Ids ToIds(const tf::Tensor& indices, int64_t ignore_index) {
  // An id beyond int32 names no class anyway.
  const bool matters = ignore_index >= 0 && ignore_index <= INT32_MAX;
  return {indices.data(), ToType(indices.dtype()),
          matters ? static_cast<int32_t>(ignore_index) : -1};
}

}  // namespace tf_onehot
