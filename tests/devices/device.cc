// A PluggableDevice of type GPU that works on host memory, so that tests have a second device on
// any machine. Its kernels are for float32: those of Square, Neg and Relu are right, that of Abs is
// wrong, and that of Floor fails.
//
// It appends a line for each allocation and each kernel call to the file in TFOPS_DEVICE_LOG.

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <string>
#include <type_traits>
#include <vector>

#include "tensorflow/c/experimental/stream_executor/stream_executor.h"
#include "tensorflow/c/kernels.h"

namespace {

constexpr int64_t kMemoryBytes = int64_t{1} << 30;

void Log(const char* event, const std::string& detail) {
  const char* path = std::getenv("TFOPS_DEVICE_LOG");
  if (FILE* file = path ? std::fopen(path, "a") : nullptr) {
    std::fprintf(file, "%s %s\n", event, detail.c_str());
    std::fclose(file);
  }
}

void* Allocate(uint64_t size) { return std::aligned_alloc(256, (size / 256 + 1) * 256); }

// All work is done when its call returns, so streams, events and timers have nothing to do.
const auto nothing = [](auto...) {};
const auto handle = [](auto, auto* made, auto) {
  static char any;
  *made = reinterpret_cast<std::remove_reference_t<decltype(*made)>>(&any);
};

void FillMemory(SP_StreamExecutor* e) {
  e->allocate = [](auto, uint64_t size, auto, SP_DeviceMemoryBase* memory) {
    Log("allocate", std::to_string(size));
    *memory = {SP_DEVICE_MEMORY_BASE_STRUCT_SIZE, nullptr, Allocate(size), size, 0};
  };
  e->deallocate = [](auto, auto* memory) { std::free(memory->opaque); };
  e->host_memory_allocate = [](auto, uint64_t size) { return Allocate(size); };
  e->host_memory_deallocate = [](auto, void* memory) { std::free(memory); };
  e->get_allocator_stats = [](auto...) -> TF_Bool { return false; };
  e->device_memory_usage = [](auto, int64_t* free, int64_t* total) -> TF_Bool {
    *free = *total = kMemoryBytes;
    return true;
  };
  e->sync_memcpy_dtoh = [](auto, auto to, auto from, auto size, auto) {
    std::memcpy(to, from->opaque, size);
  };
  e->sync_memcpy_htod = [](auto, auto to, auto from, auto size, auto) {
    std::memcpy(to->opaque, from, size);
  };
  e->sync_memcpy_dtod = [](auto, auto to, auto from, auto size, auto) {
    std::memcpy(to->opaque, from->opaque, size);
  };
  e->memcpy_dtoh = [](auto, auto, auto to, auto from, auto size, auto) {
    std::memcpy(to, from->opaque, size);
  };
  e->memcpy_htod = [](auto, auto, auto to, auto from, auto size, auto) {
    std::memcpy(to->opaque, from, size);
  };
  e->memcpy_dtod = [](auto, auto, auto to, auto from, auto size, auto) {
    std::memcpy(to->opaque, from->opaque, size);
  };
  e->mem_zero = [](auto, auto, auto to, auto size, auto) { std::memset(to->opaque, 0, size); };
  e->memset = [](auto, auto, auto to, auto pattern, auto size, auto) {
    std::memset(to->opaque, pattern, size);
  };
  e->memset32 = [](auto, auto, auto to, uint32_t pattern, auto size, auto) {
    for (uint64_t i = 0; i < size / 4; ++i) static_cast<uint32_t*>(to->opaque)[i] = pattern;
  };
}

void FillStreams(SP_StreamExecutor* e) {
  e->create_stream = handle;
  e->create_event = handle;
  e->create_timer = handle;
  e->destroy_stream = nothing;
  e->destroy_event = nothing;
  e->destroy_timer = nothing;
  e->create_stream_dependency = nothing;
  e->get_stream_status = nothing;
  e->record_event = nothing;
  e->wait_for_event = nothing;
  e->start_timer = nothing;
  e->stop_timer = nothing;
  e->block_host_for_event = nothing;
  e->block_host_until_done = nothing;
  e->synchronize_all_activity = nothing;
  e->get_event_status = [](auto...) { return SE_EVENT_COMPLETE; };
  e->host_callback = [](auto, auto, SE_StatusCallbackFn callback, void* argument) -> TF_Bool {
    TF_Status* status = TF_NewStatus();
    callback(argument, status);
    TF_DeleteStatus(status);
    return true;
  };
}

struct Kernel {
  const char* op;
  float (*function)(float);  // null for the one that fails
};

constexpr Kernel kKernels[] = {
    {"Square", [](float x) { return x * x; }},
    {"Neg", [](float x) { return -x; }},
    {"Relu", [](float x) { return x < 0 ? 0 : x; }},
    {"Abs", [](float x) { return std::fabs(x) + 0.25f; }},
    {"Floor", nullptr},
};

void Compute(const Kernel& kernel, TF_OpKernelContext* context) {
  Log("kernel", kernel.op);
  TF_Status* status = TF_NewStatus();
  TF_Tensor *x = nullptr, *y = nullptr;
  if (kernel.function) {
    TF_GetInput(context, 0, &x, status);
  } else {
    TF_SetStatus(status, TF_INTERNAL, "the launch failed");
  }
  if (TF_GetCode(status) == TF_OK) {
    std::vector<int64_t> shape;
    for (int axis = 0; axis < TF_NumDims(x); ++axis) shape.push_back(TF_Dim(x, axis));
    y = TF_AllocateOutput(context, 0, TF_FLOAT, shape.data(), shape.size(), TF_TensorByteSize(x),
                          status);
  }
  if (TF_GetCode(status) == TF_OK) {
    const auto* from = static_cast<const float*>(TF_TensorData(x));
    auto* to = static_cast<float*>(TF_TensorData(y));
    for (int64_t i = 0; i < TF_TensorElementCount(x); ++i) to[i] = kernel.function(from[i]);
  } else {
    TF_OpKernelContext_Failure(context, status);
  }
  TF_DeleteTensor(x);
  TF_DeleteTensor(y);
  TF_DeleteStatus(status);
}

template <size_t index = 0>
void RegisterKernels(TF_Status* status) {
  if constexpr (index < std::size(kKernels)) {
    const char* op = kKernels[index].op;
    const auto compute = [](void*, auto* context) { Compute(kKernels[index], context); };
    TF_KernelBuilder* builder = TF_NewKernelBuilder(op, "GPU", nullptr, compute, nullptr);
    TF_KernelBuilder_TypeConstraint(builder, "T", TF_FLOAT, status);
    TF_RegisterKernelBuilder(op, builder, status);
    RegisterKernels<index + 1>(status);
  }
}

}  // namespace

extern "C" void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status*) {
  params->platform->name = "TFOPS_TEST";
  params->platform->type = "GPU";
  params->platform->use_bfc_allocator = true;
  params->destroy_platform = nothing;
  params->destroy_platform_fns = nothing;

  SP_PlatformFns* p = params->platform_fns;
  p->get_device_count = [](auto, int* count, auto) { *count = 1; };
  p->create_device = [](auto, SE_CreateDeviceParams* made, auto) {
    made->device->ordinal = made->ordinal;
    made->device->hardware_name = "the test device";
  };
  p->create_stream_executor = [](auto, SE_CreateStreamExecutorParams* made, auto) {
    FillMemory(made->stream_executor);
    FillStreams(made->stream_executor);
  };
  p->create_timer_fns = [](auto, SP_TimerFns* timer, auto) {
    timer->nanoseconds = [](auto) { return uint64_t{0}; };
  };
  p->create_device_fns = nothing;
  p->destroy_device = nothing;
  p->destroy_device_fns = nothing;
  p->destroy_stream_executor = nothing;
  p->destroy_timer_fns = nothing;
}

extern "C" void TF_InitKernel() {
  TF_Status* status = TF_NewStatus();
  RegisterKernels(status);
  TF_DeleteStatus(status);
}
