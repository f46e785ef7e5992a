#include "learner/patches.h"

#include <algorithm>
#include <cstring>

#include "common/threads.h"

namespace rlrepro {
namespace {

// The bytes of a patch: `rows` runs of 32-bit words. kWords is their number if known, or else 0.
template <int kWords>
struct Layout {
  int rows, words;
  std::ptrdiff_t row_bytes;

  template <typename Word>
  static std::uint64_t Read(const char* at) {
    Word word;
    std::memcpy(&word, at, sizeof word);
    return word;
  }

  // Calls `visit` with the offset and a reader of each piece of a run.
  template <typename Visit>
  void ForEachPiece(Visit visit) const {
    const int bytes = 4 * (kWords ? kWords : words);
    for (int at = 0; at + 8 <= bytes; at += 8) visit(at, Read<std::uint64_t>);
    if (bytes % 8) visit(bytes - 4, Read<std::uint32_t>);
  }

  bool Equal(const char* a, const char* b) const {
    for (int row = 0; row < rows; ++row, a += row_bytes, b += row_bytes) {
      std::uint64_t different = 0;
      ForEachPiece([&](int at, auto read) { different |= read(a + at) ^ read(b + at); });
      if (different) return false;
    }
    return true;
  }

  std::uint32_t Hash(const char* patch) const {
    constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15;  // 2^64 over the golden ratio
    std::uint64_t hash = 0;
    for (int row = 0; row < rows; ++row, patch += row_bytes) {
      std::uint64_t run = 0;
      ForEachPiece([&](int at, auto read) { run = (run << 13 | run >> 51) + read(patch + at); });
      hash = (hash ^ hash >> 32 ^ run) * kOdd;
    }
    return hash >> 32;
  }
};

// Ranks the patches of `span` neighbouring positions, the first of which lies `offset` bytes into
// each image. `ranks` and `examples` point at that position's entries.
template <typename L>
void Rank(const Images& images, L layout, std::ptrdiff_t offset, std::ptrdiff_t step, int span,
          std::int32_t* ranks, int positions, std::vector<int>* examples) {
  struct Slot {
    std::uint32_t hash;
    int rank;  // 0 is empty: the first image's patch, the likeliest, is tried before any hashing
  };
  std::size_t slots = 2;
  while (slots < 2 * images.each.size()) slots *= 2;
  std::vector<Slot> tables(span * slots);
  for (int x = 0; x < span; ++x) examples[x].push_back(0);
  for (std::size_t image = 1; image < images.each.size(); ++image) {
    for (int x = 0; x < span; ++x) {
      const auto patch_of = [&](int which) { return images.each[which] + offset + x * step; };
      const char* patch = patch_of(image);
      if (layout.Equal(patch, patch_of(0))) continue;
      const std::uint32_t hash = layout.Hash(patch);
      for (std::size_t probe = hash;; ++probe) {
        Slot& slot = tables[x * slots + (probe & (slots - 1))];
        if (slot.rank == 0) {
          slot = {hash, int(examples[x].size())};
          examples[x].push_back(image);
        } else if (slot.hash != hash || !layout.Equal(patch, patch_of(examples[x][slot.rank]))) {
          continue;
        }
        ranks[image * positions + x] = slot.rank;
        break;
      }
    }
  }
}

}  // namespace

Patches::Patches(const Images& images, int size, int stride, int threads)
    : height((images.height - size) / stride + 1),
      width((images.width - size) / stride + 1),
      rank(images.each.size() * positions()),
      first{0} {
  std::vector<std::vector<int>> images_by_position(positions());
  const std::ptrdiff_t row_bytes = std::ptrdiff_t{images.width} * images.pixel_bytes;
  const int words = size * images.pixel_bytes / 4;
  // Whole rows read memory best, but there may be more threads than rows.
  const int parts = std::min(width, 1 + (threads - 1) / height);
  ForEach(height * parts, threads, [&](int task) {
    const int y = task / parts, part = task % parts;
    const int x = part * width / parts, span = (part + 1) * width / parts - x;
    const std::ptrdiff_t step = stride * images.pixel_bytes;
    const auto rank_as = [&](auto layout) {
      Rank(images, layout, y * stride * row_bytes + x * step, step, span, &rank[y * width + x],
           positions(), &images_by_position[y * width + x]);
    };
    // The windows of the published networks.
    if (words == 8) return rank_as(Layout<8>{size, words, row_bytes});
    if (words == 4) return rank_as(Layout<4>{size, words, row_bytes});
    rank_as(Layout<0>{size, words, row_bytes});
  });
  for (const auto& shown : images_by_position) first.push_back(first.back() + shown.size());
  examples.reserve(count());
  for (int position = 0; position < positions(); ++position) {
    for (const int image : images_by_position[position]) examples.push_back({image, position});
  }
}

Images Patches::RankImages() const {
  Images images{{}, height, width, sizeof(std::int32_t)};
  for (std::size_t at = 0; at < rank.size(); at += positions()) {
    images.each.push_back(reinterpret_cast<const char*>(&rank[at]));
  }
  return images;
}

}  // namespace rlrepro
