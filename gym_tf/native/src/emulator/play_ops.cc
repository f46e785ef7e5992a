// The episode loop as one op: observe, act and step, on the calling thread and its warm caches.
#include <numeric>

#include "common/host.h"
#include "emulator/consoles.h"
#include "layers/actor.h"

namespace rlrepro {
namespace {

struct LoadedActor : Resource {
  std::vector<Tensor> arrays;  // keeps alive what the actor points into
  std::unique_ptr<Actor> actor;
};

void ActorLoad(const Call& call) {
  const auto strides = call.Attribute<std::vector<int>>("strides");
  const auto same = call.Attribute<std::vector<bool>>("same");
  const auto activations = call.Attribute<std::vector<std::string>>("activations");
  const std::size_t depth = call.Attribute<int>("depth");
  Require(strides.size() == depth && same.size() == depth && activations.size() == depth,
          "give a stride, a padding and an activation for each layer");
  LoadedActor& loaded = Create<LoadedActor>(call);
  const ImageShape observation{kSide, kSide, kStack};
  ImageShape shape = observation;
  std::vector<LayerSpec> layers;
  for (std::size_t i = 0; i < depth; ++i) {
    const Tensor &w = call.Input(i), &affine = call.Input(depth + i);
    Require(w.dims() == 3 || w.dims() == 5, "layer ", i, " is neither dense nor a convolution");
    const int size = w.dims() == 5 ? w.dim_size(1) : 0, units = w.dim_size(w.dims() - 1);
    const int inputs = shape.height * shape.width * shape.channels;
    const auto fitting = size ? tf::TensorShape{1, size, size, shape.channels, units}
                              : tf::TensorShape{1, inputs, units};
    Require(w.shape() == fitting && affine.shape() == tf::TensorShape{1, 3, units} &&
                w.NumElements() > 0 && strides[i] > 0,
            "layer ", i, " has weights ", w.shape().DebugString(), ", which do not fit its input");
    const float* centre = call.Values<float>(depth + i);
    const Finish finish{centre, centre + units, centre + 2 * units,
                        ParseActivation(activations[i])};
    layers.push_back({size, strides[i], same[i], units, call.Values<float>(i), finish});
    loaded.arrays.insert(loaded.arrays.end(), {w, affine});
    shape = OutputShape(layers.back(), shape);
    Require(shape.height > 0, "layer ", i, " has no outputs");
  }
  loaded.actor = std::make_unique<Actor>(FOR_THIS_CPU(kernels), observation, layers);
}

RLREPRO_OP(ActorLoad)
    .Input("weights: depth * float")
    .Input("affines: depth * float")
    .Attr("depth: int >= 1")
    .Attr("strides: list(int)")
    .Attr("same: list(bool)")
    .Attr("activations: list(string)")
    .Output("actor: resource")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::ScalarShape);

void ActorOutputs(const Call& call) {
  const Held<LoadedActor> loaded(call, 0);
  Require(call.Input(1).NumElements() == kObservationSize, "give one Atari observation");
  const std::vector<float>& outputs = loaded->actor->Outputs(call.Values<float>(1));
  std::copy(outputs.begin(), outputs.end(), call.Output<float>(0, {int64_t(outputs.size())}));
}

RLREPRO_OP(ActorOutputs)
    .Input("actor: resource")
    .Input("observation: float")
    .Output("outputs: float")
    .SetShapeFn(tf::shape_inference::UnknownShape);

// Plays slot 0 for 1 to `steps` steps: until game over, or until the sum of the RAM's bytes is a
// multiple of a `landmark` that is not 0. Any `noise` [steps, actions] is added to the outputs.
void AtariPlay(const Call& call) {
  const Held<Consoles> consoles(call, 0);
  const Held<LoadedActor> loaded(call, 1);
  const std::size_t steps = std::max(1, call.Scalar<int32_t>(2));
  const int landmark = call.Scalar<int32_t>(3);
  const std::size_t draws = call.Input(4).NumElements(), width = loaded->actor->width();
  Require(draws == 0 || draws == steps * width, "give noise for each output at each step, or none");
  Console& console = consoles->Started(0);
  std::vector<uint8_t> actions, ram;
  std::vector<float> rewards;
  while (actions.size() < steps) {
    const Frames& frames = console.frames();
    const char* moved_rows = actions.empty() ? nullptr : frames.moved_rows();
    const double* noise = draws ? call.Values<double>(4) + actions.size() * width : nullptr;
    const std::size_t action = loaded->actor->Act(frames.stack().data(), moved_rows, noise);
    Require(action < consoles->rules.joystick.size(), "the game has no action ", action);
    actions.push_back(action);
    rewards.push_back(console.Step(action));
    const uint8_t* bytes = console.emulator().Ram();
    ram.insert(ram.end(), bytes, bytes + kRamBytes);
    if (console.Terminated()) break;
    if (landmark && std::accumulate(bytes, bytes + kRamBytes, 0) % landmark == 0) break;
  }
  const int64_t length = actions.size();
  std::copy(actions.begin(), actions.end(), call.Output<uint8_t>(0, {length}));
  std::copy(rewards.begin(), rewards.end(), call.Output<float>(1, {length}));
  std::copy(ram.begin(), ram.end(), call.Output<uint8_t>(2, {length, kRamBytes}));
  *call.Output<bool>(3, {}) = console.Terminated();
}

RLREPRO_OP(AtariPlay)
    .Input("consoles: resource")
    .Input("actor: resource")
    .Input("steps: int32")
    .Input("landmark: int32")
    .Input("noise: double")
    .Output("actions: uint8")
    .Output("rewards: float")
    .Output("ram: uint8")
    .Output("over: bool")
    .SetShapeFn(tf::shape_inference::UnknownShape);

}  // namespace
}  // namespace rlrepro
