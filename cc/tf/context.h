// What the loops need from TensorFlow: output memory, threads, a stream, types.
#ifndef TF_ONEHOT_CC_TF_CONTEXT_H_
#define TF_ONEHOT_CC_TF_CONTEXT_H_

#include "cc/base/ids.h"
#include "cc/base/machine.h"
#include "cc/encode/cuda/launch.h"
#include "cc/tf/state.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tf_onehot {

#define TF_ONEHOT_DTYPE(name, bytes, dtype) tensorflow::dtype,
constexpr tensorflow::DataType kFixedSizeTypes[] = {
    TF_ONEHOT_FOR_EACH_TYPE(TF_ONEHOT_DTYPE)};
#undef TF_ONEHOT_DTYPE

// For op definitions. A test holds them to the types that Python accepts.
#define TF_ONEHOT_FLOATS "half, bfloat16, float, double"
#define TF_ONEHOT_REALS                                      \
  "bool, int8, uint8, int16, uint16, int32, uint32, int64, " \
  "uint64, " TF_ONEHOT_FLOATS
#define TF_ONEHOT_NUMBERS TF_ONEHOT_REALS ", complex64, complex128"

// Whether this is the number of one of `TF_ONEHOT_FLOATS`.
inline bool IsFloat(int64_t dtype) {
  return dtype == tensorflow::DT_HALF || dtype == tensorflow::DT_BFLOAT16 ||
         dtype == tensorflow::DT_FLOAT || dtype == tensorflow::DT_DOUBLE;
}

// Every kernel derives from this, so that `kernel_runs()` counts it.
class Kernel : public tensorflow::OpKernel {
 public:
  explicit Kernel(tensorflow::OpKernelConstruction* context)
      : OpKernel(context), runs_(RunsOf(type_string())) {}

  void Compute(tensorflow::OpKernelContext* context) final {
    ++runs_;
    Run(context);
  }

 private:
  virtual void Run(tensorflow::OpKernelContext* context) = 0;

  std::atomic<int64_t>& runs_;
};

using Dims = absl::InlinedVector<int64_t, 6>;

Dims DimsOf(const tensorflow::Tensor& tensor);

// Allocates an output, or says why it cannot. On CPU, large outputs come from
// the buffer cache.
absl::Status AllocateOutput(tensorflow::OpKernelContext* context, bool on_gpu,
                            const Dims& dims, tensorflow::Tensor** output,
                            int index = 0);

// The intra-op threads.
cpu::Machine MachineOf(tensorflow::OpKernelContext* context);

void* StreamOf(tensorflow::OpKernelContext* context);

absl::Status ToStatus(cuda::Error error);

// `dtype` is one of `kFixedSizeTypes`.
Type ToType(tensorflow::DataType dtype);

Ids ToIds(const tensorflow::Tensor& indices, int64_t ignore_index);

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_TF_CONTEXT_H_
