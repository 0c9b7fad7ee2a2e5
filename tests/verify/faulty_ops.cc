// One sound op, and ops that each have one planted fault. All are meant to square their input.

#include <atomic>
#include <cmath>

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tf = tensorflow;
using tf::shape_inference::InferenceContext;
using tf::shape_inference::UnchangedShape;

enum Fault { kNone, kNan, kChangesInput, kTwoAnswers };

template <Fault fault>
class Square : public tf::OpKernel {
 public:
  explicit Square(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("scale", &scale_));
  }

  void Compute(tf::OpKernelContext* context) override {
    static std::atomic<int> calls{0};
    tf::Tensor input = context->input(0);
    tf::Tensor* output = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, input.shape(), &output));
    auto x = input.flat<float>();
    auto y = output->flat<float>();
    const float drift = fault == kTwoAnswers ? 0.01f * (calls++ % 3) : 0;
    for (int64_t i = 0; i < x.size(); ++i) {
      y(i) = scale_ * (fault == kNan ? std::exp(2 * std::log(x(i))) : x(i) * x(i)) + drift;
      if (fault == kChangesInput) x(i) = y(i);
    }
  }

 private:
  float scale_;
};

auto Swapped(InferenceContext* c) {
  if (c->Rank(c->input(0)) != 2) return UnchangedShape(c);
  c->set_output(0, c->Matrix(c->Dim(c->input(0), 1), c->Dim(c->input(0), 0)));
  return absl::OkStatus();
}

#define SQUARE(name, fault, shape)                                                           \
  REGISTER_OP(name).Input("x: float").Output("y: float").Attr("scale: float = 1.5").SetShapeFn( \
      shape);                                                                                \
  REGISTER_KERNEL_BUILDER(Name(name).Device(tf::DEVICE_CPU), Square<fault>)

SQUARE("SoundSquare", kNone, UnchangedShape);
SQUARE("LargeGradient", kNone, UnchangedShape);
SQUARE("GradientWithoutSign", kNone, UnchangedShape);
SQUARE("GradientWithoutAttr", kNone, UnchangedShape);
SQUARE("GradientThatRaises", kNone, UnchangedShape);
SQUARE("PlainRegistration", kNone, UnchangedShape);
SQUARE("SoundLowering", kNone, UnchangedShape);
SQUARE("OtherLowering", kNone, UnchangedShape);
SQUARE("SwappedShape", kNone, Swapped);
SQUARE("MakesNan", kNan, UnchangedShape);
SQUARE("ChangesInput", kChangesInput, UnchangedShape);
SQUARE("TwoAnswers", kTwoAnswers, UnchangedShape);
