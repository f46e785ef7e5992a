#include "layers/actor.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "common/aligned.h"
#include "layers/window.h"

namespace rlrepro {

// A layer with its own copy of its input. Every output starts out stale.
class Stage {
 public:
  virtual ~Stage() = default;
  // Takes `count` cells of row y from column x on, and notes which outputs that makes stale.
  virtual void Offer(int y, int x, int count, const float* cells) = 0;
  // Recomputes the stale outputs, and offers them to the next stage.
  virtual void Flush(Stage& next) = 0;
};

namespace {

using Columns = unsigned __int128;  // a bit for each
static_assert(sizeof(Columns) * 8 == kWidestImage);

// In any bit.
inline bool Differ(const float* kept, const float* fresh, int length) {
  std::uint32_t different = 0;
  for (int i = 0; i < length; ++i) {
    std::uint32_t a, b;
    std::memcpy(&a, kept + i, sizeof a);
    std::memcpy(&b, fresh + i, sizeof b);
    different |= a ^ b;
  }
  return different;
}

class Convolution final : public Stage {
 public:
  Convolution(const Kernels& kernels, const LayerSpec& layer, ImageShape input)
      : kernels_(kernels),
        layer_(layer),
        window_(input.height, input.width, input.channels, layer.size, layer.stride, layer.same),
        image_(window_.PaddedSize()),
        values_(std::size_t{1} * window_.rows.outputs * window_.columns.outputs * layer.units),
        seen_by_(input.width),
        stale_(window_.rows.outputs, ~Columns{0}) {
    for (int x = 0; x < input.width; ++x) {
      const auto [begin, end] = Readers(window_.columns, x);
      for (int column = begin; column < end; ++column) seen_by_[x] |= Columns{1} << column;
    }
  }

  void Offer(int y, int x, int count, const float* cells) override {
    const int channels = window_.channels;
    float* kept = image_.data() + window_.InputOffset(y, x);
    const std::size_t bytes = sizeof(float) * count * channels;
    if (std::memcmp(kept, cells, bytes) == 0) return;
    // A constant lets the compiler compare the Atari stack's cells without a call.
    const Columns touched = channels == 4 ? Touched(kept, cells, x, count, 4)
                                          : Touched(kept, cells, x, count, channels);
    std::memcpy(kept, cells, bytes);
    const auto [begin, end] = Readers(window_.rows, y);
    for (int row = begin; row < end; ++row) stale_[row] |= touched;
  }

  void Flush(Stage& next) override {
    patches_.clear();
    spans_.clear();
    for (int y = 0; y < window_.rows.outputs; ++y) {
      Columns stale = stale_[y];
      stale_[y] = 0;
      bool open = false;
      for (int x = 0; stale && x < window_.columns.outputs; ++x, stale >>= 1) {
        if (stale & 1) {
          if (!open) spans_.push_back({y, x, 0});
          ++spans_.back().count;
          patches_.push_back(image_.data() + window_.PatchOffset(y, x));
        }
        open = stale & 1;
      }
    }
    const Runs runs{layer_.size, layer_.size * window_.channels, window_.RowStride()};
    float* values = values_.data();
    kernels_.chains(patches_.data(), patches_.size(), runs, layer_.weights, layer_.units, values);
    kernels_.finish(values, patches_.size(), layer_.units, layer_.finish, values);
    for (const Span& span : spans_) {
      next.Offer(span.y, span.x, span.count, values);
      values += span.count * layer_.units;
    }
  }

 private:
  struct Span {
    int y, x, count;
  };

  // The outputs whose windows hold this input.
  std::pair<int, int> Readers(const Axis& axis, int input) const {
    const int padded = input + axis.before;
    const int begin = std::max(0, padded - layer_.size + layer_.stride) / layer_.stride;
    return {begin, std::min(axis.outputs, padded / layer_.stride + 1)};
  }

  // Without a branch, since which cells differ cannot be predicted.
  __attribute__((always_inline)) Columns Touched(const float* kept, const float* cells, int x,
                                                 int count, int channels) const {
    Columns touched = 0;
    for (int i = 0; i < count; ++i, kept += channels, cells += channels) {
      touched |= seen_by_[x + i] & -Columns{Differ(kept, cells, channels)};
    }
    return touched;
  }

