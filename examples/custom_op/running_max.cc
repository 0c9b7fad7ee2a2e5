// A custom op: the largest value so far, along the last axis.

#include <algorithm>

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tf = tensorflow;

REGISTER_OP("Example>RunningMax")
    .Input("values: T")
    .Output("peaks: T")
    .Attr("reverse: bool = false")
    .Attr("T: {float, int32}")
    .SetShapeFn(tf::shape_inference::UnchangedShape)
    .Doc(R"(
The largest value so far, along the last axis.

values: Of rank 1 or more.
reverse: Whether to start from the end.
)");

template <typename T>
class RunningMax : public tf::OpKernel {
 public:
  explicit RunningMax(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("reverse", &reverse_));
  }

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    OP_REQUIRES(context, input.dims() > 0, absl::InvalidArgumentError("values has no axis"));
    tf::Tensor* output = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, input.shape(), &output));
    const auto values = input.flat_inner_dims<T>();
    auto peaks = output->flat_inner_dims<T>();
    const int64_t length = values.dimension(1);
    for (int64_t row = 0; row < values.dimension(0); ++row) {
      T peak{};
      for (int64_t step = 0; step < length; ++step) {
        const int64_t at = reverse_ ? length - 1 - step : step;
        peaks(row, at) = peak = step ? std::max(peak, values(row, at)) : values(row, at);
      }
    }
  }

 private:
  bool reverse_;
};

REGISTER_KERNEL_BUILDER(Name("Example>RunningMax").Device(tf::DEVICE_CPU).TypeConstraint<float>("T"),
                        RunningMax<float>);
REGISTER_KERNEL_BUILDER(Name("Example>RunningMax").Device(tf::DEVICE_CPU).TypeConstraint<int>("T"),
                        RunningMax<int>);
