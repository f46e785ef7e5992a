// The activations that need more than a comparison, with the same bits on every CPU and GPU.
#pragma once

#include <math.h>
#include <string.h>

#ifdef __CUDACC__
#define RLREPRO_ANY_DEVICE __host__ __device__
#else
#define RLREPRO_ANY_DEVICE
#endif

// No name here may be shared between objects: the linker could keep the wider instructions.
namespace {

// exp(x) - 1 for x <= 0. The C library's is slower, and its last bit varies between systems.
RLREPRO_ANY_DEVICE inline float ExpMinusOne(float x) {
  constexpr float kRounder = 12582912.0f;  // 1.5 * 2^23: adding it leaves an integer's bits
  x = x < -20.0f ? -20.0f : x;
  const float shifted = fmaf(x, 1.44269504f, kRounder);
  const float n = shifted - kRounder;
  const float r = fmaf(n, 1.90465430e-9f, fmaf(n, -0.693147182f, x));
  float series = fmaf(fmaf(1.0f / 5040, r, 1.0f / 720), r, 1.0f / 120);
  series = fmaf(fmaf(series, r, 1.0f / 24), r, 1.0f / 6);
  series = fmaf(fmaf(series, r, 0.5f), r, 1.0f);
  unsigned bits;
  memcpy(&bits, &shifted, sizeof bits);
  bits = (bits + 127) << 23;
  float two_to_n;
  memcpy(&two_to_n, &bits, sizeof bits);
  return fmaf(two_to_n, series * r, two_to_n - 1.0f);
}

RLREPRO_ANY_DEVICE inline float Tanh(float x) {
  const float e = ExpMinusOne(-2.0f * fabsf(x));
  return copysignf(e / (e + 2.0f), x);
}

}  // namespace
