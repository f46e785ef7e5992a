// One vector of floats, in the instruction set that this file is being compiled for.
#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#endif

// No name here may be shared between objects: the linker could keep the wider instructions.
namespace {

#if defined(__AVX512F__)

using Vector = __m512;
constexpr int kLanes = 16;
constexpr int kRegisters = 32;

inline __mmask16 First(int lanes) { return (1u << lanes) - 1; }
inline Vector Splat(float x) { return _mm512_set1_ps(x); }
inline Vector Load(const float* p) { return _mm512_loadu_ps(p); }
inline Vector Load(const float* p, int lanes) { return _mm512_maskz_loadu_ps(First(lanes), p); }
inline void Store(float* p, Vector v) { _mm512_storeu_ps(p, v); }
inline void Store(float* p, Vector v, int lanes) { _mm512_mask_storeu_ps(p, First(lanes), v); }
inline Vector MultiplyAdd(Vector a, Vector b, Vector c) { return _mm512_fmadd_ps(a, b, c); }

#elif defined(__AVX2__)

using Vector = __m256;
constexpr int kLanes = 8;
constexpr int kRegisters = 16;

inline __m256i First(int lanes) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(lanes), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
inline Vector Splat(float x) { return _mm256_set1_ps(x); }
inline Vector Load(const float* p) { return _mm256_loadu_ps(p); }
inline Vector Load(const float* p, int lanes) { return _mm256_maskload_ps(p, First(lanes)); }
inline void Store(float* p, Vector v) { _mm256_storeu_ps(p, v); }
inline void Store(float* p, Vector v, int lanes) { _mm256_maskstore_ps(p, First(lanes), v); }
inline Vector MultiplyAdd(Vector a, Vector b, Vector c) { return _mm256_fmadd_ps(a, b, c); }

#else

using Vector = float __attribute__((vector_size(16)));
constexpr int kLanes = 4;
constexpr int kRegisters = 16;

inline Vector Splat(float x) { return Vector{x, x, x, x}; }
inline Vector Load(const float* p, int lanes = kLanes) {
  Vector v{};
  __builtin_memcpy(&v, p, lanes * sizeof(float));
  return v;
}
inline void Store(float* p, Vector v, int lanes = kLanes) {
  __builtin_memcpy(p, &v, lanes * sizeof(float));
}
inline Vector MultiplyAdd(Vector a, Vector b, Vector c) {
  for (int i = 0; i < kLanes; ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
}

#endif

inline void TransposeEightByEight(const float* in, long in_stride, float* out, long out_stride) {
#if defined(__AVX2__)
  for (int column = 0; column < 8; column += 4) {
    // Each half of these is a row of a 4 × 4 block.
    __m256 rows[4];
    for (int i = 0; i < 4; ++i) {
      const float* upper = in + i * in_stride + column;
      rows[i] = _mm256_set_m128(_mm_loadu_ps(upper + 4 * in_stride), _mm_loadu_ps(upper));
    }
    const __m256 pairs[4] = {
        _mm256_unpacklo_ps(rows[0], rows[1]), _mm256_unpacklo_ps(rows[2], rows[3]),
        _mm256_unpackhi_ps(rows[0], rows[1]), _mm256_unpackhi_ps(rows[2], rows[3])};
    for (int i = 0; i < 4; i += 2) {
      float* first = out + (column + i) * out_stride;
      _mm256_storeu_ps(first, _mm256_shuffle_ps(pairs[i], pairs[i + 1], 0x44));
      _mm256_storeu_ps(first + out_stride, _mm256_shuffle_ps(pairs[i], pairs[i + 1], 0xEE));
    }
  }
#else
  for (int i = 0; i < 8; ++i) {
    for (int j = 0; j < 8; ++j) out[j * out_stride + i] = in[i * in_stride + j];
  }
#endif
}

}  // namespace
