// Compiled once for each instruction set, which -DINSTRUCTIONS names.
#include "learner/kernels.h"

#include "layers/strips.h"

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

// The part of a product that is `depth` deep from k on, and as wide as a strip.
template <typename S>
Product Part(Product p, int k, int depth, S strip) {
  p.depth = p.depth - k < depth ? p.depth - k : depth;
  p.extend |= k > 0;
  p.a.data += k * p.a.column_stride;
  p.b.data += k * p.b.row_stride + strip.first * p.b.column_stride;
  p.out += strip.first;
  return p;
}

// A part's b with its rows side by side, in `panel` if need be. Rows that lay a power of two apart
// would evict one another from the cache.
template <typename S>
Matrix Packed(const Product& p, S strip, float* panel) {
  constexpr int kWidth = S::kVectors * kLanes;
  if (p.b.column_stride != 1) {
    Transpose(p.b.data, p.b.column_stride, kWidth - kLanes + strip.lanes, p.depth, panel, kWidth);
  } else if (p.b.row_stride <= kWidth) {
    return p.b;
  } else {
    for (int i = 0; i < p.depth; ++i) {
      for (int v = 0; v < S::kVectors; ++v) {
        Store(panel + i * kWidth + v * kLanes, strip.Read(p.b.data + i * p.b.row_stride, v));
      }
    }
  }
  return {panel, kWidth, 1};
}

void MultiplyDensely(const Product& whole) {
  alignas(64) float panel[kPanelDepth * kWidestTile * kLanes];
  // A few rows use each entry of b once, so memory is their limit: they read b where it lies, in
  // shallow blocks, almost from end to end.
  const bool in_place = whole.rows <= 8 && whole.b.column_stride == 1;
  const int depth = in_place ? 32 : kPanelDepth;
  for (int k = 0; k < whole.depth; k += depth) {
    ForEachStrip<kWidestTile>(whole.columns, [&](auto strip) {
      Product p = Part(whole, k, depth, strip);
      strip.first = 0;
      if (!in_place) p.b = Packed(p, strip, panel);
      Tiles<kTileRows<decltype(strip)>>(strip, p);
    });
  }
}

#if defined(__AVX2__)

// After a ReLU most of a is zeros, and so is most of its gradient. Skipping them leaves every
// finite chain as it was, and pays as long as a panel of b stays in the first-level cache.
constexpr int kSparseWidth = 64, kSparseDepth = 96, kSparseRows = 256;
using WideStrip = Strip<kSparseWidth / kLanes, false>;

// The entries of a block of a that are not zero, row by row, and their rows' offsets in b.
struct Nonzeros {
  Nonzeros(Matrix a, int rows, int depth, int b_stride) {
    alignas(64) float turned[8 * kSparseDepth];
    int count = 0;
    for (int r = 0; r < rows; ++r) {
      const float* row = a.data + r * a.row_stride;
      if (a.column_stride != 1) {
        const int group = rows - r < 8 ? rows - r : 8;
        if (r % 8 == 0) Transpose(row, a.column_stride, depth, group, turned, kSparseDepth);
        row = turned + r % 8 * kSparseDepth;
      }
#if defined(__AVX512F__)
      __m512i at = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
      at = _mm512_mullo_epi32(at, _mm512_set1_epi32(b_stride));
      for (int k = 0; k < depth; k += kLanes) {
        const Vector x = Load(row + k, depth - k < kLanes ? depth - k : kLanes);
        const __mmask16 kept = _mm512_cmp_ps_mask(x, Vector{}, _CMP_NEQ_UQ);
        Store(values + count, _mm512_mask_compress_ps(x, kept, x));
        _mm512_storeu_si512(offsets + count, _mm512_mask_compress_epi32(at, kept, at));
        at = _mm512_add_epi32(at, _mm512_set1_epi32(kLanes * b_stride));
        count += __builtin_popcount(kept);
      }
#else
      for (int k = 0; k < depth; ++k) {
        values[count] = row[k];
        offsets[count] = k * b_stride;
        count += row[k] != 0;
      }
#endif
      ends[r] = count;
    }
  }

  float values[kSparseRows * kSparseDepth + kLanes];
  std::uint32_t offsets[kSparseRows * kSparseDepth + kLanes];
  int ends[kSparseRows];
};

