// The op of the lazy optimizers. cc/update/update.h says what it computes.
#include "cc/update/update.h"

#include <cstring>
#include <list>

#include "absl/algorithm/container.h"
#include "cc/tf/arguments.h"
#include "cc/tf/context.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tf_onehot {
namespace {

namespace tf = tensorflow;
using tf::OpKernelConstruction;
using tf::OpKernelContext;
using tf::Tensor;

REGISTER_OP("TfOnehot>UpdateRows")
    .Input("gradient: T")
    .Input("rows: N * int64")
    .Input("numbers: T")
    .Input("variables: M * resource")
    .Attr("rule: {'adam', 'amsgrad', 'adagrad', 'ftrl'}")
    .Attr("T: {float, double}")
    .Attr("N: int >= 0")
    .Attr("M: int >= 2")
    .Output("done: bool")
    .SetShapeFn(tf::shape_inference::ScalarShape)
    .Doc(R"doc(
Takes an optimizer's step, in place, on each row whose gradient is not all zero.

rows: None, or the row that each of the gradient's is for, as `RowGradient`
  lists them.
numbers: The rule's.
variables: A matrix, and then its slots.
done: True. The stock form gives False, on which stock ops take the step.
)doc");

class UpdateRowsOp : public Kernel {
 public:
  explicit UpdateRowsOp(OpKernelConstruction* context) : Kernel(context) {
    std::string name;
    OP_REQUIRES_OK(context, context->GetAttr("rule", &name));
    constexpr const char* kNames[] = {"adam", "amsgrad", "adagrad", "ftrl"};
    rule_ = static_cast<cpu::Rule>(absl::c_find(kNames, name) - kNames);
  }

 private:
  void Run(OpKernelContext* context) override {
    Tensor* done;
    OP_REQUIRES_OK(context, context->allocate_output(0, {}, &done));
    done->scalar<bool>()() = true;
    OP_REQUIRES_OK(context, context->input_dtype(0) == tf::DT_FLOAT
                                ? Step<float>(context)
                                : Step<double>(context));
  }

  // How many of `rows` come before the filling.
  static absl::StatusOr<int64_t> CountRows(const Tensor& rows,
                                           const Tensor& gradient,
                                           int64_t height) {
    if (rows.dims() != 1 || rows.dim_size(0) != gradient.dim_size(0)) {
      return Invalid("`rows` must have one for each of the gradient's ",
                     gradient.dim_size(0), ", got shape ",
                     rows.shape().DebugString());
    }
    const int64_t* const all = rows.flat<int64_t>().data();
    int64_t count = rows.NumElements();
    while (count > 0 && all[count - 1] == -1) --count;
    for (int64_t i = 0, before = -1; i < count; before = all[i++]) {
      if (all[i] > before && all[i] < height) continue;
      return Invalid("`rows` must ascend within [0, ", height, "), got ",
                     all[i], " at [", i, "]");
    }
    return count;
  }

  // Whoever still holds a value that was read must not see it change.
  static absl::Status MakeWritable(OpKernelContext* context, Tensor* value) {
    if (value->NumElements() == 0 || value->RefCountIsOne())
      return absl::OkStatus();
    tf::AllocatorAttributes attributes;
    attributes.set_gpu_compatible(true);
    attributes.set_nic_compatible(true);
    Tensor copy;
    TF_RETURN_IF_ERROR(context->allocate_temp(value->dtype(), value->shape(),
                                              &copy, attributes));
    memcpy(copy.data(), value->data(), value->TotalBytes());
    *value = std::move(copy);
    return absl::OkStatus();
  }

  template <typename T>
  absl::Status Step(OpKernelContext* context) {
    tf::OpInputList rows, handles;
    TF_RETURN_IF_ERROR(context->input_list("rows", &rows));
    TF_RETURN_IF_ERROR(context->input_list("variables", &handles));
    const Tensor &gradient = context->input(0),
                 &numbers = context->input(1 + rows.size());
    if (rows.size() > 1 || handles.size() != MatricesOf(rule_) ||
        numbers.NumElements() != NumbersOf(rule_)) {
      return Invalid("this `rule` takes at most one list of `rows`, ",
                     NumbersOf(rule_), " `numbers` and ", MatricesOf(rule_),
                     " `variables`, got ", rows.size(), ", ",
                     numbers.NumElements(), " and ", handles.size());
    }

    std::vector<tf::core::RefCountPtr<tf::Var>> variables(handles.size());
    std::vector<tf::Var*> ordered;
    for (int i = 0; i < handles.size(); ++i) {
      if (handles[i].NumElements() != 1)
        return CheckScalar("variables", handles[i]);
      TF_RETURN_IF_ERROR(tf::LookupResource(
          context, handles[i].flat<tf::ResourceHandle>()(0), &variables[i]));
      ordered.push_back(variables[i].get());
    }
    absl::c_sort(ordered);  // As all of TensorFlow does to lock them.
    if (absl::c_adjacent_find(ordered) != ordered.end()) {
      return Invalid("`variables` must be distinct, got one twice");
    }
    std::list<tf::ScopedUnlockUnrefVar> locks;
    for (tf::Var* each : ordered) {
      each->Ref();
      locks.emplace_back(each);
    }

    const tf::TensorShape shape = variables[0]->tensor()->shape();
    for (const auto& each : variables) {
      const Tensor& value = *each->tensor();
      if (!each->is_initialized || value.dtype() != gradient.dtype() ||
          value.dims() != 2 || value.shape() != shape) {
        return Invalid(
            "`variables` must be initialised matrices of one shape and of the "
            "gradient's type, got ",
            each->DebugString());
      }
    }
    if (gradient.dims() != 2 || gradient.dim_size(1) != shape.dim_size(1) ||
        (rows.size() == 0 && gradient.shape() != shape)) {
      return Invalid("`gradient` must fit a variable of shape ",
                     shape.DebugString(), ", got shape ",
                     gradient.shape().DebugString());
    }
    cpu::UpdateJob<T> job = {rule_,
                             numbers.flat<T>().data(),
                             gradient.dim_size(0),
                             gradient.dim_size(1),
                             static_cast<const T*>(gradient.data()),
                             nullptr,
                             {}};
    if (rows.size() == 1) {
      const absl::StatusOr<int64_t> count =
          CountRows(rows[0], gradient, shape.dim_size(0));
      if (!count.ok()) return count.status();
      job.count = *count;
      job.rows = rows[0].flat<int64_t>().data();
    }
    if (gradient.NumElements() == 0) return absl::OkStatus();
    for (int i = 0; i < handles.size(); ++i) {
      TF_RETURN_IF_ERROR(MakeWritable(context, variables[i]->tensor()));
      // After a stock gather or scatter, each read would copy all of it.
      variables[i]->copy_on_read_mode = false;
      job.matrices[i] = static_cast<T*>(variables[i]->tensor()->data());
    }
    cpu::Update(MachineOf(context), job);
    return absl::OkStatus();
  }

  cpu::Rule rule_;
};

REGISTER_KERNEL_BUILDER(Name("TfOnehot>UpdateRows").Device(tf::DEVICE_CPU),
                        UpdateRowsOp);

}  // namespace
}  // namespace tf_onehot
