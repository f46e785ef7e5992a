// Compiled once for each instruction set, which -DINSTRUCTIONS names.
#include "layers/kernels.h"

#include "layers/strips.h"

namespace rlrepro {
namespace {

using std::ptrdiff_t;

// Walks over an Upcoming in `turns` equal steps.
class Prefetcher {
 public:
  Prefetcher(Upcoming upcoming, ptrdiff_t turns)
      : at_(reinterpret_cast<const char*>(upcoming.first)),
        step_(upcoming.count * sizeof(float) / turns) {}

  void operator()() {
    __builtin_prefetch(at_, 0, 2);
    at_ += step_;
  }

 private:
  const char* at_;
  const ptrdiff_t step_;
};

// Up to kRows chains at once, so that each weight is loaded once for all of them.
template <int kRows, typename S, typename Turn>
inline void Tile(S strip, const float* const* inputs, int rows, Runs runs, const float* weights,
                 int units, bool add, float* out, Turn each_turn) {
  const float* x[kRows];
  for (int r = 0; r < kRows; ++r) x[r] = inputs[r < rows ? r : 0];
  Vector sums[kRows][S::kVectors] = {};
  for (int run = 0; run < runs.count; ++run) {
    const ptrdiff_t begin = run * runs.stride;
    for (ptrdiff_t k = begin; k < begin + runs.length; ++k, weights += units) {
      each_turn();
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

__attribute__((flatten))
void Chains(const float* const* inputs, int rows, Runs runs, const float* weights, int units,
            float* out) {
  ForEachStrip<kWidestTile>(units, [&](auto strip) {
    constexpr int kRows = kTileRows<decltype(strip)>;
    for (int r = 0; r < rows; r += kRows) {
      Tile<kRows>(strip, inputs + r, rows - r, runs, weights, units, false,
                  out + ptrdiff_t{r} * units, [] {});
    }
  });
}

__attribute__((flatten))
void AddChains(const float* const* inputs, int rows, int length, const float* weights, int units,
               float* out, Upcoming next_inputs, Upcoming next_weights) {
  ptrdiff_t turns = 0;
  ForEachStrip<kWidestTile>(units, [&](auto strip) {
    turns += ptrdiff_t{length} * (1 + (rows - 1) / kTileRows<decltype(strip)>);
  });
  if (turns == 0) return;
  Prefetcher fetch_inputs(next_inputs, turns), fetch_weights(next_weights, turns);
  ForEachStrip<kWidestTile>(units, [&](auto strip) {
    constexpr int kRows = kTileRows<decltype(strip)>;
    for (int r = 0; r < rows; r += kRows) {
      Tile<kRows>(strip, inputs + r, rows - r, {1, length, 0}, weights, units, true,
                  out + ptrdiff_t{r} * units, [&] { fetch_inputs(), fetch_weights(); });
    }
  });
}

// Takes the chains of `width` units through the `count` inputs that `live` names. Memory is the
// limit here, and it streams best when several rows of weights are read from end to end.
template <int kRows>
void Extend(const float* input, const int* live, int count, const float* weights, int units,
            int width, float* chains) {
  for (; count >= kRows; count -= kRows, live += kRows) {
    Vector x[kRows];
    const float* rows[kRows];
    for (int r = 0; r < kRows; ++r) {
      x[r] = Splat(input[live[r]]);
      rows[r] = weights + ptrdiff_t{live[r]} * units;
    }
    ForEachStrip<1>(width, [&](auto strip) {
      Vector sum[1] = {strip.Read(chains, 0)};
#pragma GCC unroll 16
      for (int r = 0; r < kRows; ++r) sum[0] = MultiplyAdd(x[r], strip.Read(rows[r], 0), sum[0]);
      strip.Write(sum, false, chains);
    });
  }
  if constexpr (kRows > 1) Extend<kRows / 2>(input, live, count, weights, units, width, chains);
}

void SparseChain(const float* input, int length, const float* weights, int units, bool add,
                 float* out) {
  int live[kBlock];
  int count = 0;
  for (int k = 0; k < length; ++k) {
    live[count] = k;
    count += input[k] != 0;
  }
  constexpr int kPanel = 1024;
  for (int first = 0; first < units; first += kPanel) {
    const int width = units - first < kPanel ? units - first : kPanel;
    alignas(64) float chains[kPanel];
    for (int u = 0; u < width; ++u) chains[u] = 0;
    Extend<kRegisters / 2>(input, live, count, weights + first, units, width, chains);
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
  WithActivation(finish.activation, [&](auto activation) {
    for (ptrdiff_t row = 0; row < rows * units; row += units) {
#pragma GCC ivdep
      for (int u = 0; u < units; ++u) {
        const float centred = values[row + u] - finish.centre[u];
        out[row + u] = activation(__builtin_fmaf(centred, finish.scale[u], finish.shift[u]));
      }
    }
  });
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

#define QUOTED(name) #name
#define NAME_OF(instructions) QUOTED(instructions)
const Kernels FOR_THESE_INSTRUCTIONS(kernels){
    NAME_OF(INSTRUCTIONS), Chains, AddChains, SparseChain, SumRows, FinishRows, Moments};

}  // namespace rlrepro
