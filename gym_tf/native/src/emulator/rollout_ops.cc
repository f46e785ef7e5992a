// An agent's rollout as one op.
#include "emulator/consoles.h"
#include "emulator/rollout.h"
#include "learner/op_inputs.h"

namespace rlrepro {
namespace {

// Every console plays its own steps on one thread, and waits for no other. See rollout.h.
void AtariRollout(const Call& call) {
  const NoDenormals no_denormals;
  const Numbered<Consoles> consoles(call, 0);
  const auto layers = ReadLayers(call, {kSide, kSide, kStack}, call.Input(1));
  const std::vector<int> leaves = Leaves(layers);
  const int64_t size = consoles->slots.size(), choices = consoles->rules.joystick.size();
  const int64_t steps = call.Input(3).NumElements() / size;
  Require(consoles->rules.preprocess, "these consoles give raw screens only");
  Require(leaves.size() == 2 && layers[leaves[0]].units == choices && layers[leaves[1]].units == 1,
          "the network must end in ", choices, " logits and one value");
  Require(call.Input(2).shape() == tf::TensorShape{steps, size, choices} &&
              call.Input(3).shape() == tf::TensorShape{steps, size},
          "give noise and a seed for each step of each console");
  const tf::TensorShape each{steps, size};
  const Rollout rollout{int(steps),
                        int(size),
                        call.Attribute<tf::DataType>("dtype") == tf::DT_UINT8,
                        call.Attribute<bool>("stops_at_game_over"),
                        call.Attribute<bool>("stops_at_lost_life"),
                        call.Values<float>(2),
                        call.Values<int64_t>(3),
                        call.Output<char>(0, {steps, size, kSide, kSide, kStack}),
                        call.Zeros<float>(1, {steps, size, choices}),
                        call.Zeros<float>(2, each),
                        call.Zeros<int32_t>(3, each),
                        call.Zeros<float>(4, each),
                        call.Zeros<bool>(5, each),
                        call.Zeros<bool>(6, each),
                        call.Zeros<bool>(7, each),
                        call.Zeros<float>(8, each),
                        call.Output<float>(9, {size, kSide, kSide, kStack}),
                        call.Zeros<float>(10, {size}),
                        call.Zeros<int32_t>(11, {size})};
  ForEach(size, Threads(call), [&](int64_t slot) {
    PlayRollout(FOR_THIS_CPU(kernels), FOR_THIS_CPU(training), layers, call.Values<float>(1),
                consoles->Started(slot), slot, rollout);
  });
}

RLREPRO_OP(AtariRollout)
    .Input("consoles: int64")
    .Input("theta: float")
    .Input("noise: float")
    .Input("seeds: int64")
    .Attr("dtype: {float, uint8}")
    .Attr("stops_at_game_over: bool")
    .Attr("stops_at_lost_life: bool")
    .WITH_LAYERS.Output("observations: dtype")
    .Output("logits: float")
    .Output("values: float")
    .Output("actions: int32")
    .Output("rewards: float")
    .Output("terminated: bool")
    .Output("truncated: bool")
    .Output("life_lost: bool")
    .Output("values_left: float")
    .Output("last_observations: float")
    .Output("last_values: float")
    .Output("played: int32")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::UnknownShape);

}  // namespace
}  // namespace rlrepro