  const Kernels& kernels_;
  const LayerSpec layer_;
  const Window window_;
  Floats image_;
  Floats values_;
  std::vector<Columns> seen_by_;  // by input column
  std::vector<Columns> stale_;    // by output row
  std::vector<const float*> patches_;
  std::vector<Span> spans_;
};

// Keeps the chain of each block of inputs, so that only the weights of changed blocks are read.
class Dense final : public Stage {
 public:
  Dense(const Kernels& kernels, const LayerSpec& layer, ImageShape input)
      : kernels_(kernels),
        layer_(layer),
        shape_(input),
        input_(input.height * input.width * input.channels),
        stale_((input_.size() + kBlock - 1) / kBlock, true),
        chains_(stale_.size() * layer.units),
        values_(layer.units) {}

  void Offer(int y, int x, int count, const float* cells) override {
    int at = (y * shape_.width + x) * shape_.channels;
    const int end = at + count * shape_.channels;
    while (at < end) {
      const int length = std::min(end - at, kBlock - at % kBlock);
      stale_[at / kBlock] |= Differ(&input_[at], cells, length);
      std::copy_n(cells, length, &input_[at]);
      at += length;
      cells += length;
    }
  }

  void Flush(Stage& next) override {
    const std::size_t units = layer_.units;
    // Starting where the last pass ended finds those weights still in cache.
    backwards_ = !backwards_;
    for (std::size_t i = 0; i < stale_.size(); ++i) {
      const std::size_t block = backwards_ ? stale_.size() - 1 - i : i;
      if (!stale_[block]) continue;
      stale_[block] = false;
      const std::size_t at = block * kBlock;
      kernels_.sparse_chain(&input_[at], std::min<int>(kBlock, input_.size() - at),
                            layer_.weights + at * units, units, false, &chains_[block * units]);
    }
    kernels_.sum_rows(chains_.data(), stale_.size(), units, values_.data());
    kernels_.finish(values_.data(), 1, units, layer_.finish, values_.data());
    next.Offer(0, 0, 1, values_.data());
  }

 private:
  const Kernels& kernels_;
  const LayerSpec layer_;
  const ImageShape shape_;
  Floats input_;
  std::vector<char> stale_;  // by block
  Floats chains_;            // [block, unit]
  Floats values_;
  bool backwards_ = false;
};

class Result final : public Stage {
 public:
  Result(ImageShape shape, float* values) : shape_(shape), values_(values) {}

  void Offer(int y, int x, int count, const float* cells) override {
    std::copy_n(cells, count * shape_.channels, values_ + (y * shape_.width + x) * shape_.channels);
  }
  void Flush(Stage&) override {}

 private:
  const ImageShape shape_;
  float* const values_;
};

}  // namespace

ImageShape OutputShape(const LayerSpec& layer, ImageShape input) {
  if (layer.size == 0) return {1, 1, layer.units};
  const Window window(input.height, input.width, 0, layer.size, layer.stride, layer.same);
  return {window.rows.outputs, window.columns.outputs, layer.units};
}

Actor::Actor(const Kernels& kernels, ImageShape input, const std::vector<LayerSpec>& layers)
    : input_(input) {
  for (const LayerSpec& layer : layers) {
    if (layer.size == 0) {
      stages_.push_back(std::make_unique<Dense>(kernels, layer, input));
    } else {
      stages_.push_back(std::make_unique<Convolution>(kernels, layer, input));
    }
    input = OutputShape(layer, input);
  }
  outputs_.resize(input.height * input.width * input.channels);
  stages_.push_back(std::make_unique<Result>(input, outputs_.data()));
}

Actor::~Actor() = default;

const std::vector<float>& Actor::Outputs(const float* image, const char* moved_rows) {
  for (int y = 0; y < input_.height; ++y) {
    if (moved_rows && !moved_rows[y]) continue;
    stages_[0]->Offer(y, 0, input_.width, image + y * input_.width * input_.channels);
  }
  for (std::size_t i = 1; i < stages_.size(); ++i) stages_[i - 1]->Flush(*stages_[i]);
  return outputs_;
}

int Actor::Act(const float* image, const char* moved_rows, const double* noise) {
  const std::vector<float>& outputs = Outputs(image, moved_rows);
  const auto score = [&](int i) { return noise ? outputs[i] + noise[i] : outputs[i]; };
  int best = 0;
  for (int i = 1; i < int(outputs.size()); ++i) best = score(best) < score(i) ? i : best;
  return best;
}

}  // namespace rlrepro
