// The arithmetic under every op and under the Atari actor.
//
// The order of summation is part of the results, so it never changes:
// - a chain starts at 0 and takes one fused multiply-add for each input, in order;
// - a convolution's output is one chain over (row, column, channel);
// - a product's output is the sum, in order, of one chain for each block of 64 inputs.
// Vectors only ever run across outputs, so every instruction set gives the same bits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <string>

namespace rlrepro {

constexpr int kBlock = 64;

enum class Activation { kLinear, kRelu, kTanh, kElu, kLeakyRelu };

inline Activation ParseActivation(const std::string& name) {
  constexpr const char* kNames[] = {"linear", "relu", "tanh", "elu", "lrelu"};
  const auto found = std::find(std::begin(kNames), std::end(kNames), name);
  if (found == std::end(kNames)) throw std::invalid_argument("there is no activation " + name);
  return static_cast<Activation>(found - kNames);
}

// The inputs of one chain: `count` runs of `length` floats, `stride` floats apart.
struct Runs {
  int count;
  int length;
  std::ptrdiff_t stride;
};

// Floats that the caller will soon need, to be prefetched a little at a time amid the arithmetic.
struct Upcoming {
  const float* first;
  std::ptrdiff_t count;
};

// activation((x - centre) * scale + shift), with one entry of each array for each unit.
struct Finish {
  const float* centre;
  const float* scale;
  const float* shift;
  Activation activation;
};

// `weights` is [inputs, units] and `out` is [rows, units]. With `add`, chains are added to `out`.
struct Kernels {
  const char* name;
  void (*chains)(const float* const* inputs, int rows, Runs runs, const float* weights, int units,
                 float* out);
  // Rows of at most kBlock inputs, whose chains are added to `out`.
  void (*add_chains)(const float* const* inputs, int rows, int length, const float* weights,
                     int units, float* out, Upcoming next_inputs, Upcoming next_weights);
  // One row of at most kBlock inputs. The weights of zero inputs are never read.
  void (*sparse_chain)(const float* input, int length, const float* weights, int units, bool add,
                       float* out);
  void (*sum_rows)(const float* values, int rows, int units, float* out);
  void (*finish)(const float* values, std::ptrdiff_t rows, int units, Finish finish, float* out);
  // Adds each unit's values and their squares, in row order, to `sums` and `squares`.
  void (*moments)(const float* values, std::ptrdiff_t rows, int units, double* sums,
                  double* squares);
};

extern const Kernels generic_kernels, avx2_kernels, avx512_kernels;

}  // namespace rlrepro
