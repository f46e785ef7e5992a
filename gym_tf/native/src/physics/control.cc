#include "physics/control.h"

#include <algorithm>
#include <cmath>

namespace rlrepro {
namespace {

constexpr double kEpsilon = 1e-8;

// The series of exp(x / 1024), squared ten times: far more exact than the float that it becomes.
double Exp(double x) {
  x = std::clamp(x, -128.0, 128.0) / 1024;
  double power = 1;
  for (int term = 9; term > 0; --term) power = 1 + power * x / term;
  for (int i = 0; i < 10; ++i) power *= power;
  return power;
}

}  // namespace

void Moments::Merge(const std::vector<const float*>& rows) {
  if (rows.empty()) return;
  const double size = rows.size(), total = count + size, kept = count / total, added = size / total;
  for (std::size_t i = 0; i < mean.size(); ++i) {
    double centre = 0, squares = 0;
    for (const float* row : rows) centre += row[i];
    centre /= size;
    for (const float* row : rows) squares += (row[i] - centre) * (row[i] - centre);
    const double shift = centre - mean[i];
    mean[i] += shift * added;
    variance[i] = (variance[i] + shift * shift * added) * kept + squares / total;
  }
  count = total;
}

void Moments::Deviations(std::vector<double>& out) const {
  for (std::size_t i = 0; i < variance.size(); ++i) out[i] = std::sqrt(variance[i] + kEpsilon);
}

void Normaliser::operator()(const float* observation, float* out) const {
  for (std::size_t i = 0; i < mean.size(); ++i) {
    out[i] = std::clamp((observation[i] - mean[i]) / deviation[i], -clip, clip);
  }
}

Controller::Controller(const Kernels& kernels, const DensePolicy& policy)
    : mapping_(policy.mapping),
      zeros_(*std::max_element(policy.units.begin(), policy.units.end())),
      ones_(zeros_.size(), 1),
      deviation_(policy.units.back(), policy.noise_std),
      sent_(policy.units.back()) {
  for (std::size_t i = 0; policy.logstd && i < sent_.size(); ++i) {
    deviation_[i] = Exp(policy.logstd[i]);
  }
  std::vector<LayerSpec> layers;
  const float* kernel = policy.theta;
  for (std::size_t i = 0; i < policy.units.size(); ++i) {
    const int units = policy.units[i];
    const float* bias = kernel + std::ptrdiff_t{units} * (i ? policy.units[i - 1] : policy.inputs);
    const Finish finish{zeros_.data(), ones_.data(), bias, policy.activations[i]};
    layers.push_back({0, 1, false, units, kernel, finish});
    kernel = bias + units;
  }
  actor_ = std::make_unique<Actor>(kernels, ImageShape{1, 1, policy.inputs}, layers);
}

const float* Controller::Act(const float* inputs, const float* noise, float* chosen) {
  const std::vector<float>& mean = actor_->Outputs(inputs);
  const std::size_t width = mean.size();
  const float *scale = mapping_, *shift = scale + width, *low = shift + width, *high = low + width;
  for (std::size_t i = 0; i < width; ++i) {
    chosen[i] = noise ? mean[i] + deviation_[i] * noise[i] : mean[i];
    sent_[i] = std::clamp(chosen[i] * scale[i] + shift[i], low[i], high[i]);
  }
  return sent_.data();
}

}  // namespace rlrepro
