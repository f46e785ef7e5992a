// NumPy's `default_rng(seed)`, from which Gymnasium draws a start: the twin of envs/starts.py.
//
// The bits are O'Neill's PCG64 (2014), and NumPy's own C library turns them into numbers.
#pragma once

#include <numpy/random/bitgen.h>

#include <cstdint>

extern "C" {
// As in numpy/random/distributions.h, which would need Python's headers.
double random_uniform(bitgen_t* bits, double lower, double range);
double random_standard_normal(bitgen_t* bits);
}

namespace rlrepro {

class Generator {
 public:
  explicit Generator(std::uint64_t seed) {
    std::uint32_t pool[4] = {std::uint32_t(seed), std::uint32_t(seed >> 32)};
    Hasher mixing{0x43B0D7E5, 0x931E8875}, drawing{0x8B51F9DD, 0x58F38DED};
    for (std::uint32_t& word : pool) word = mixing(word);
    for (int from = 0; from < 4; ++from) {
      for (int to = 0; to < 4; ++to) {
        if (to != from) pool[to] = Fold(0xCA01F9DD * pool[to] - 0x4973F715 * mixing(pool[from]));
      }
    }
    std::uint64_t words[4] = {};
    for (int i = 0; i < 8; ++i) words[i / 2] |= std::uint64_t{drawing(pool[i % 4])} << i % 2 * 32;
    increment_ = (Wide{words[2]} << 64 | words[3]) << 1 | 1;
    state_ = increment_ + (Wide{words[0]} << 64 | words[1]);
    Next(this);
  }
  Generator(const Generator&) = delete;

  double Within(double spread) { return random_uniform(&bits_, -spread, 2 * spread); }
  double Normal() { return random_standard_normal(&bits_); }

 private:
  using Wide = unsigned __int128;

  static std::uint32_t Fold(std::uint32_t word) { return word ^ word >> 16; }

  struct Hasher {
    std::uint32_t constant, multiplier;

    std::uint32_t operator()(std::uint32_t word) {
      word ^= constant;
      constant *= multiplier;
      return Fold(word * constant);
    }
  };

  static std::uint64_t Next(void* generator) {
    constexpr Wide kMultiplier = Wide{0x2360ED051FC65DA4} << 64 | 0x4385DF649FCCF645;
    Generator& self = *static_cast<Generator*>(generator);
    self.state_ = self.state_ * kMultiplier + self.increment_;
    const std::uint64_t folded = self.state_ >> 64 ^ self.state_, turn = self.state_ >> 122;
    return folded >> turn | folded << (-turn & 63);
  }

  static double NextShare(void* generator) { return (Next(generator) >> 11) * 0x1p-53; }

  Wide state_, increment_;
  bitgen_t bits_{this, Next, nullptr, NextShare, Next};
};

}  // namespace rlrepro
