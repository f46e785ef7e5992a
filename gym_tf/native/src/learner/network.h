// A learner's network: convolutions without padding, and then a tree of dense layers.
//
// The bits of every result depend on the weights and the batch alone, and not on the number of
// threads or the instruction set.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "common/aligned.h"
#include "learner/kernels.h"

namespace rlrepro {

struct NetworkLayer {
  int source;  // the earlier layer that it reads, or -1 for the network's inputs
  int size;    // of a convolution's window; 0 for a dense layer
  int stride;
  int units;
  Activation activation;
  std::ptrdiff_t offset;  // in θ, of the kernel [inputs, units], which the bias follows
  int inputs;             // of each unit

  std::ptrdiff_t bias() const { return offset + std::ptrdiff_t{inputs} * units; }
  std::ptrdiff_t end() const { return bias() + units; }
};

// The layers that no other reads, in order.
std::vector<int> Leaves(const std::vector<NetworkLayer>& layers);

// Each row is an image [height, width, channels] of floats, or of bytes that stand for 255ths.
struct Batch {
  std::vector<const char*> rows;
  int height, width, channels;
  bool in_bytes;
};

// What a pass computes with.
struct Machine {
  const TrainingKernels& kernels;
  int threads;

  // How many threads are worth waking for so many multiply-adds.
  int ThreadsFor(double work) const { return work < 4e5 ? 1 : threads; }
};

class Convolution;

// The forward pass, which keeps its values for the backward pass. θ and the batch must outlive it.
class Pass {
 public:
  Pass(Machine machine, std::vector<NetworkLayer> layers, const float* theta, Batch batch);
  ~Pass();

  // Of a dense layer: [rows, units].
  const float* Values(int layer) const { return values_[layer].data(); }

  // `upstream` has the gradient of each leaf, and null for the other layers. Either
  // result may be null. The layers' own parts of `theta_gradient` are written, and no others.
  // There is an `input_gradient` only without convolutions.
  void Backward(const std::vector<const float*>& upstream, float* theta_gradient,
                float* input_gradient) const;

 private:
  const float* InputsOf(const NetworkLayer& layer) const;
  bool ReadsFeatures(const NetworkLayer& layer) const;

  const Machine machine_;
  const std::vector<NetworkLayer> layers_;
  const float* const theta_;
  const Batch batch_;
  const int rows_;
  std::vector<std::unique_ptr<Convolution>> convolutions_;
  Buffer features_;  // [rows, width]: the last convolution's values, or else the inputs
  std::vector<Buffer> values_;
};

}  // namespace rlrepro
