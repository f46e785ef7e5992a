// The distinct patches that a convolution sees in a batch of images.
//
// Most of an Atari screen is the same in every frame, so a window often shows one patch in many
// images of a batch. Such a patch needs one product in the forward pass and, once the gradients of
// all its copies are added up, one in the backward pass.
#pragma once

#include <cstdint>
#include <vector>

namespace rlrepro {

// Each is [height, width] of pixels whose size is a multiple of 4 bytes.
struct Images {
  std::vector<const char*> each;
  int height, width, pixel_bytes;
};

// Of a square window without padding. A position is y * width + x in the output. Patches are
// numbered by position, and then by the first image that shows them.
struct Patches {
  Patches(const Images& images, int size, int stride, int threads);

  int positions() const { return height * width; }
  int count() const { return first.back(); }
  int At(int image, int position) const {
    return first[position] + rank[std::size_t{1} * image * positions() + position];
  }
  // The ranks as images: where two of their patches are equal, so are the next layer's inputs.
  Images RankImages() const;

  struct Example {
    int image, position;
  };

  int height, width;
  std::vector<std::int32_t> rank;  // [image, position]: among the patches of that position
  std::vector<int> first;          // the number of each position's first patch, and then the count
  std::vector<Example> examples;   // by patch
};

}  // namespace rlrepro
