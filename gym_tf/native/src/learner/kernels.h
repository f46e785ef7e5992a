// The arithmetic under the learner: products, activations and optimiser steps.
//
// As in layers/kernels.h, each result is one chain in a fixed order, and vectors run across
// results. So neither the instruction set nor the way that work is cut among threads changes a bit.
#pragma once

#include <cstddef>
#include <cstdint>

#include "layers/kernels.h"

namespace rlrepro {

// Entry (i, j) is data[i * row_stride + j * column_stride].
struct Matrix {
  const float* data;
  std::ptrdiff_t row_stride;
  std::ptrdiff_t column_stride;
};

// out [rows, columns] = a [rows, depth] · b [depth, columns]. Each has a stride of 1, or is one
// row. Each entry is one chain over the depth, which with `extend` goes on from what `out` holds.
struct Product {
  Matrix a, b;
  int rows, depth, columns;
  float* out;
  std::ptrdiff_t out_stride;
  bool extend;
};

enum class OptimiserKind { kAdam, kRmsProp, kRmsPropOuterEpsilon, kRmsPropCentred };

// See agents/parts/optimisers.py. Adam's `rate` includes its correction for bias.
struct StepRule {
  OptimiserKind kind;
  float rate, epsilon;
  double square_decay, velocity_decay;
};

// `velocity` is null for RMSProp without momentum.
template <typename Float>
struct OptimiserArrays {
  Float *theta, *velocity, *mean_square;
};

struct TrainingKernels {
  void (*multiply)(const Product& product);
  // A product of a few rows, with b's columns contiguous and a depth that 16 divides. An entry is
  // the sum, in halves, of 16 chains that each take every 16th term. It is 0 where `wanted`, which
  // is laid out like `out`, is 0; and a column of b is read only if some entry wants it.
  void (*dots)(const Product& product, const float* wanted);
  // out [columns, rows] from in [rows, columns].
  void (*transpose)(const float* in, std::ptrdiff_t in_stride, int rows, int columns, float* out,
                    std::ptrdiff_t out_stride);
  // In place: activation(values + bias).
  void (*activate)(float* values, std::ptrdiff_t stride, int rows, int units, const float* bias,
                   Activation activation);
  // In place: `gradient` times the activation's slope where it gave `values`.
  void (*apply_slope)(float* gradient, const float* values, std::ptrdiff_t count,
                      Activation activation);
  // Each byte divided by 255.
  void (*from_bytes)(const std::uint8_t* bytes, std::ptrdiff_t count, float* out);
  void (*to_bytes)(const float* values, std::ptrdiff_t count, std::uint8_t* out);
  double (*sum_of_squares)(const float* values, std::ptrdiff_t count);
  // On entries `begin` to `end`, with the gradient times `shrink`. `after` may be `before`.
  void (*step)(const StepRule& rule, const float* gradient, double shrink,
               OptimiserArrays<const float> before, OptimiserArrays<float> after,
               std::ptrdiff_t begin, std::ptrdiff_t end);
};

extern const TrainingKernels generic_training, avx2_training, avx512_training;

}  // namespace rlrepro
