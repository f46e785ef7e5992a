// The launchers of kernels.cu. No CUDA type appears here, so any C++ compiler can call them.
//
// Arrays lie in device memory, except `index`, which lies on the host and is read before the
// launcher returns. Work is queued on `stream`. The result is null, or CUDA's error message.
#pragma once

#include <cstdint>

#include "layers/kernels.h"
#include "layers/window.h"

namespace rlrepro::cuda {

struct Operands {
  const float* x;
  const float* bank;
  const std::int32_t* index;  // [entries], each inside the bank
  float* y;
  std::int64_t entries;
  void* stream;
};

// The floats of device memory that Matmul needs as `scratch`.
std::int64_t ScratchSize(std::int64_t entries, int rows, int inputs, int units);

// x [entries, rows, inputs] by bank [n, inputs, units].
const char* Matmul(const Operands& operands, int rows, int inputs, int units, float* scratch);

// x [entries, height, width, channels] by bank [n, size, size, channels, units].
const char* Convolve(const Operands& operands, const Window& window, int units);

// x [entries, size] by bank [n, 3, units], where `units` divides `size`. y may be x.
const char* Activate(const Operands& operands, int size, int units, Activation activation);

}  // namespace rlrepro::cuda
