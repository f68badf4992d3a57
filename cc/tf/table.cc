// The op of `OneHotTable`.
#include "cc/table/look_up.h"
#include "cc/tf/arguments.h"
#include "cc/tf/context.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::OpKernelContext;
using tf::Tensor;

REGISTER_OP("TfOnehot>LookUp")
    .Input("keys: int64")
    .Input("known: int64")
    .Input("ids: int64")
    .Output("found: int64")
    .SetShapeFn(tf::shape_inference::UnchangedShape)
    .Doc(R"doc(
Gives each key its id, or -1 if it is not known.

keys: Numbers of any shape.
known: A vector of one or more numbers, in rising order.
ids: The id of each of those.
)doc");

class LookUpOp : public Kernel {
 public:
  using Kernel::Kernel;

  void Run(OpKernelContext* context) override {
    const Tensor &keys = context->input(0), &known = context->input(1),
                 &ids = context->input(2);
    OP_REQUIRES(
        context,
        known.dims() == 1 && known.NumElements() > 0 && known.IsSameSize(ids),
        Invalid("`known` and `ids` must be vectors of one length, 1 or more, "
                "got shapes ",
                known.shape().DebugString(), " and ",
                ids.shape().DebugString()));
    Tensor* found;
    OP_REQUIRES_OK(context,
                   AllocateOutput(context, false, DimsOf(keys), &found));
    if (keys.NumElements() == 0) return;
    cpu::LookUp(MachineOf(context).threads,
                {keys.flat<int64_t>().data(), keys.NumElements(),
                 known.flat<int64_t>().data(), ids.flat<int64_t>().data(),
                 known.NumElements(), found->flat<int64_t>().data()});
  }
};

REGISTER_KERNEL_BUILDER(Name("TfOnehot>LookUp").Device(tf::DEVICE_CPU),
                        LookUpOp);

}  // namespace
}  // namespace tf_onehot
