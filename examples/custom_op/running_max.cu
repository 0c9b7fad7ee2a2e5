// The GPU's kernel for the op in running_max.cc. Each thread takes one row.

#define EIGEN_USE_GPU

#include "tensorflow/core/framework/op_kernel.h"

namespace tf = tensorflow;

namespace {

constexpr int kThreadsPerBlock = 128;

__global__ void Scan(const float* values, float* peaks, int64_t rows, int64_t length, bool reverse) {
  const int64_t row = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float peak = 0;
  for (int64_t step = 0; step < length; ++step) {
    const int64_t at = row * length + (reverse ? length - 1 - step : step);
    peaks[at] = peak = !step || peak < values[at] ? values[at] : peak;
  }
}

class RunningMaxOnGpu : public tf::OpKernel {
 public:
  explicit RunningMaxOnGpu(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("reverse", &reverse_));
  }

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    OP_REQUIRES(context, input.dims() > 0, absl::InvalidArgumentError("values has no axis"));
    tf::Tensor* output = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, input.shape(), &output));
    if (input.NumElements() == 0) return;  // a launch needs at least one block
    const int64_t length = input.dim_size(input.dims() - 1);
    const int64_t rows = input.NumElements() / length;
    const int blocks = (rows + kThreadsPerBlock - 1) / kThreadsPerBlock;
    Scan<<<blocks, kThreadsPerBlock, 0, context->eigen_gpu_device().stream()>>>(
        input.flat<float>().data(), output->flat<float>().data(), rows, length, reverse_);
    const cudaError_t error = cudaGetLastError();
    OP_REQUIRES(context, error == cudaSuccess, absl::InternalError(cudaGetErrorString(error)));
  }

 private:
  bool reverse_;
};

}  // namespace

REGISTER_KERNEL_BUILDER(Name("Example>RunningMax").Device(tf::DEVICE_GPU).TypeConstraint<float>("T"),
                        RunningMaxOnGpu);
