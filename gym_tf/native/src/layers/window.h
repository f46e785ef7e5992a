// Where a square convolution looks, with TensorFlow's "SAME" or "VALID" padding.
#pragma once

#include <algorithm>
#include <cstddef>

namespace rlrepro {

struct Axis {
  Axis(int inputs, int size, int stride, bool same)
      : inputs(inputs),
        outputs(std::max(0, inputs - (same ? 0 : size - 1) + stride - 1) / stride),
        padded(std::max(inputs, (outputs - 1) * stride + size)),
        before((padded - inputs) / 2) {}

  int inputs;
  int outputs;
  int padded;  // the inputs with their zeros
  int before;  // zeros ahead of the first input
};

// Offsets count floats in a padded image [rows.padded, columns.padded, channels].
struct Window {
  Window(int height, int width, int channels, int size, int stride, bool same)
      : rows(height, size, stride, same),
        columns(width, size, stride, same),
        channels(channels),
        size(size),
        stride(stride) {}

  std::ptrdiff_t RowStride() const { return std::ptrdiff_t{columns.padded} * channels; }
  std::ptrdiff_t PaddedSize() const { return rows.padded * RowStride(); }
  std::ptrdiff_t InputOffset(int y, int x) const {
    return (y + rows.before) * RowStride() + std::ptrdiff_t{x + columns.before} * channels;
  }
  std::ptrdiff_t PatchOffset(int y, int x) const {
    return (y * RowStride() + std::ptrdiff_t{x} * channels) * stride;
  }

  Axis rows;
  Axis columns;
  int channels;
  int size;
  int stride;
};

}  // namespace rlrepro
