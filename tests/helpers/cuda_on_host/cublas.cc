// The two functions that cuda_bench.cu takes from cuBLAS, with BLAS's column-major meaning.
extern "C" int cublasCreate_v2(void**) { return 0; }

extern "C" int cublasSgemmBatched(void*, int transpose_a, int transpose_b, int m, int n, int k,
                                  const float* alpha, const float* const* a, int lda,
                                  const float* const* b, int ldb, const float* beta,
                                  float* const* c, int ldc, int count) {
  if (transpose_a || transpose_b || lda < m || ldb < k || ldc < m) return 1;
  for (int batch = 0; batch < count; ++batch) {
    for (int j = 0; j < n; ++j) {
      float* column = c[batch] + j * ldc;
      for (int i = 0; i < m; ++i) column[i] *= *beta;
      for (int l = 0; l < k; ++l) {
        for (int i = 0; i < m; ++i) column[i] += *alpha * a[batch][i + l * lda] * b[batch][l + j * ldb];
      }
    }
  }
  return 0;
}
