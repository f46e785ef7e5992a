// One convolution of a pass, computed once for each distinct patch (patches.h).
//
// Its values and their gradient are [patches, units].
#pragma once

#include "learner/network.h"
#include "learner/patches.h"

namespace rlrepro {

class Convolution {
 public:
  // Reads the convolution `below`, or the batch if that is null.
  Convolution(Machine machine, const NetworkLayer& layer, const float* theta, const Batch& batch,
              const Convolution* below);

  // The values as [images, positions * units].
  Buffer Flattened() const;
  // The gradient of the values before their activation, from that of the flattened ones.
  Buffer GradientFromFlattened(const float* flattened) const;
  // Given such a gradient: the same for the convolution below, and this one's part of θ's.
  Buffer GradientBelow(const float* gradient) const;
  void WeightGradient(const float* gradient, float* theta_gradient) const;

 private:
  // The inputs of some patches, a row for each, in a buffer that the calling thread reuses.
  Matrix Gather(int first, int count) const;
  // A gradient for which `add_rows(position, add)` calls `add(image, row)` with each contribution.
  template <typename AddRows>
  Buffer CollectGradient(int threads, AddRows add_rows) const;
  int Threads() const;

  const Machine machine_;
  const NetworkLayer layer_;
  const float* const theta_;
  const Batch& batch_;
  const Convolution* const below_;
  const Patches patches_;
  const Buffer values_;
};

}  // namespace rlrepro
