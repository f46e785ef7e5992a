#include "exact/program.h"

#include <stdexcept>

// XLA's collectives bring in a header that GCC 12 rejects, and are used only through a pointer.
#define XLA_BACKENDS_CPU_COLLECTIVES_CPU_COLLECTIVES_H_
namespace xla::cpu {
class CpuCollectives;
}
#include "xla/backends/cpu/nanort/nanort_client.h"
#include "xla/debug_options_flags.h"

namespace rlrepro {
namespace {

using Executable = xla::cpu::NanoRtExecutable;

bool IsMatrix(const xla::ShapeProto& shape) {
  return shape.element_type() == xla::F32 && shape.dimensions_size() == 2;
}

// XLA hands larger products to libraries, which choose their kernels and blocks as they run.
void UseOurProducts(xla::HloComputationProto& computation) {
  absl::flat_hash_map<int64_t, xla::ShapeProto> shapes;
  for (const auto& instruction : computation.instructions()) {
    shapes[instruction.id()] = instruction.shape();
  }
  for (auto& dot : *computation.mutable_instructions()) {
    if (dot.opcode() != "dot" || !IsMatrix(dot.shape())) continue;
    const auto &a = shapes.at(dot.operand_ids(0)), &b = shapes.at(dot.operand_ids(1));
    const auto& axes = dot.dot_dimension_numbers();
    if (!IsMatrix(a) || !IsMatrix(b) || axes.lhs_contracting_dimensions_size() != 1) continue;
    dot.set_backend_config(absl::StrFormat("{turn_a = %v, turn_b = %v}",
                                           axes.lhs_contracting_dimensions(0) == 0,
                                           axes.rhs_contracting_dimensions(0) == 1));
    dot.set_opcode("custom-call");
    dot.set_custom_call_target(kProductCall);
    dot.set_custom_call_api_version(xla::API_VERSION_TYPED_FFI);
    dot.set_constrain_layout(true);
    for (auto* shape : {&(*dot.add_operand_shapes_with_layout() = a),
                        &(*dot.add_operand_shapes_with_layout() = b), dot.mutable_shape()}) {
      shape->mutable_layout()->clear_minor_to_major();
      for (const int axis : {1, 0}) shape->mutable_layout()->add_minor_to_major(axis);
    }
    dot.clear_dot_dimension_numbers();
    dot.clear_precision_config();
  }
}

void Configure(xla::HloModuleConfig& config) {
  xla::DebugOptions options = xla::DefaultDebugOptionsIgnoringFlags();
  // Intel's and AMD's approximate instructions, such as rsqrtps, give different bits.
  options.set_xla_cpu_enable_platform_dependent_math(false);
  options.clear_xla_cpu_experimental_ynn_fusion_type();
  options.set_xla_cpu_use_xnnpack(false);
  options.set_xla_cpu_use_onednn(false);
  options.set_xla_cpu_multi_thread_eigen(false);
  config.set_debug_options(options);
  config.set_intra_op_parallelism_threads(1);  // or loops are cut by the number of cores
  config.mutable_entry_computation_layout()->SetToDefaultLayout();
}

void Run(Executable& executable, const std::vector<Bytes>& arguments,
         const std::vector<Bytes>& results, Bytes scratch) {
  std::vector<Executable::Argument> in;
  std::vector<Executable::Result> out;
  for (const auto [data, size] : arguments) in.emplace_back(static_cast<const void*>(data), size);
  for (const auto [data, size] : results) out.emplace_back(data, size);
  static const xla::ffi::ExecutionContext context;  // without one, no custom call is made
  Executable::ExecuteOptions options;
  options.set_ffi_context(&context);
  const auto done =
      executable.Execute(in, out, {static_cast<std::byte*>(scratch.data), scratch.size}, options);
  tsl::BlockUntilReady(done);
  if (done.IsError()) throw std::runtime_error(done.GetError().ToString());
}

}  // namespace

Program Compile(const std::string& serialised) {
  xla::HloModuleProto module;
  if (!module.ParseFromString(serialised)) throw std::invalid_argument("the module is not HLO");
  for (auto& computation : *module.mutable_computations()) UseOurProducts(computation);
  xla::Compiler::CompileOptions options;
  options.cpu_target_config.emplace(
      xla::cpu::TargetMachineOptions("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma"));
  auto compiled =
      xla::cpu::NanoRtClient(Configure).Compile(xla::XlaComputation(std::move(module)), options);
  if (!compiled.ok()) throw std::runtime_error(compiled.status().ToString());
  const std::shared_ptr<Executable> executable = std::move(*compiled);
  return {executable->temp_buffer_size(),
          [executable](const auto&... buffers) { Run(*executable, buffers...); }};
}

}  // namespace rlrepro

extern "C" bool rlrepro_runs_programs() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi2");
}
