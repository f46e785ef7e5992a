// From a task's observations to its actions: a running normaliser, a dense network, and its head.
//
// Sums run in order, and exp and tanh are our own, so no bit depends on the instruction set.
#pragma once

#include <vector>

#include "layers/actor.h"

namespace rlrepro {

// The twin of agents/parts/normalisation.py's.
struct Moments {
  std::vector<double> mean, variance;
  double count;

  void Merge(const std::vector<const float*>& rows);
  void Deviations(std::vector<double>& out) const;
};

// The twin of core/policy_spec.py's.
struct Normaliser {
  std::vector<double> mean, deviation;
  double clip;

  void operator()(const float* observation, float* out) const;
};

// The arrays belong to the caller.
struct DensePolicy {
  int inputs;
  std::vector<int> units;
  std::vector<Activation> activations;
  const float* theta;   // each layer's kernel and bias
  const float* logstd;  // for each action; or null, and then `noise_std` holds
  float noise_std;
  const float* mapping;  // [4, actions]: a scale, a shift, and then the bounds to clip to
};

// The twin of `sample` and `for_environment` in core/actions.py.
class Controller {
 public:
  Controller(const Kernels& kernels, const DensePolicy& policy);

  // Writes the action as a learner keeps it, and returns it as the task takes it.
  // `noise` is a standard normal for each action, or null for none.
  const float* Act(const float* inputs, const float* noise, float* chosen);

 private:
  const float* const mapping_;
  std::vector<float> zeros_, ones_, deviation_, sent_;
  std::unique_ptr<Actor> actor_;
};

}  // namespace rlrepro
