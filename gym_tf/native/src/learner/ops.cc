// What the gradient agents run on: a network and its gradient, and optimiser steps.
#include "common/host.h"
#include "common/resources.h"
#include "learner/op_inputs.h"

namespace rlrepro {
namespace {

struct KeptPass : Resource {
  Tensor theta, inputs;  // keeps alive what the pass points into
  std::vector<NetworkLayer> layers;
  int64_t rows;
  std::unique_ptr<Pass> pass;
};

// The batch is the `rows` of `inputs`, or all of them if there are no `rows`.
void NetworkForward(const Call& call) {
  const NoDenormals no_denormals;
  const Tensor &theta = call.Input(0), &inputs = call.Input(1);
  Require(inputs.dims() >= 2 && inputs.NumElements() > 0, "give a batch of inputs");
  const int64_t available = inputs.dim_size(0), row_bytes = inputs.TotalBytes() / available;
  ImageShape image{1, 1, int(inputs.NumElements() / available)};
  if (inputs.dims() == 4) {
    image = {int(inputs.dim_size(1)), int(inputs.dim_size(2)), int(inputs.dim_size(3))};
  }
  Batch batch{{}, image.height, image.width, image.channels, inputs.dtype() == tf::DT_UINT8};
  Require(!batch.in_bytes || image.channels % 4 == 0, "bytes must come in fours, as Atari's do");
  const int64_t picked = call.Input(2).NumElements();
  for (int64_t i = 0; i < (picked ? picked : available); ++i) {
    const int64_t row = picked ? call.Values<int32_t>(2)[i] : i;
    Require(row >= 0 && row < available, "there is no row ", row, " among ", available);
    batch.rows.push_back(call.Values<char>(1) + row * row_bytes);
  }
  KeptPass& kept = Create<KeptPass>(call);
  kept.theta = theta;
  kept.inputs = inputs;
  kept.layers = ReadLayers(call, image, theta);
  kept.rows = batch.rows.size();
  const std::vector<int> leaves = Leaves(kept.layers);
  Require(int(leaves.size()) == call.Attribute<int>("heads"), "the layers have ", leaves.size(),
          " heads");
  kept.pass = std::make_unique<Pass>(MachineFor(call), kept.layers, call.Values<float>(0),
                                     std::move(batch));
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    const int units = kept.layers[leaves[i]].units;
    std::copy_n(kept.pass->Values(leaves[i]), kept.rows * units,
                call.Output<float>(1 + i, {kept.rows, units}));
  }
}

RLREPRO_OP(NetworkForward)
    .Input("theta: float")
    .Input("inputs: T")
    .Input("rows: int32")
    .Attr("T: {float, uint8}")
    .Attr("heads: int >= 1")
    .WITH_LAYERS.Output("kept: resource")
    .Output("outputs: heads * float")
    .SetShapeFn(tf::shape_inference::UnknownShape);

// A gradient that the graph does not use is left empty. So is that of a convolution's inputs.
void NetworkBackward(const Call& call) {
  const NoDenormals no_denormals;
  const Held<KeptPass> kept(call, 0);
  const std::vector<NetworkLayer>& layers = kept->layers;
  const std::vector<int> leaves = Leaves(layers);
  Require(int(leaves.size()) == call.Attribute<int>("heads"), "give a gradient for each head");
  std::vector<const float*> upstream(layers.size());
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    Require(call.Input(1 + i).NumElements() == kept->rows * layers[leaves[i]].units,
            "the gradient of head ", i, " has the wrong size");
    upstream[leaves[i]] = call.Values<float>(1 + i);
  }
  const bool of_theta = call.context()->output_required(0);
  const bool of_inputs = call.context()->output_required(1) && !layers[0].size;
  int64_t size = of_theta ? kept->theta.NumElements() : 0, covered = 0;
  float* theta = call.Output<float>(0, {size});
  for (const NetworkLayer& layer : layers) covered += layer.end() - layer.offset;
  if (covered != size) std::fill_n(theta, size, 0.0f);
  float* inputs = call.Output<float>(1, {of_inputs ? kept->rows : 0, layers[0].inputs});
  kept->pass->Backward(upstream, of_theta ? theta : nullptr, of_inputs ? inputs : nullptr);
}

RLREPRO_OP(NetworkBackward)
    .Input("kept: resource")
    .Input("upstream: heads * float")
    .Attr("heads: int >= 1")
    .Output("theta_gradient: float")
    .Output("input_gradient: float")
    .SetShapeFn(tf::shape_inference::UnknownShape);

// A vector in segments of the given `sizes`, each cut into pieces that are the threads' tasks.
struct Pieces {
  struct Piece {
    int segment;
    int64_t begin, end;
  };

