// The op that runs a program of program.h, and the products that such a program calls back for.
#include <list>
#include <mutex>

#include "exact/products.h"
#include "exact/program.h"
#include "tensorflow/core/framework/tensor_util.h"
#include "xla/ffi/api/ffi.h"

namespace rlrepro {
namespace {

namespace ffi = xla::ffi;

ffi::Error RunProduct(ffi::BufferR2<ffi::F32> a, ffi::BufferR2<ffi::F32> b,
                      ffi::ResultBufferR2<ffi::F32> out, bool turn_a, bool turn_b) {
  const auto view = [](const auto& buffer, bool turned) {
    return Factor{buffer.typed_data(), buffer.dimensions()[0], buffer.dimensions()[1], turned};
  };
  Multiply(view(a, turn_a), view(b, turn_b), out->typed_data());
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER(kProductHandler, RunProduct,
                       ffi::Ffi::Bind()
                           .Arg<ffi::BufferR2<ffi::F32>>()
                           .Arg<ffi::BufferR2<ffi::F32>>()
                           .Ret<ffi::BufferR2<ffi::F32>>()
                           .Attr<bool>("turn_a")
                           .Attr<bool>("turn_b"));
XLA_FFI_REGISTER_HANDLER(XLA_FFI_GetApi(), kProductCall, "Host", kProductHandler);

Bytes BytesOf(const Tensor& tensor) { return {tensor.data(), tensor.TotalBytes()}; }

// Seeds that train in turn, and a run that is resumed, ask for the same few programs again, and
// compiling one takes seconds. Only the latest are kept, so that a search over settings stays flat.
Program RecentOrCompiled(const std::string& module) {
  constexpr std::size_t kKept = 8;
  static std::mutex mutex;
  // Newest first. Never destroyed, since XLA's own statics may have gone by then.
  static auto& recent = *new std::list<std::pair<std::string, Program>>;
  std::unique_lock lock(mutex);
  for (auto entry = recent.begin(); entry != recent.end(); ++entry) {
    if (entry->first != module) continue;
    recent.splice(recent.begin(), recent, entry);
    return entry->second;
  }
  lock.unlock();
  const Program program = Compile(module);
  lock.lock();
  recent.emplace_front(module, program);
  if (recent.size() > kKept) recent.pop_back();
  return program;
}

// It is compiled when a session first needs it.
class ProgramKernel : public tf::OpKernel {
 public:
  explicit ProgramKernel(tf::OpKernelConstruction* context) : OpKernel(context) {
    const NoDenormals no_denormals;  // constants are folded now
    ReportingTo(context, [&] {
      std::string module;
      Check(context->GetAttr("module", &module));
      Check(context->GetAttr("shapes", &shapes_));
      program_ = RecentOrCompiled(module);
    });
  }

  void Compute(tf::OpKernelContext* context) override {
    const NoDenormals no_denormals;
    ReportingTo(context, [&] {
      std::vector<Tensor> copies;
      std::vector<Bytes> arguments, results;
      for (int i = 0; i < context->num_inputs(); ++i) {
        const Tensor& input = context->input(i);
        arguments.push_back(
            BytesOf(input.IsAligned() ? input : copies.emplace_back(tf::tensor::DeepCopy(input))));
      }
      for (int i = 0; i < context->num_outputs(); ++i) {
        Tensor* output;
        Check(context->allocate_output(i, shapes_.at(i), &output));
        results.push_back(BytesOf(*output));
      }
      Tensor scratch;
      Check(context->allocate_temp(tf::DT_UINT8, {int64_t(program_.scratch_size)}, &scratch));
      program_.run(arguments, results, BytesOf(scratch));
    });
  }

 private:
  std::vector<tf::TensorShape> shapes_;
  Program program_;
};

REGISTER_KERNEL_BUILDER(Name("RlreproProgram").Device(tf::DEVICE_CPU), ProgramKernel);
REGISTER_OP("RlreproProgram")
    .Input("arguments: argument_types")
    .Attr("argument_types: list(type) >= 0")
    .Attr("module: string")
    .Attr("types: list(type) >= 0")
    .Attr("shapes: list(shape)")
    .Output("results: types")
    .SetShapeFn([](InferenceContext* c) {
      std::vector<tf::PartialTensorShape> shapes;
      TF_RETURN_IF_ERROR(c->GetAttr("shapes", &shapes));
      for (int i = 0; i < c->num_outputs(); ++i) {
        ShapeHandle shape;
        TF_RETURN_IF_ERROR(c->MakeShapeFromPartialTensorShape(shapes[i], &shape));
        c->set_output(i, shape);
      }
      return absl::OkStatus();
    });

}  // namespace
}  // namespace rlrepro
