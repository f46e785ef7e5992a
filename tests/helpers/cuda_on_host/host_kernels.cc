#include "layers/cuda/kernels.cu"

// So that a test can tell that these kernels ran, and not the CPU's.
extern "C" long launches() { return host::launches; }
