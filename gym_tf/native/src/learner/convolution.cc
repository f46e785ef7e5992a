#include "learner/convolution.h"

#include <algorithm>
#include <cstring>

#include "common/threads.h"

namespace rlrepro {
namespace {

using std::ptrdiff_t;

constexpr int kChunk = 96;  // patches gathered at a time
// The weights' gradient is summed in shards of patches, and then over the shards in order. So these
// two are part of the results.
constexpr int kSmallestShard = 2 * kChunk;
constexpr int kMostShards = 64;

int DivideUp(int a, int b) { return (a + b - 1) / b; }

// For runs so short that a call to memcpy would cost more than the copy.
inline void Copy(void* to, const void* from, int bytes) {
  if (bytes % 32) return void(std::memcpy(to, from, bytes));
  for (int at = 0; at < bytes; at += 32) {
    std::memcpy(static_cast<char*>(to) + at, static_cast<const char*>(from) + at, 32);
    asm("");  // or the compiler turns the loop into that call
  }
}

inline void Add(float* __restrict to, const float* __restrict from, ptrdiff_t count) {
  for (ptrdiff_t i = 0; i < count; ++i) to[i] += from[i];
}

Images ImagesOf(const Batch& batch) {
  return {batch.rows, batch.height, batch.width, batch.channels * (batch.in_bytes ? 1 : 4)};
}

}  // namespace

Convolution::Convolution(Machine machine, const NetworkLayer& layer, const float* theta,
                         const Batch& batch, const Convolution* below)
    : machine_(machine),
      layer_(layer),
      theta_(theta),
      batch_(batch),
      below_(below),
      patches_(below ? below->patches_.RankImages() : ImagesOf(batch), layer.size, layer.stride,
               batch.rows.size() > 1 ? machine.threads : 1),
      values_(ptrdiff_t{patches_.count()} * layer.units) {
  const int units = layer.units;
  ForEach(DivideUp(patches_.count(), kChunk), Threads(), [&](int chunk) {
    const int first = chunk * kChunk, count = std::min(kChunk, patches_.count() - first);
    float* out = values_.data() + ptrdiff_t{first} * units;
    machine.kernels.multiply({Gather(first, count),
                              {theta + layer.offset, units, 1},
                              count,
                              layer.inputs,
                              units,
                              out,
                              units,
                              false});
    machine.kernels.activate(out, units, count, units, theta + layer.bias(), layer.activation);
  });
}

int Convolution::Threads() const {
  return machine_.ThreadsFor(1.0 * patches_.count() * layer_.inputs * layer_.units);
}

Matrix Convolution::Gather(int first, int count) const {
  // The padding keeps rows from lying a power of two apart.
  const int stride = layer_.inputs + 16, size = layer_.size, run = layer_.inputs / size;
  thread_local Floats gathered;
  thread_local std::vector<std::uint8_t> bytes;
  gathered.resize(std::max<std::size_t>(gathered.size(), kChunk * stride));
  bytes.resize(std::max<std::size_t>(bytes.size(), kChunk * stride));
  float* const rows = gathered.data();
  std::uint8_t* const byte_rows = bytes.data();
  for (int i = 0; i < count; ++i) {
    const auto [image, position] = patches_.examples[first + i];
    const int top = position / patches_.width * layer_.stride;
    const int left = position % patches_.width * layer_.stride;
    for (int y = top, at = i * stride; y < top + size; ++y, at += run) {
      if (below_) {
        const int channels = below_->layer_.units;
        for (int x = 0; x < size; ++x) {
          const ptrdiff_t patch = below_->patches_.At(image, y * below_->patches_.width + left + x);
          Copy(rows + at + x * channels, below_->values_.data() + patch * channels, 4 * channels);
        }
      } else if (const int cell = (y * batch_.width + left) * batch_.channels; batch_.in_bytes) {
        Copy(byte_rows + at, batch_.rows[image] + cell, run);
      } else {
        Copy(rows + at, batch_.rows[image] + 4 * cell, 4 * run);
      }
    }
  }
  if (!below_ && batch_.in_bytes) machine_.kernels.from_bytes(byte_rows, count * stride, rows);
  return {rows, stride, 1};
}

Buffer Convolution::Flattened() const {
  const int units = layer_.units, positions = patches_.positions(), images = batch_.rows.size();
  Buffer flattened(ptrdiff_t{images} * positions * units);
  ForEach(DivideUp(images, 8), machine_.threads, [&](int task) {
    for (ptrdiff_t image = 8 * task; image < std::min(8 * task + 8, images); ++image) {
      for (int position = 0; position < positions; ++position) {
        Copy(flattened.data() + (image * positions + position) * units,
             values_.data() + ptrdiff_t{patches_.At(image, position)} * units, 4 * units);
      }
    }
  });
  return flattened;
}

// A patch belongs to one position, so no two tasks add to the same row.
template <typename AddRows>
Buffer Convolution::CollectGradient(int threads, AddRows add_rows) const {
  const ptrdiff_t units = layer_.units;
  Buffer gradient(patches_.count() * units);
  // Neighbours share a task, since a position may have a single patch.
  const int positions = patches_.positions(), tasks = std::min(positions, 24 * threads);
  ForEach(tasks, threads, [&](int task) {
    for (int p = task * positions / tasks; p < (task + 1) * positions / tasks; ++p) {
      const ptrdiff_t begin = patches_.first[p] * units, end = patches_.first[p + 1] * units;
      std::fill(gradient.data() + begin, gradient.data() + end, 0.0f);
      add_rows(p, [&](int image, const float* row) {
        Add(gradient.data() + patches_.At(image, p) * units, row, units);
      });
      machine_.kernels.apply_slope(gradient.data() + begin, values_.data() + begin, end - begin,
                                   layer_.activation);
    }
  });
  return gradient;
}

Buffer Convolution::GradientFromFlattened(const float* flattened) const {
  return CollectGradient(Threads(), [&](int position, auto add) {
    for (std::size_t image = 0; image < batch_.rows.size(); ++image) {
      add(image, flattened + (image * patches_.positions() + position) * layer_.units);
    }
  });
}

Buffer Convolution::GradientBelow(const float* gradient) const {
  const int size = layer_.size, stride = layer_.stride;
  const int units = layer_.units, channels = below_->layer_.units;
  const Buffer transposed(layer_.inputs * units);  // [cell of the window, units, channels]
  for (int at = 0; at < layer_.inputs * units; at += channels * units) {
    machine_.kernels.transpose(theta_ + layer_.offset + at, units, channels, units,
                               transposed.data() + at, channels);
  }
  return below_->CollectGradient(Threads(), [&](int position, auto add) {
    thread_local Floats products;
    products.resize(std::max(products.size(), batch_.rows.size() * channels));
    float* const rows = products.data();
    // Each window that covers this position sees it through one of its cells.
    const int y = position / below_->patches_.width, x = position % below_->patches_.width;
    for (int dy = y % stride; dy < size && dy <= y; dy += stride) {
      for (int dx = x % stride; dx < size && dx <= x; dx += stride) {
        const int row = (y - dy) / stride, column = (x - dx) / stride;
        if (row >= patches_.height || column >= patches_.width) continue;
        const int window = row * patches_.width + column;
        const int first = patches_.first[window], count = patches_.first[window + 1] - first;
        const float* cell = transposed.data() + (dy * size + dx) * channels * units;
        machine_.kernels.multiply({{gradient + ptrdiff_t{first} * units, units, 1},
                                   {cell, channels, 1},
                                   count,
                                   units,
                                   channels,
                                   rows,
                                   channels,
                                   false});
        for (int i = 0; i < count; ++i)
          add(patches_.examples[first + i].image, rows + i * channels);
      }
    }
  });
}

void Convolution::WeightGradient(const float* gradient, float* theta_gradient) const {
  static constexpr float kOne = 1;
  const int patches = patches_.count(), units = layer_.units;
  const int shard_size = std::max(kSmallestShard, DivideUp(patches, kMostShards));
  const int shards = DivideUp(patches, shard_size);
  const ptrdiff_t size = layer_.end() - layer_.offset;
  float* const total = theta_gradient + layer_.offset;
  const Buffer others((shards - 1) * size);
  ForEach(shards, Threads(), [&](int shard) {
    float* const out = shard ? others.data() + (shard - 1) * size : total;
    const int begin = shard * shard_size, end = std::min(patches, begin + shard_size);
    for (int first = begin; first < end; first += kChunk) {
      const int count = std::min(kChunk, end - first);
      const Matrix inputs = Gather(first, count),
                   rows{gradient + ptrdiff_t{first} * units, units, 1};
      machine_.kernels.multiply({{inputs.data, 1, inputs.row_stride},
                                 rows,
                                 layer_.inputs,
                                 count,
                                 units,
                                 out,
                                 units,
                                 first > begin});
      machine_.kernels.multiply(
          {{&kOne, 0, 0}, rows, 1, count, units, out + size - units, units, first > begin});
    }
  });
  constexpr int kPiece = 1024;
  ForEach(DivideUp(size, kPiece), machine_.ThreadsFor(16.0 * (shards - 1) * size), [&](int piece) {
    const ptrdiff_t at = piece * kPiece, count = std::min<ptrdiff_t>(kPiece, size - at);
    for (int shard = 1; shard < shards; ++shard) {
      Add(total + at, others.data() + (shard - 1) * size + at, count);
    }
  });
}

}  // namespace rlrepro
