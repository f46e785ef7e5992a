// The last two screens and the stack of images made from them: the twin of preprocessing.py.
#pragma once

#include <cstdint>
#include <vector>

#include "common/aligned.h"

namespace rlrepro {

constexpr int kSide = 84;
constexpr int kStack = 4;
constexpr int kObservationSize = kSide * kSide * kStack;

// Output i reads `count` neighbouring inputs from first[i] on, with weights[tap, i].
struct Taps {
  int count;
  std::vector<int> first;
  std::vector<double> weights;
};

enum class Rounding { kNone, kDown, kNearest };

struct Recipe {
  std::vector<float> grey;  // by pair of palette indices
  Taps columns;
  Taps rows;
  bool double_sums;
  Rounding rounding;
  bool repeats_first_image;
};

// Most of a screen stays as it was, so only the rows that changed are resampled.
class Frames {
 public:
  Frames(const Recipe& recipe, int height);

  // `which` is 0 for the earlier screen and 1 for the later.
  void Capture(int which, const std::uint8_t* screen);
  // Makes an image of the two screens and adds it to the stack, or starts a new stack with it.
  void Push(bool first);

  const std::vector<std::uint8_t>& screens() const { return screens_; }  // [2, height, width]
  const Floats& stack() const { return stack_; }                         // [84, 84, 4]
  // Whether the last push may have changed each of the stack's rows.
  const char* moved_rows() const { return moved_.data(); }

 private:
  template <typename Sum>
  void Resample();
  template <typename Sum>
  void Narrow(int y);
  template <typename Sum>
  void Shorten(int y);

  const Recipe& recipe_;
  const int height_;
  std::vector<std::uint8_t> screens_;
  std::vector<char> changed_;  // by screen row
  Floats narrow_;              // [height, 84]
  Floats image_;               // [84, 84]
  std::vector<int> unsettled_;  // by image row: pushes left until all four images agree there
  std::vector<char> moved_;
  Floats stack_;
};

}  // namespace rlrepro
