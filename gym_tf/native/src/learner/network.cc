#include "learner/network.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "common/threads.h"
#include "learner/convolution.h"

namespace rlrepro {
namespace {

using std::ptrdiff_t;

// For a batch as small as A3C's, reading the largest layer's weights is the cost of a pass. So the
// gradient of the convolutions' values is found only where their ReLU lets it through.
constexpr int kFewRows = 8;

// Products that are cut into blocks, and computed together. The cuts change no bit.
class Blocks {
 public:
  explicit Blocks(Machine machine) : machine_(machine) {}

  // `finish(top, left, block)` follows each block, on the thread that has it in cache.
  using Finish = std::function<void(std::ptrdiff_t, int, const Product&)>;

  void Add(const Product& whole, const Finish& finish = nullptr) {
    const double work = 1.0 * whole.rows * whole.depth * std::max(whole.columns, 16);
    work_ += work;
    // A block first copies its rows of a and its columns of b, so there are few, and none is thin.
    const int threads = machine_.ThreadsFor(work);
    const int wanted = threads > 1 && work > 3e7 ? 2 * threads : threads;
    const int strips = (whole.columns + kStrip - 1) / kStrip;
    const int tiles = (whole.rows + kTile - 1) / kTile;
    const int tall = std::clamp(whole.rows / 128, 1, wanted);
    const int across = std::min(strips, (wanted + tall - 1) / tall);
    const int down = std::min(tiles, (wanted + across - 1) / across);
    for (int i = 0; i < down; ++i) {
      const int top = i * tiles / down * kTile;
      for (int j = 0; j < across; ++j) {
        const int left = j * strips / across * kStrip;
        Product p = whole;
        p.rows = std::min(whole.rows, (i + 1) * tiles / down * kTile) - top;
        p.columns = std::min(whole.columns, (j + 1) * strips / across * kStrip) - left;
        p.a.data += top * p.a.row_stride;
        p.b.data += left * p.b.column_stride;
        p.out += top * p.out_stride + left;
        blocks_.push_back({p, top, left, finish});
      }
    }
  }

  void Compute() const {
    ForEach(blocks_.size(), machine_.ThreadsFor(work_), [&](int i) {
      const auto& [product, top, left, finish] = blocks_[i];
      machine_.kernels.multiply(product);
      if (finish) finish(top, left, product);
    });
  }

 private:
  static constexpr int kStrip = 64, kTile = 8;

  struct Block {
    Product product;
    int top, left;
    Finish finish;
  };

