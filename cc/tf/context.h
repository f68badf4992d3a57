// What the loops need from TensorFlow: output memory, threads, a stream, types.
#ifndef TF_ONEHOT_CC_TF_CONTEXT_H_
#define TF_ONEHOT_CC_TF_CONTEXT_H_

#include "cc/base/ids.h"
#include "cc/encode/cpu/encode.h"
#include "cc/encode/cuda/launch.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tf_onehot {

// In the order of `Type`.
constexpr tensorflow::DataType kFixedSizeTypes[] = {
    tensorflow::DT_BOOL,   tensorflow::DT_INT8,      tensorflow::DT_UINT8,
    tensorflow::DT_INT16,  tensorflow::DT_UINT16,    tensorflow::DT_INT32,
    tensorflow::DT_UINT32, tensorflow::DT_INT64,     tensorflow::DT_UINT64,
    tensorflow::DT_HALF,   tensorflow::DT_BFLOAT16,  tensorflow::DT_FLOAT,
    tensorflow::DT_DOUBLE, tensorflow::DT_COMPLEX64, tensorflow::DT_COMPLEX128};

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
