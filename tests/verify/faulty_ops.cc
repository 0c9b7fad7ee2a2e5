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

// Ops that take only some calls, as real ones do. Each kernel is a function.

using Context = tf::OpKernelContext;
using tf::shape_inference::DimensionHandle;
using tf::shape_inference::ShapeHandle;

template <void (*compute)(Context*, int)>
class Function : public tf::OpKernel {
 public:
  explicit Function(tf::OpKernelConstruction* context) : OpKernel(context) {
    if (context->HasAttr("k")) OP_REQUIRES_OK(context, context->GetAttr("k", &k_));
  }
  void Compute(Context* context) override { compute(context, k_); }

 private:
  int k_ = 1;
};

#define KERNEL(name, compute) REGISTER_KERNEL_BUILDER(Name(name).Device(tf::DEVICE_CPU), Function<compute>)
#define NEEDS(condition, message) OP_REQUIRES(c, condition, absl::InvalidArgumentError(message))

const float* In(Context* c, int index) { return c->input(index).flat<float>().data(); }

template <typename Value>
void Out(Context* c, const tf::TensorShape& shape, Value value) {
  tf::Tensor* output = nullptr;
  OP_REQUIRES_OK(c, c->allocate_output(0, shape, &output));
  for (int64_t i = 0; i < shape.num_elements(); ++i) output->flat<float>()(i) = value(i);
}

void TimesK(Context* c, int k) { Out(c, c->input(0).shape(), [&](auto i) { return k * In(c, 0)[i]; }); }
REGISTER_OP("TimesK").Input("x: float").Output("y: float").Attr("k: int = 1").SetShapeFn(UnchangedShape);
KERNEL("TimesK", TimesK);

void Red(Context* c, int) {
  const tf::Tensor& x = c->input(0);
  NEEDS(x.dims() == 3 && x.dim_size(2) == 3, "no RGB image");
  Out(c, {x.dim_size(0), x.dim_size(1)}, [&](auto i) { return In(c, 0)[3 * i]; });
}
REGISTER_OP("Red").Input("x: float").Output("y: float").SetShapeFn([](InferenceContext* c) {
  ShapeHandle x;
  TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 3, &x));
  c->set_output(0, c->Matrix(c->Dim(x, 1), c->Dim(x, 0)));
  return absl::OkStatus();
});
KERNEL("Red", Red);

void Flat(Context* c, int) { Out(c, {c->input(0).NumElements()}, [&](auto i) { return In(c, 0)[i]; }); }
REGISTER_OP("Flat").Input("x: float").Output("y: float").SetShapeFn(tf::shape_inference::UnknownShape);
KERNEL("Flat", Flat);

void LessFirst(Context* c, int) {
  const volatile float first = In(c, 0)[0];
  Out(c, c->input(0).shape(), [&](auto i) { return In(c, 0)[i] - first; });
}
REGISTER_OP("LessFirst").Input("x: float").Output("y: float").SetShapeFn(UnchangedShape);
KERNEL("LessFirst", LessFirst);

void Weighted(Context* c, int) {
  NEEDS(c->input(0).shape() == c->input(1).shape(), "the shapes differ");
  Out(c, c->input(0).shape(), [&](auto i) { return In(c, 0)[i] * In(c, 1)[i]; });
}
REGISTER_OP("Weighted").Input("x: float").Input("w: float").Output("y: float").SetShapeFn(UnchangedShape);
KERNEL("Weighted", Weighted);

// Its shape function states the boxes' width and the ranks; only its kernel states the rest.
void Picky(Context* c, int k) {
  const tf::Tensor &image = c->input(0), &boxes = c->input(1), &rows = c->input(3);
  NEEDS(image.dims() == 4 && image.dim_size(3) == 2, "the image needs two channels");
  NEEDS(rows.dims() == 1 && rows.dim_size(0) == boxes.dim_size(0), "each box needs a row");
  NEEDS(c->input(4).scalar<int>()() == 2, "the mode is not supported");
  NEEDS(k % 2, "k is even");
  Out(c, {boxes.dim_size(0)}, [&](auto i) { return In(c, 1)[4 * i] * In(c, 2)[0]; });
}
REGISTER_OP("Picky").Input("image: float").Input("boxes: float").Input("gain: float")
    .Input("rows: int32").Input("mode: int32").Output("y: float").Attr("k: int")
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle boxes, scalar;
      DimensionHandle width;
      TF_RETURN_IF_ERROR(c->WithRank(c->input(1), 2, &boxes));
      TF_RETURN_IF_ERROR(c->WithValue(c->Dim(boxes, 1), 4, &width));
      TF_RETURN_IF_ERROR(c->WithRank(c->input(2), 0, &scalar));
      TF_RETURN_IF_ERROR(c->WithRank(c->input(4), 0, &scalar));
      c->set_output(0, c->Vector(c->Dim(boxes, 0)));
      return absl::OkStatus();
    });
KERNEL("Picky", Picky);

void Locked(Context* c, int) {
  NEEDS(c->input(0).NumElements() == 1 && In(c, 0)[0] > 100, "no");
  Out(c, {}, [&](auto) { return In(c, 0)[0]; });
}
REGISTER_OP("Locked").Input("x: float").Output("y: float").SetShapeFn(tf::shape_inference::ScalarShape);
KERNEL("Locked", Locked);
