// What the kernels share, in the instruction set that they are being compiled for.
#pragma once

#include "layers/activations.h"
#include "layers/kernels.h"
#include "layers/lanes.h"

// Such as avx2_kernels, for `kernels`.
#define FOR_THESE_INSTRUCTIONS(name) JOIN_EXPANDED(INSTRUCTIONS, name)
#define JOIN_EXPANDED(first, second) JOIN(first, second)
#define JOIN(first, second) first##_##second

// No name here may be shared between objects: the linker could keep the wider instructions.
namespace rlrepro {
namespace {

// A strip of kVectors vectors of units. Only the last strip of a row, of `lanes` units, is ragged.
template <int kCount, bool kRagged>
struct Strip {
  static constexpr int kVectors = kCount;
  int first;
  int lanes;

  Vector Read(const float* row, int vector) const {
    const float* p = row + first + vector * kLanes;
    return kRagged ? Load(p, lanes) : Load(p);
  }

  void Write(const Vector (&sums)[kCount], bool add, float* row) const {
#pragma GCC unroll 16
    for (int v = 0; v < kCount; ++v) {
      const Vector total = add ? Read(row, v) + sums[v] : sums[v];
      float* p = row + first + v * kLanes;
      kRagged ? Store(p, total, lanes) : Store(p, total);
    }
  }
};

// Covers the units from `first` with the widest strips that fit.
template <int kWidest, typename Work>
inline void ForEachStrip(int units, Work work, int first = 0) {
  for (; first + kWidest * kLanes <= units; first += kWidest * kLanes) {
    work(Strip<kWidest, false>{first, kLanes});
  }
  if constexpr (kWidest > 1) {
    ForEachStrip<kWidest / 2>(units, work, first);
  } else if (first < units) {
    work(Strip<1, true>{first, units - first});
  }
}

// A tile of rows and vectors fills most of the registers.
constexpr int kWidestTile = kRegisters / 8;
template <typename S>
constexpr int kTileRows = S::kVectors == kWidestTile ? 6 : 8;

constexpr float kLeakySlope = 0.2f;

// Calls `apply` with the activation as a function that it can inline.
template <typename Apply>
inline void WithActivation(Activation activation, Apply apply) {
  switch (activation) {
    case Activation::kLinear:
      return apply([](float x) { return x; });
    case Activation::kRelu:
      return apply([](float x) { return x < 0 ? 0 : x; });
    case Activation::kTanh:
      return apply([](float x) { return Tanh(x); });
    case Activation::kElu:
      return apply([](float x) { return x > 0 ? x : ExpMinusOne(-__builtin_fabsf(x)); });
    case Activation::kLeakyRelu:
      return apply([](float x) { return x > 0 ? x : kLeakySlope * x; });
  }
}

}  // namespace
}  // namespace rlrepro
