// Compiled once for each instruction set, which -DINSTRUCTIONS names.
#include "training_kernels.h"

#include "strips.h"

namespace rlrepro {
namespace {

using std::ptrdiff_t;

constexpr int kPanelDepth = 256;

void Transpose(const float* in, ptrdiff_t in_stride, int rows, int columns, float* out,
               ptrdiff_t out_stride) {
  const int whole_rows = rows / 8 * 8, whole_columns = columns / 8 * 8;
  for (int i = 0; i < whole_rows; i += 8) {
    for (int j = 0; j < whole_columns; j += 8) {
      TransposeEightByEight(in + i * in_stride + j, in_stride, out + j * out_stride + i,
                            out_stride);
    }
  }
  for (int i = 0; i < rows; ++i) {
    for (int j = i < whole_rows ? whole_columns : 0; j < columns; ++j) {
      out[j * out_stride + i] = in[i * in_stride + j];
    }
  }
}

// The chains of a strip, kRows rows at a time in registers, and then those of the rows left.
template <int kRows, typename S>
void Tiles(S strip, Product p) {
  for (; p.rows >= kRows; p.rows -= kRows) {
    Vector sums[kRows][S::kVectors];
#pragma GCC unroll 16
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
      for (int v = 0; v < S::kVectors; ++v) {
        sums[r][v] = p.extend ? strip.Read(p.out + r * p.out_stride, v) : Vector{};
      }
    }
    const float *a = p.a.data, *b = p.b.data;
    for (int k = 0; k < p.depth; ++k, a += p.a.column_stride, b += p.b.row_stride) {
      Vector row[S::kVectors];
#pragma GCC unroll 16
      for (int v = 0; v < S::kVectors; ++v) row[v] = strip.Read(b, v);
#pragma GCC unroll 16
      for (int r = 0; r < kRows; ++r) {
        const Vector x = Splat(a[r * p.a.row_stride]);
#pragma GCC unroll 16
        for (int v = 0; v < S::kVectors; ++v) sums[r][v] = MultiplyAdd(x, row[v], sums[r][v]);
      }
    }
#pragma GCC unroll 16
    for (int r = 0; r < kRows; ++r) strip.Write(sums[r], false, p.out + r * p.out_stride);
    p.a.data += kRows * p.a.row_stride;
    p.out += kRows * p.out_stride;
  }
  if constexpr (kRows > 1) {
    if (p.rows > 0) Tiles<kRows - 1>(strip, p);
  }
}

void Multiply(const Product& whole) {
  alignas(64) float panel[kPanelDepth * kWidestTile * kLanes];
  // A few rows use each entry of b once, so memory is their limit: they read b in shallow blocks,
  // almost from end to end.
  const bool few_rows = whole.rows <= 8;
  const int block = few_rows && whole.b.column_stride == 1 ? 32 : kPanelDepth;
  for (int k = 0; k < whole.depth; k += block) {
    ForEachStrip<kWidestTile>(whole.columns, [&](auto strip) {
      constexpr int kWidth = strip.kVectors * kLanes;
      Product p = whole;
      p.depth = whole.depth - k < block ? whole.depth - k : block;
      p.extend |= k > 0;
      p.a.data += k * p.a.column_stride;
      p.b.data += k * p.b.row_stride + strip.first * p.b.column_stride;
      p.out += strip.first;
      strip.first = 0;
      if (p.b.column_stride != 1) {
        const int width = kWidth - kLanes + strip.lanes;
        Transpose(p.b.data, p.b.column_stride, width, p.depth, panel, kWidth);
        p.b = {panel, kWidth, 1};
      } else if (!few_rows && p.b.row_stride > kWidth) {
        // Rows that lie a power of two apart would evict one another from the cache.
        for (int i = 0; i < p.depth; ++i) {
          for (int v = 0; v < strip.kVectors; ++v) {
            Store(panel + i * kWidth + v * kLanes, strip.Read(p.b.data + i * p.b.row_stride, v));
          }
        }
        p.b = {panel, kWidth, 1};
      }
      Tiles<kTileRows<decltype(strip)>>(strip, p);
    });
  }
}

void Activate(float* values, ptrdiff_t stride, int rows, int units, const float* bias,
              Activation activation) {
  WithActivation(activation, [&](auto function) {
    for (float* row = values; row < values + rows * stride; row += stride) {
#pragma GCC ivdep
      for (int u = 0; u < units; ++u) row[u] = function(row[u] + bias[u]);
    }
  });
}

void ApplySlope(float* __restrict gradient, const float* __restrict values, ptrdiff_t count,
                Activation activation) {
  const auto apply = [&](auto rule) {
    for (ptrdiff_t i = 0; i < count; ++i) gradient[i] = rule(gradient[i], values[i]);
  };
  switch (activation) {
    case Activation::kLinear:
      return;
    case Activation::kRelu:
      return apply([](float g, float y) { return y > 0 ? g : 0; });
    case Activation::kTanh:
      return apply([](float g, float y) { return g * (1 - y * y); });
    case Activation::kElu:
      return apply([](float g, float y) { return y > 0 ? g : g * (y + 1); });
    case Activation::kLeakyRelu:
      return apply([](float g, float y) { return y > 0 ? g : kLeakySlope * g; });
  }
}

void FromBytes(const std::uint8_t* __restrict bytes, ptrdiff_t count, float* __restrict out) {
  for (ptrdiff_t i = 0; i < count; ++i) out[i] = bytes[i] / 255.0f;
}

void ToBytes(const float* __restrict values, ptrdiff_t count, std::uint8_t* __restrict out) {
  for (ptrdiff_t i = 0; i < count; ++i) out[i] = static_cast<int>(values[i] * 255 + 0.5f);
}

double SumOfSquares(const float* values, ptrdiff_t count) {
  constexpr int kChains = 32;  // entry i joins chain i modulo this
  double sums[kChains] = {};
  for (; count >= kChains; count -= kChains, values += kChains) {
    for (int i = 0; i < kChains; ++i) sums[i] += double{values[i]} * values[i];
  }
  for (int i = 0; i < count; ++i) sums[i] += double{values[i]} * values[i];
  double total = 0;
  for (const double sum : sums) total += sum;
  return total;
}

template <OptimiserKind kKind, bool kHasVelocity>
void StepAs(const StepRule& rule, const float* gradient, double shrink,
            OptimiserArrays<const float> before, OptimiserArrays<float> after, ptrdiff_t begin,
            ptrdiff_t end) {
  const float rate = rule.rate, epsilon = rule.epsilon;
  const float square_decay = rule.square_decay, square_gain = 1 - rule.square_decay;
  const float velocity_decay = rule.velocity_decay, velocity_gain = 1 - rule.velocity_decay;
#pragma GCC ivdep
  for (ptrdiff_t i = begin; i < end; ++i) {
    const float g = gradient[i] * shrink;
    const float square = square_decay * before.mean_square[i] + square_gain * g * g;
    float velocity = kHasVelocity ? before.velocity[i] : 0, step;
    if constexpr (kKind == OptimiserKind::kAdam) {
      velocity = velocity_decay * velocity + velocity_gain * g;
      step = rate * velocity / (__builtin_sqrtf(square) + epsilon);
    } else if constexpr (kKind == OptimiserKind::kRmsPropCentred) {
      velocity = square_decay * velocity + square_gain * g;
      const float variance = square - velocity * velocity;
      step = rate * g / __builtin_sqrtf((variance > 0 ? variance : 0) + epsilon);
    } else {
      step = rate * g /
             (kKind == OptimiserKind::kRmsProp ? __builtin_sqrtf(square + epsilon)
                                               : __builtin_sqrtf(square) + epsilon);
      if (kHasVelocity) velocity = step += velocity_decay * velocity;
    }
    after.theta[i] = before.theta[i] - step;
    after.mean_square[i] = square;
    if (kHasVelocity) after.velocity[i] = velocity;
  }
}

void Step(const StepRule& rule, const float* gradient, double shrink,
          OptimiserArrays<const float> before, OptimiserArrays<float> after, ptrdiff_t begin,
          ptrdiff_t end) {
  using Kind = OptimiserKind;
  auto* step = StepAs<Kind::kAdam, true>;
  if (rule.kind == Kind::kRmsPropCentred) {
    step = StepAs<Kind::kRmsPropCentred, true>;
  } else if (rule.kind == Kind::kRmsProp) {
    step = before.velocity ? StepAs<Kind::kRmsProp, true> : StepAs<Kind::kRmsProp, false>;
  } else if (rule.kind == Kind::kRmsPropOuterEpsilon) {
    step = before.velocity ? StepAs<Kind::kRmsPropOuterEpsilon, true>
                           : StepAs<Kind::kRmsPropOuterEpsilon, false>;
  }
  step(rule, gradient, shrink, before, after, begin, end);
}

}  // namespace

const TrainingKernels FOR_THESE_INSTRUCTIONS(training){
    Multiply, Transpose, Activate, ApplySlope, FromBytes, ToBytes, SumOfSquares, Step};

}  // namespace rlrepro
