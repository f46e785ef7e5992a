// The product of two matrices, as the learner's kernels compute it.
#pragma once

#include "learner/op_inputs.h"

namespace rlrepro {

inline const TrainingKernels& ProductKernels() {
  static const TrainingKernels& kernels = FOR_THIS_CPU(training);
  return kernels;
}

// A matrix as it lies in memory. If it is `turned`, its transpose is meant.
struct Factor {
  const float* data;
  std::int64_t height, width;
  bool turned;

  int rows() const { return turned ? width : height; }
  int columns() const { return turned ? height : width; }
  Matrix matrix() const { return turned ? Matrix{data, 1, width} : Matrix{data, width, 1}; }
};

inline void Multiply(Factor a, Factor b, float* out) {
  if (a.columns() == 0) std::fill_n(out, std::ptrdiff_t{a.rows()} * b.columns(), 0.0f);
  ProductKernels().multiply(
      {a.matrix(), b.matrix(), a.rows(), a.columns(), b.columns(), out, b.columns(), false});
}

}  // namespace rlrepro
