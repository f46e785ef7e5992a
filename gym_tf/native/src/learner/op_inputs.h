// How an op is told of an agent's network, and what it computes that with.
#pragma once

#include "common/host.h"
#include "layers/actor.h"
#include "learner/network.h"
#include "tensorflow/core/platform/denormal.h"

namespace rlrepro {

// The moments of idle weights decay through the denormal numbers, which are slow. Whether
// TensorFlow has turned them off depends on the thread that runs the op.
using NoDenormals = tf::port::ScopedFlushDenormal;

inline Machine MachineFor(const Call& call) { return {FOR_THIS_CPU(training), Threads(call)}; }

// A list for each field of NetworkLayer, with an entry for each layer.
#define WITH_LAYERS                      \
  Attr("sources: list(int)")             \
      .Attr("sizes: list(int)")          \
      .Attr("strides: list(int)")        \
      .Attr("units: list(int)")          \
      .Attr("activations: list(string)") \
      .Attr("offsets: list(int)")        \
      .Attr("threads: int >= 0")

inline std::vector<NetworkLayer> ReadLayers(const Call& call, ImageShape image,
                                            const Tensor& theta) {
  const auto list = [&](const char* name) { return call.Attribute<std::vector<int>>(name); };
  const auto sources = list("sources"), sizes = list("sizes"), strides = list("strides");
  const auto units = list("units"), offsets = list("offsets");
  const auto activations = call.Attribute<std::vector<std::string>>("activations");
  const std::size_t depth = sources.size();
  Require(depth > 0 && sizes.size() == depth && strides.size() == depth && units.size() == depth &&
              offsets.size() == depth && activations.size() == depth && sizes.back() == 0,
          "give each field for each layer, and end with a dense one");
  std::vector<NetworkLayer> layers;
  int convolutions = 0;
  for (int i = 0; i < int(depth); ++i) {
    const int source = sources[i], size = sizes[i];
    // Only the layer that follows a convolution reads it.
    const bool in_line = size || (convolutions && i == convolutions);
    Require(in_line ? source == i - 1 && i == convolutions
                    : source < i && source >= (convolutions ? convolutions : -1),
            "layer ", i, " cannot read layer ", source);
    int inputs = image.height * image.width * image.channels;
    if (size) {
      Require(size > 0 && size <= std::min(image.height, image.width) && strides[i] > 0,
              "the window of layer ", i, " does not fit its input");
      inputs = size * size * image.channels;
      image = OutputShape({size, strides[i], false, units[i]}, image);
      ++convolutions;
    } else if (source >= convolutions) {
      inputs = units[source];
    }
    layers.push_back(
        {source, size, strides[i], units[i], ParseActivation(activations[i]), offsets[i], inputs});
    Require(
        inputs > 0 && units[i] > 0 && offsets[i] >= 0 && layers.back().end() <= theta.NumElements(),
        "layer ", i, " does not fit in the ", theta.NumElements(), " weights");
  }
  return layers;
}

}  // namespace rlrepro