  Pieces(const Call& call, int64_t length) : sizes(call.Attribute<std::vector<int64_t>>("sizes")) {
    constexpr int64_t kLongest = 8192;  // part of the order in which a norm is summed
    int64_t at = 0;
    for (std::size_t segment = 0; segment < sizes.size(); ++segment) {
      for (const int64_t end = at + sizes[segment]; at < end; at = all.back().end) {
        all.push_back({int(segment), at, std::min(end, at + kLongest)});
      }
    }
    Require(at == length, "the sizes add up to ", at, ", and not to ", length);
  }

  const std::vector<int64_t> sizes;
  std::vector<Piece> all;
};

void SquaredNorms(const Call& call) {
  const NoDenormals no_denormals;
  const Machine machine = MachineFor(call);
  const int64_t length = call.Input(0).NumElements();
  const Pieces pieces(call, length);
  std::vector<double> sums(pieces.all.size());
  ForEach(sums.size(), machine.ThreadsFor(4.0 * length), [&](int64_t i) {
    const auto [segment, begin, end] = pieces.all[i];
    sums[i] = machine.kernels.sum_of_squares(call.Values<float>(0) + begin, end - begin);
  });
  double* totals = call.Zeros<double>(0, {int64_t(pieces.sizes.size())});
  for (std::size_t i = 0; i < sums.size(); ++i) totals[pieces.all[i].segment] += sums[i];
}

RLREPRO_OP(SquaredNorms)
    .Input("vector: float")
    .Attr("sizes: list(int)")
    .Attr("threads: int >= 0")
    .Output("squared_norms: double")
    .SetShapeFn(tf::shape_inference::UnknownShape);

// Each segment of the gradient is first multiplied by its `shrink`. Unless `ok`, nothing changes.
void OptimiserStep(const Call& call) {
  const NoDenormals no_denormals;
  const Machine machine = MachineFor(call);
  const std::string kind = call.Attribute<std::string>("kind");
  const StepRule rule{kind == "adam"              ? OptimiserKind::kAdam
                      : kind == "rmsprop"         ? OptimiserKind::kRmsProp
                      : kind == "rmsprop_centred" ? OptimiserKind::kRmsPropCentred
                                                  : OptimiserKind::kRmsPropOuterEpsilon,
                      call.Scalar<float>(5), call.Attribute<float>("epsilon"),
                      call.Scalar<double>(6), call.Scalar<double>(7)};
  const int64_t length = call.Input(0).NumElements();
  const Pieces pieces(call, length);
  const bool has_velocity = call.Input(1).NumElements() == length;
  Require(call.Input(2).NumElements() == length && call.Input(3).NumElements() == length &&
              (has_velocity || kind == "rmsprop" || kind == "rmsprop_outer_epsilon") &&
              call.Input(4).NumElements() == int64_t(pieces.sizes.size()),
          "the slots, the gradient or its factors do not fit the weights");
  const bool ok = call.Scalar<bool>(8);
  const float* before[3] = {};
  float* after[3] = {};
  for (int i = 0; i < 3; ++i) {
    if (!ok || (i == 1 && !has_velocity)) {
      call.context()->set_output(i, call.Input(i));
      continue;
    }
    Tensor* output;
    before[i] = call.Values<float>(i);
    Check(call.context()->forward_input_or_allocate_output({i}, i, call.Input(i).shape(), &output));
    after[i] = static_cast<float*>(output->data());
  }
  if (!ok) return;
  ForEach(pieces.all.size(), machine.ThreadsFor(16.0 * length), [&](int64_t i) {
    const auto [segment, begin, end] = pieces.all[i];
    machine.kernels.step(rule, call.Values<float>(3), call.Values<double>(4)[segment],
                         {before[0], before[1], before[2]}, {after[0], after[1], after[2]}, begin,
                         end);
  });
}

RLREPRO_OP(OptimiserStep)
    .Input("theta: float")
    .Input("velocity: float")
    .Input("mean_square: float")
    .Input("gradient: float")
    .Input("shrink: double")
    .Input("rate: float")
    .Input("square_decay: double")
    .Input("velocity_decay: double")
    .Input("ok: bool")
    .Attr("kind: {'adam', 'rmsprop', 'rmsprop_outer_epsilon', 'rmsprop_centred'}")
    .Attr("epsilon: float")
    .Attr("sizes: list(int)")
    .Attr("threads: int >= 0")
    .Output("new_theta: float")
    .Output("new_velocity: float")
    .Output("new_mean_square: float")
    .SetShapeFn([](InferenceContext* c) {
      for (int i = 0; i < 3; ++i) c->set_output(i, c->input(i));
      return absl::OkStatus();
    });

}  // namespace
}  // namespace rlrepro
