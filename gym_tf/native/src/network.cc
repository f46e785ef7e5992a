#include "network.h"

#include <algorithm>
#include <cstring>

#include "convolution.h"
#include "threads.h"

namespace rlrepro {
namespace {

using std::ptrdiff_t;

// Products that are cut into blocks, and computed together. The cuts change no bit.
class Blocks {
 public:
  explicit Blocks(Machine machine) : machine_(machine) {}

  // With a `bias`, each block is then activated.
  void Add(const Product& whole, const float* bias = nullptr,
           Activation activation = Activation::kLinear) {
    const double work = 1.0 * whole.rows * whole.depth * std::max(whole.columns, 16);
    work_ += work;
    // A block copies its columns of b, so cutting rows costs more than cutting columns.
    const int wanted = machine_.ThreadsFor(work) > 1 ? 4 * machine_.threads : 1;
    const int strips = (whole.columns + kStrip - 1) / kStrip, across = std::min(strips, wanted);
    const int tiles = (whole.rows + kTile - 1) / kTile;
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
        blocks_.push_back({p, bias ? bias + left : nullptr, activation});
      }
    }
  }

  void Compute() const {
    ForEach(blocks_.size(), machine_.ThreadsFor(work_), [&](int i) {
      const auto& [p, bias, activation] = blocks_[i];
      machine_.kernels.multiply(p);
      if (bias) machine_.kernels.activate(p.out, p.out_stride, p.rows, p.columns, bias, activation);
    });
  }

 private:
  static constexpr int kStrip = 64, kTile = 24;  // whole tiles in every instruction set

  struct Block {
    Product product;
    const float* bias;
    Activation activation;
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
               theta + layer.bias(), layer.activation);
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
  std::vector<bool> begun(gradients.size());
  for (int i = layers_.size() - 1; i >= depth; --i) {
    const NetworkLayer& layer = layers_[i];
    const int inputs = layer.inputs, units = layer.units, below = layer.source + 1;
    const ptrdiff_t count = ptrdiff_t{rows_} * units;
    if (upstream[i]) std::copy_n(upstream[i], count, (gradients[i + 1] = Buffer(count)).data());
    machine_.kernels.apply_slope(gradients[i + 1].data(), Values(i), count, layer.activation);
    const Matrix gradient{gradients[i + 1].data(), units, 1};
    Blocks blocks(machine_);
    if (!ReadsFeatures(layer) || input_gradient || (depth && theta_gradient)) {
      if (!begun[below]) gradients[below] = Buffer(ptrdiff_t{rows_} * inputs);
      blocks.Add({gradient,
                  {theta_ + layer.offset, 1, units},
                  rows_,
                  units,
                  inputs,
                  gradients[below].data(),
                  inputs,
                  begun[below]});
      begun[below] = true;
    }
    if (theta_gradient) {
      blocks.Add({{InputsOf(layer), 1, inputs},
                  gradient,
                  inputs,
                  rows_,
                  units,
                  theta_gradient + layer.offset,
                  units,
                  false});
      blocks.Add(
          {{&kOne, 0, 0}, gradient, 1, rows_, units, theta_gradient + layer.bias(), units, false});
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
