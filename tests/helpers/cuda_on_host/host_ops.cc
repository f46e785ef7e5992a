// The GPU's ops, launchers and kernels on the host, in place of the CPU's own kernels.
#include "layers/cuda/ops.cc"

namespace rlrepro {

#define OVERRIDE_CPU_KERNEL(name) \
  REGISTER_KERNEL_BUILDER(Name("Rlrepro" #name).Device(tf::DEVICE_CPU).Priority(1), CpuKernel<name>)

OVERRIDE_CPU_KERNEL(IndexedMatmul);
OVERRIDE_CPU_KERNEL(IndexedConv);
OVERRIDE_CPU_KERNEL(Activate);

}  // namespace rlrepro
