#include "emulator/frames.h"

#include <algorithm>
#include <cstring>

#include "emulator/emulator.h"

namespace rlrepro {
namespace {

float Round(float value, Rounding rounding) {
  constexpr float kRounder = 12582912.0f;  // 1.5 * 2^23: adding it rounds half to even
  return rounding == Rounding::kDown ? static_cast<int>(value) : (value + kRounder) - kRounder;
}

}  // namespace

Frames::Frames(const Recipe& recipe, int height)
    : recipe_(recipe),
      height_(height),
      screens_(2 * height * kScreenWidth),
      changed_(height, true),
      narrow_(height * kSide),
      image_(kSide * kSide),
      unsettled_(kSide),
      moved_(kSide),
      stack_(kObservationSize) {}

void Frames::Capture(int which, const std::uint8_t* screen) {
  std::uint8_t* kept = &screens_[which * height_ * kScreenWidth];
  for (int y = 0; y < height_; ++y, kept += kScreenWidth, screen += kScreenWidth) {
    if (std::memcmp(kept, screen, kScreenWidth) == 0) continue;
    std::memcpy(kept, screen, kScreenWidth);
    changed_[y] = true;
  }
}

void Frames::Push(bool first) {
  recipe_.double_sums ? Resample<double>() : Resample<float>();
  if (first) {
    for (int cell = 0; cell < kSide * kSide; ++cell) {
      std::fill_n(&stack_[cell * kStack], kStack, recipe_.repeats_first_image ? image_[cell] : 0);
    }
    std::fill(unsettled_.begin(), unsettled_.end(), kStack);
  }
  for (int y = 0; y < kSide; ++y) {
    moved_[y] = unsettled_[y] > 0;
    if (!moved_[y]) continue;
    --unsettled_[y];
    float* row = &stack_[y * kSide * kStack];
    std::memmove(row, row + 1, (kSide * kStack - 1) * sizeof(float));
    for (int x = 0; x < kSide; ++x) row[x * kStack + kStack - 1] = image_[y * kSide + x];
  }
}

template <typename Sum>
void Frames::Resample() {
  for (int y = 0; y < height_; ++y) {
    if (changed_[y]) Narrow<Sum>(y);
  }
  for (int y = 0; y < kSide; ++y) {
    const char* read = &changed_[recipe_.rows.first[y]];
    if (std::count(read, read + recipe_.rows.count, true) == 0) continue;
    Shorten<Sum>(y);
    unsettled_[y] = kStack;
  }
  std::fill(changed_.begin(), changed_.end(), false);
}

template <typename Sum>
void Frames::Narrow(int y) {
  const std::uint8_t* earlier = &screens_[y * kScreenWidth];
  const std::uint8_t* later = earlier + height_ * kScreenWidth;
  float* out = &narrow_[y * kSide];
  const auto as_above = [](const std::uint8_t* row) {
    return std::memcmp(row, row - kScreenWidth, kScreenWidth) == 0;
  };
  if (y > 0 && as_above(earlier) && as_above(later)) {
    std::copy_n(out - kSide, kSide, out);
    return;
  }
  float grey[kScreenWidth];
  for (int x = 0; x < kScreenWidth; ++x) grey[x] = recipe_.grey[earlier[x] * kColours + later[x]];
  const Taps& taps = recipe_.columns;
  Sum sums[kSide] = {};
  for (int tap = 0; tap < taps.count; ++tap) {
    const double* weights = &taps.weights[tap * kSide];
    for (int x = 0; x < kSide; ++x) sums[x] += Sum(weights[x]) * grey[taps.first[x] + tap];
  }
  std::copy_n(sums, kSide, out);
}

template <typename Sum>
void Frames::Shorten(int y) {
  const Taps& taps = recipe_.rows;
  Sum sums[kSide] = {};
  for (int tap = 0; tap < taps.count; ++tap) {
    const Sum weight = taps.weights[tap * kSide + y];
    const float* row = &narrow_[(taps.first[y] + tap) * kSide];
    for (int x = 0; x < kSide; ++x) sums[x] += weight * row[x];
  }
  float* out = &image_[y * kSide];
  std::copy_n(sums, kSide, out);
  if (recipe_.rounding == Rounding::kNone) return;
  for (int x = 0; x < kSide; ++x) out[x] = Round(out[x], recipe_.rounding) / 255;
}

}  // namespace rlrepro