  const Machine machine_;
  std::vector<Block> blocks_;
  double work_ = 0;
};

Buffer Flattened(const TrainingKernels& kernels, const Batch& batch) {
  const ptrdiff_t width = ptrdiff_t{batch.height} * batch.width * batch.channels;
  Buffer flattened(batch.rows.size() * width);
  float* out = flattened.data();
  for (const char* row : batch.rows) {
    if (batch.in_bytes) {
      kernels.from_bytes(reinterpret_cast<const std::uint8_t*>(row), width, out);
    } else {
      std::memcpy(out, row, width * sizeof(float));
    }
    out += width;
  }
  return flattened;
}

}  // namespace

std::vector<int> Leaves(const std::vector<NetworkLayer>& layers) {
  std::vector<int> leaves;
  for (int i = 0; i < int(layers.size()); ++i) {
    const auto reads_it = [i](const NetworkLayer& layer) { return layer.source == i; };
    if (std::none_of(layers.begin(), layers.end(), reads_it)) leaves.push_back(i);
  }
  return leaves;
}

Pass::Pass(Machine machine, std::vector<NetworkLayer> layers, const float* theta, Batch batch)
    : machine_(machine),
      layers_(std::move(layers)),
      theta_(theta),
      batch_(std::move(batch)),
      rows_(batch_.rows.size()),
      values_(layers_.size()) {
  const Convolution* last = nullptr;
  for (std::size_t i = 0; layers_[i].size; ++i) {
    convolutions_.push_back(
        std::make_unique<Convolution>(machine, layers_[i], theta, batch_, last));
    last = convolutions_.back().get();
  }
  features_ = last ? last->Flattened() : Flattened(machine.kernels, batch_);
  for (std::size_t i = convolutions_.size(); i < layers_.size(); ++i) {
    const NetworkLayer& layer = layers_[i];
    values_[i] = Buffer(ptrdiff_t{rows_} * layer.units);
    Blocks blocks(machine);
    blocks.Add({{InputsOf(layer), layer.inputs, 1},
                {theta + layer.offset, layer.units, 1},
                rows_,
                layer.inputs,
                layer.units,
                values_[i].data(),
                layer.units,
                false},
               [&](ptrdiff_t, int left, const Product& p) {
                 machine.kernels.activate(p.out, p.out_stride, p.rows, p.columns,
                                          theta + layer.bias() + left, layer.activation);
               });
    blocks.Compute();
  }
}

Pass::~Pass() = default;

bool Pass::ReadsFeatures(const NetworkLayer& layer) const {
  return layer.source < int(convolutions_.size());
}

const float* Pass::InputsOf(const NetworkLayer& layer) const {
  return ReadsFeatures(layer) ? features_.data() : Values(layer.source);
}

void Pass::Backward(const std::vector<const float*>& upstream, float* theta_gradient,
                    float* input_gradient) const {
  static constexpr float kOne = 1;
  const int depth = convolutions_.size();
  // Entry i + 1 is layer i's, so that the features' is entry `depth`.
  std::vector<Buffer> gradients(layers_.size() + 1);
  for (int i = layers_.size() - 1; i >= depth; --i) {
    const NetworkLayer& layer = layers_[i];
    const int inputs = layer.inputs, units = layer.units, below = layer.source + 1;
    if (upstream[i]) {
      const ptrdiff_t count = ptrdiff_t{rows_} * units;
      gradients[i + 1] = Buffer(count);
      std::copy_n(upstream[i], count, gradients[i + 1].data());
      machine_.kernels.apply_slope(gradients[i + 1].data(), Values(i), count, layer.activation);
    }
    const Matrix gradient{gradients[i + 1].data(), units, 1};
    const auto apply_slope_below = [&](ptrdiff_t top, int left, const Product& p) {
      for (ptrdiff_t r = 0; r < p.rows; ++r) {
        machine_.kernels.apply_slope(p.out + r * inputs,
                                     InputsOf(layer) + (top + r) * inputs + left, p.columns,
                                     layers_[layer.source].activation);
      }
    };
    Blocks blocks(machine_);
    if (!ReadsFeatures(layer) || input_gradient || (depth && theta_gradient)) {
      // Layers that read the same one add to its gradient, which the earliest of them completes.
      const auto is_sibling = [&](const NetworkLayer& other) {
        return other.source == layer.source;
      };
      const auto here = layers_.begin() + i;
      const bool begun = std::any_of(here + 1, layers_.end(), is_sibling);
      const bool completes =
          !ReadsFeatures(layer) && std::none_of(layers_.begin(), here, is_sibling);
      if (!begun) gradients[below] = Buffer(ptrdiff_t{rows_} * inputs);
      const Matrix transposed{theta_ + layer.offset, 1, units};
      float* const out = gradients[below].data();
      const Product product{gradient, transposed, rows_, units, inputs, out, inputs, begun};
      if (rows_ <= kFewRows && ReadsFeatures(layer) && depth && units % 16 == 0 &&
          layers_[depth - 1].activation == Activation::kRelu) {
        machine_.kernels.dots(product, features_.data());
      } else {
        blocks.Add(product, completes ? Blocks::Finish(apply_slope_below) : nullptr);
      }
    }
    if (theta_gradient) {
      float *kernel = theta_gradient + layer.offset, *bias = theta_gradient + layer.bias();
      const Matrix transposed{InputsOf(layer), 1, inputs};
      blocks.Add({transposed, gradient, inputs, rows_, units, kernel, units, false});
      blocks.Add({{&kOne, 0, 0}, gradient, 1, rows_, units, bias, units, false});
    }
    blocks.Compute();
  }
  if (input_gradient) {
    std::copy_n(gradients[0].data(), ptrdiff_t{rows_} * layers_[0].inputs, input_gradient);
  }
  if (!depth || !theta_gradient) return;
  Buffer gradient = convolutions_.back()->GradientFromFlattened(gradients[depth].data());
  for (int i = depth - 1; i >= 0; --i) {
    convolutions_[i]->WeightGradient(gradient.data(), theta_gradient);
    if (i > 0) gradient = convolutions_[i]->GradientBelow(gradient.data());
  }
}

}  // namespace rlrepro
