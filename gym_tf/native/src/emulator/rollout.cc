#include "emulator/rollout.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "layers/actor.h"

namespace rlrepro {
namespace {

// A tree of layers as actors: one for the convolutions with the first dense layer, and one for each
// dense layer after that.
class ActorCritic {
 public:
  ActorCritic(const Kernels& kernels, const std::vector<NetworkLayer>& layers, const float* theta)
      : layers_(layers), actors_(layers.size()), outputs_(layers.size()), leaves_(Leaves(layers)) {
    int widest = 0;
    for (const NetworkLayer& layer : layers) widest = std::max(widest, layer.units);
    zeros_.assign(widest, 0);
    ones_.assign(widest, 1);
    std::vector<LayerSpec> chain;
    for (std::size_t i = 0; i < layers.size(); ++i) {
      const NetworkLayer& layer = layers[i];
      const Finish finish{zeros_.data(), ones_.data(), theta + layer.bias(), layer.activation};
      chain.push_back({layer.size, layer.stride, false, layer.units, theta + layer.offset, finish});
      if (layer.size) continue;
      const auto input =
          ReadsScreen(i) ? ImageShape{kSide, kSide, kStack} : ImageShape{1, 1, layer.inputs};
      actors_[i] = std::make_unique<Actor>(kernels, input, std::exchange(chain, {}));
    }
  }

  // Call it after every change to `frames`, of which it reads only the rows that moved.
  void See(const Frames& frames) {
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      if (!actors_[i]) continue;
      outputs_[i] = ReadsScreen(i) ? &actors_[i]->Outputs(frames.stack().data(),
                                                          seen_ ? frames.moved_rows() : nullptr)
                                   : &actors_[i]->Outputs(outputs_[layers_[i].source]->data());
    }
    seen_ = true;
  }

  const std::vector<float>& logits() const { return *outputs_[leaves_[0]]; }
  float value() const { return outputs_[leaves_[1]]->front(); }

 private:
  bool ReadsScreen(int i) const { return layers_[i].source < 0 || layers_[layers_[i].source].size; }

  const std::vector<NetworkLayer>& layers_;
  std::vector<std::unique_ptr<Actor>> actors_;
  std::vector<const std::vector<float>*> outputs_;
  const std::vector<int> leaves_;
  std::vector<float> zeros_, ones_;
  bool seen_ = false;
};

}  // namespace

void PlayRollout(const Kernels& kernels, const TrainingKernels& training,
                 const std::vector<NetworkLayer>& layers, const float* theta, Console& console,
                 int column, const Rollout& out) {
  const Frames& frames = console.frames();
  const std::size_t observation_bytes = kObservationSize * (out.in_bytes ? 1 : sizeof(float));
  const auto keep_observation = [&](std::size_t row) {
    auto* kept = reinterpret_cast<std::uint8_t*>(out.observations + row * observation_bytes);
    if (out.in_bytes) return training.to_bytes(frames.stack().data(), kObservationSize, kept);
    std::memcpy(kept, frames.stack().data(), observation_bytes);
  };
  ActorCritic network(kernels, layers, theta);
  network.See(frames);
  const std::size_t choices = network.logits().size();
  std::vector<float> noisy(choices);
  int step = 0;
  for (bool stopped = false; step < out.steps && !stopped; ++step) {
    const std::size_t row = std::size_t{1} * step * out.consoles + column;
    keep_observation(row);
    out.values[row] = network.value();
    for (std::size_t i = 0; i < choices; ++i) {
      out.logits[row * choices + i] = network.logits()[i];
      noisy[i] = network.logits()[i] + out.noise[row * choices + i];
    }
    out.actions[row] = std::max_element(noisy.begin(), noisy.end()) - noisy.begin();
    out.rewards[row] = console.Step(out.actions[row]);
    out.terminated[row] = console.Terminated();
    out.truncated[row] = console.Truncated();
    out.life_lost[row] = console.life_lost();
    if (console.Truncated()) {
      network.See(frames);
      out.values_left[row] = network.value();
    }
    const bool over = console.Terminated() || console.Truncated();
    stopped = (over && out.stops_at_game_over) || (console.life_lost() && out.stops_at_lost_life);
    if (over) console.Reset(out.seeds[row]);
    network.See(frames);
  }
  out.played[column] = step;
  std::copy_n(frames.stack().data(), kObservationSize,
              out.last_observations + std::size_t{1} * column * kObservationSize);
  out.last_values[column] = network.value();
  for (; step < out.steps; ++step) {
    const std::size_t row = std::size_t{1} * step * out.consoles + column;
    std::memset(out.observations + row * observation_bytes, 0, observation_bytes);
  }
}

}  // namespace rlrepro