void SparseRows(const Nonzeros& a, const Product& p) {
  constexpr int kVectors = WideStrip::kVectors;
  const WideStrip strip{0, kLanes};
  for (ptrdiff_t r = 0, at = 0; r < p.rows; ++r) {
    float* out = p.out + r * p.out_stride;
    Vector sums[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) sums[v] = p.extend ? strip.Read(out, v) : Vector{};
    for (const int end = a.ends[r]; at < end; ++at) {
      const Vector x = Splat(a.values[at]);
      const float* row = p.b.data + a.offsets[at];
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sums[v] = MultiplyAdd(x, strip.Read(row, v), sums[v]);
    }
    strip.Write(sums, false, out);
  }
}

// From a sample of a. The answer changes the time that a product takes, and not its result.
bool PaysToSkipZeros(const Product& p) {
  if ((p.rows < 16 && p.b.column_stride != 1) || p.depth < 32 || p.columns % kSparseWidth)
    return false;
  constexpr int kSample = 128;
  int nonzero = 0;
  for (unsigned i = 0; i < kSample; ++i) {
    const ptrdiff_t row = i * p.rows / kSample, k = i * 37 % kSample * p.depth / kSample;
    nonzero += p.a.data[row * p.a.row_stride + k * p.a.column_stride] != 0;
  }
  return nonzero < kSample * 6 / 10;
}

void MultiplySparsely(const Product& whole) {
  alignas(64) float panel[kSparseDepth * kSparseWidth];
  const bool in_place = whole.rows < 16;  // then the rows of b that meet only zeros are never read
  for (int top = 0; top < whole.rows; top += kSparseRows) {
    Product block = whole;
    block.rows = whole.rows - top < kSparseRows ? whole.rows - top : kSparseRows;
    block.a.data += top * block.a.row_stride;
    block.out += top * block.out_stride;
    for (int k = 0; k < whole.depth; k += kSparseDepth) {
      const Product leftmost = Part(block, k, kSparseDepth, WideStrip{0, kLanes});
      const Nonzeros a(leftmost.a, leftmost.rows, leftmost.depth,
                       in_place ? whole.b.row_stride : kSparseWidth);
      for (int left = 0; left < whole.columns; left += kSparseWidth) {
        Product p = Part(block, k, kSparseDepth, WideStrip{left, kLanes});
        if (!in_place) p.b = Packed(p, WideStrip{0, kLanes}, panel);
        SparseRows(a, p);
      }
    }
  }
}

void Multiply(const Product& p) { PaysToSkipZeros(p) ? MultiplySparsely(p) : MultiplyDensely(p); }

#else

void Multiply(const Product& p) { MultiplyDensely(p); }

#endif

void Dots(const Product& p, const float* wanted) {
  constexpr int kChains = 16, kVectors = kChains / kLanes, kAhead = 4;
  const auto is_wanted = [&](int column) {
    bool any = false;
    for (int r = 0; r < p.rows; ++r) any |= wanted[r * p.out_stride + column] != 0;
    return any;
  };
  for (int column = 0; column < p.columns; ++column) {
    const float* b = p.b.data + column * p.b.column_stride;
    if (column + kAhead < p.columns && is_wanted(column + kAhead)) {
      for (int k = 0; k < p.depth; k += 16) __builtin_prefetch(b + kAhead * p.b.column_stride + k);
    }
    for (ptrdiff_t r = 0; r < p.rows; ++r) {
      float& out = p.out[r * p.out_stride + column] = 0;
      if (wanted[r * p.out_stride + column] == 0) continue;
      const float* a = p.a.data + r * p.a.row_stride;
      Vector chains[kVectors] = {};
      for (int k = 0; k < p.depth; k += kChains) {
        for (int v = 0, at = k; v < kVectors; ++v, at += kLanes) {
          chains[v] = MultiplyAdd(Load(a + at), Load(b + at), chains[v]);
        }
      }
      float sums[kChains];
      for (int v = 0; v < kVectors; ++v) Store(sums + v * kLanes, chains[v]);
#pragma GCC unroll 4
      for (int half = kChains / 2; half > 0; half /= 2) {
        for (int i = 0; i < half; ++i) sums[i] += sums[i + half];
      }
      out = sums[0];
    }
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
    Multiply, Dots, Transpose, Activate, ApplySlope, FromBytes, ToBytes, SumOfSquares, Step};

}  // namespace rlrepro
