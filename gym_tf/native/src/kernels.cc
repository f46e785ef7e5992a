// Compiled once for each instruction set, which -DINSTRUCTIONS names.
#include "kernels.h"

#include "activations.h"
#include "lanes.h"

namespace rlrepro {
namespace {

using std::ptrdiff_t;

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

// Up to kRows chains at once, so that each weight is loaded once for all of them.
template <int kRows, typename S>
void Tile(S strip, const float* const* inputs, int rows, Runs runs, const float* weights,
          int units, bool add, float* out) {
  const float* x[kRows];
  for (int r = 0; r < kRows; ++r) x[r] = inputs[r < rows ? r : 0];
  Vector sums[kRows][S::kVectors] = {};
  for (int run = 0; run < runs.count; ++run) {
    const ptrdiff_t begin = run * runs.stride;
    for (ptrdiff_t k = begin; k < begin + runs.length; ++k, weights += units) {
      Vector w[S::kVectors];
#pragma GCC unroll 16
      for (int v = 0; v < S::kVectors; ++v) w[v] = strip.Read(weights, v);
#pragma GCC unroll 16
      for (int r = 0; r < kRows; ++r) {
        const Vector input = Splat(x[r][k]);
#pragma GCC unroll 16
        for (int v = 0; v < S::kVectors; ++v) sums[r][v] = MultiplyAdd(input, w[v], sums[r][v]);
      }
    }
  }
#pragma GCC unroll 16
  for (int r = 0; r < kRows; ++r) {
    if (r < rows) strip.Write(sums[r], add, out + ptrdiff_t{r} * units);
  }
}

void Chains(const float* const* inputs, int rows, Runs runs, const float* weights, int units,
            bool add, float* out) {
  constexpr int kWidest = kRegisters / 8;
  ForEachStrip<kWidest>(units, [&](auto strip) {
    constexpr int kRows = strip.kVectors == kWidest ? 6 : 8;
    for (int r = 0; r < rows; r += kRows) {
      Tile<kRows>(strip, inputs + r, rows - r, runs, weights, units, add,
                  out + ptrdiff_t{r} * units);
    }
  });
}

// Takes the chains of `width` units through the inputs that live[0] to live[kRows - 1] name,
// and prefetches the weights of the next kRows.
template <int kRows>
void Extend(const float* input, const int* live, const float* weights, int units, int width,
            float* chains) {
  Vector x[kRows];
  const float* rows[kRows];
  const float* next[kRows];
  for (int r = 0; r < kRows; ++r) {
    x[r] = Splat(input[live[r]]);
    rows[r] = weights + ptrdiff_t{live[r]} * units;
    next[r] = weights + ptrdiff_t{live[r + kRows]} * units;
  }
  ForEachStrip<1>(width, [&](auto strip) {
    Vector sum[1] = {strip.Read(chains, 0)};
#pragma GCC unroll 16
    for (int r = 0; r < kRows; ++r) {
      __builtin_prefetch(next[r] + strip.first);
      sum[0] = MultiplyAdd(x[r], strip.Read(rows[r], 0), sum[0]);
    }
    strip.Write(sum, false, chains);
  });
}

// Memory is the limit here. It streams best when a few rows of weights are read from end to end.
void SparseChain(const float* input, int length, const float* weights, int units, bool add,
                 float* out) {
  constexpr int kRows = 4, kPanel = 1024;
  int live[kBlock + kRows];
  int count = 0;
  for (int k = 0; k < length; ++k) {
    live[count] = k;
    count += input[k] != 0;
  }
  for (int r = 0; r < kRows; ++r) live[count + r] = count ? live[count - 1] : 0;
  for (int first = 0; first < units; first += kPanel) {
    const int width = units - first < kPanel ? units - first : kPanel;
    alignas(64) float chains[kPanel];
    for (int u = 0; u < width; ++u) chains[u] = 0;
    int i = 0;
    for (; i + kRows <= count; i += kRows) {
      Extend<kRows>(input, live + i, weights + first, units, width, chains);
    }
    for (; i < count; ++i) Extend<1>(input, live + i, weights + first, units, width, chains);
    for (int u = 0; u < width; ++u) out[first + u] = add ? out[first + u] + chains[u] : chains[u];
  }
}

void SumRows(const float* values, int rows, int units, float* out) {
  ForEachStrip<kRegisters / 2>(units, [&](auto strip) {
    Vector sums[strip.kVectors] = {};
    for (ptrdiff_t r = 0; r < rows; ++r) {
#pragma GCC unroll 16
      for (int v = 0; v < strip.kVectors; ++v) sums[v] += strip.Read(values + r * units, v);
    }
    strip.Write(sums, false, out);
  });
}

void FinishRows(const float* values, ptrdiff_t rows, int units, Finish finish, float* out) {
  const auto apply = [&](auto activation) {
    for (ptrdiff_t row = 0; row < rows * units; row += units) {
#pragma GCC ivdep
      for (int u = 0; u < units; ++u) {
        const float centred = values[row + u] - finish.centre[u];
        out[row + u] = activation(__builtin_fmaf(centred, finish.scale[u], finish.shift[u]));
      }
    }
  };
  switch (finish.activation) {
    case Activation::kLinear:
      return apply([](float x) { return x; });
    case Activation::kRelu:
      return apply([](float x) { return x < 0 ? 0 : x; });
    case Activation::kTanh:
      return apply([](float x) { return Tanh(x); });
    case Activation::kElu:
      return apply([](float x) { return x > 0 ? x : ExpMinusOne(-__builtin_fabsf(x)); });
    case Activation::kLeakyRelu:
      return apply([](float x) { return x > 0 ? x : 0.2f * x; });
  }
}

void Moments(const float* values, ptrdiff_t rows, int units, double* __restrict sums,
             double* __restrict squares) {
  for (ptrdiff_t row = 0; row < rows * units; row += units) {
    for (int u = 0; u < units; ++u) {
      const double value = values[row + u];
      sums[u] += value;
      squares[u] += value * value;
    }
  }
}

}  // namespace

#define DEFINE_KERNELS_NAMED(name) \
  const Kernels name##_kernels = {#name, Chains, SparseChain, SumRows, FinishRows, Moments}
#define DEFINE_KERNELS(name) DEFINE_KERNELS_NAMED(name)
DEFINE_KERNELS(INSTRUCTIONS);

}  // namespace rlrepro
