// One network that sees a stream of images, and recomputes only what each new image changes.
//
// Nothing is ever updated by a difference: an output is either kept or summed afresh in the order
// of kernels.h. So the results are those of the indexed ops, bit for bit, whatever came before.
#pragma once

#include <memory>
#include <vector>

#include "layers/kernels.h"

namespace rlrepro {

// The arrays belong to the caller, and must outlive the actor.
struct LayerSpec {
  int size;  // of a convolution's window; 0 for a dense layer
  int stride;
  bool same;
  int units;
  const float* weights;
  Finish finish;
};

struct ImageShape {
  int height;
  int width;  // at most kWidestImage
  int channels;
};

constexpr int kWidestImage = 128;

ImageShape OutputShape(const LayerSpec& layer, ImageShape input);

class Stage;

class Actor {
 public:
  Actor(const Kernels& kernels, ImageShape input, const std::vector<LayerSpec>& layers);
  ~Actor();

  // The last layer's values, valid until the next call. `moved_rows`, if given, is false only for
  // rows that are those of the last call's image.
  const std::vector<float>& Outputs(const float* image, const char* moved_rows = nullptr);
  std::size_t width() const { return outputs_.size(); }
  // The first largest output, after adding any `noise`.
  int Act(const float* image, const char* moved_rows, const double* noise);

 private:
  ImageShape input_;
  std::vector<float> outputs_;
  std::vector<std::unique_ptr<Stage>> stages_;
};

}  // namespace rlrepro
