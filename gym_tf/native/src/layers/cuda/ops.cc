// The GPU kernels of the ops that layers/ops.cc declares. Load that library first.
#include "common/op_support.h"
#include "layers/cuda/kernels.h"
#include "layers/indexed_shapes.h"
#include "xla/stream_executor/stream.h"

namespace rlrepro {
namespace {

// TensorFlow has made its own context current, and orders all of a device's work on this stream.
// Only the tests, which run the kernels on the host, have no such context.
cuda::Operands OperandsOf(const Call& call, float* y) {
  const tf::DeviceContext* device = call.context()->op_device_context();
  auto* stream = device ? device->stream() : nullptr;
  return {call.Values<float>(0),
          call.Values<float>(1),
          call.Values<int32_t>(2),
          y,
          call.Input(0).dim_size(0),
          stream ? stream->platform_specific_handle().stream : nullptr};
}

void CheckLaunch(const char* error) {
  if (error) Check(absl::InternalError(absl::StrCat("CUDA: ", error)));
}

void IndexedMatmul(const Call& call) {
  MatMulShape shape;
  Check(shape.Read(call.Input(0), call.Input(1), call.Input(2)));
  float* y = call.Output<float>(0, shape.output);
  // Freed on return, but whatever takes its place runs later on the same stream.
  Tensor scratch;
  const int64_t size = cuda::ScratchSize(shape.entries, shape.rows, shape.inputs, shape.units);
  Check(call.context()->allocate_temp(tf::DT_FLOAT, tf::TensorShape({size}), &scratch));
  CheckLaunch(cuda::Matmul(OperandsOf(call, y), shape.rows, shape.inputs, shape.units,
                           static_cast<float*>(scratch.data())));
}

void IndexedConv(const Call& call) {
  const Tensor &x = call.Input(0), &w = call.Input(1);
  const auto window = ReadWindow(x, w, call.Input(2), call.Attribute<int>("stride"),
                                 call.Attribute<bool>("same"));
  Check(window.status());
  const int64_t units = w.dim_size(4);
  float* y =
      call.Output<float>(0, {x.dim_size(0), window->rows.outputs, window->columns.outputs, units});
  CheckLaunch(cuda::Convolve(OperandsOf(call, y), *window, units));
}

void Activate(const Call& call) {
  const Tensor &x = call.Input(0), &affine = call.Input(1);
  Require(x.dims() >= 2 && affine.dims() == 3 && affine.dim_size(1) == 3 &&
              affine.dim_size(2) == x.dim_size(x.dims() - 1),
          "give x as [n, ..., units], and affine as [bank, 3, units]");
  Check(CheckIndex(x, affine, call.Input(2)));
  const Activation activation = ParseActivation(call.Attribute<std::string>("activation"));
  float* y = call.Output<float>(0, x.shape());
  if (x.NumElements() == 0) return;
  CheckLaunch(cuda::Activate(OperandsOf(call, y), x.NumElements() / x.dim_size(0),
                             affine.dim_size(2), activation));
}

// The index stays on the host, where it can be checked without waiting for the device.
#define RLREPRO_GPU_KERNEL(name)                                                           \
  REGISTER_KERNEL_BUILDER(Name("Rlrepro" #name).Device(tf::DEVICE_GPU).HostMemory("index"), \
                          CpuKernel<name>)

RLREPRO_GPU_KERNEL(IndexedMatmul);
RLREPRO_GPU_KERNEL(IndexedConv);
RLREPRO_GPU_KERNEL(Activate);

}  // namespace
}  // namespace rlrepro
