// Checks the kernels against plain loops, then times them on the layers of upstream's LargeModel.
//
//   nvcc -std=c++17 -O3 --fmad=false -arch=native -I../.. bench.cu -ldl -o cuda_bench
//   ./cuda_bench [ENTRIES [REPEATS]]
//
// cuBLAS is loaded if it can be found. The exit code is 1 for a wrong result, and 2 for no GPU.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <vector>

#include "layers/cuda/kernels.cu"

namespace {

using namespace rlrepro;
using std::int64_t;
using std::vector;

void Must(const char* error) {
  if (!error) return;
  std::fprintf(stderr, "CUDA: %s\n", error);
  std::exit(2);
}

void Must(cudaError_t error) { Must(error ? cudaGetErrorString(error) : nullptr); }

// `shift` moves the values off their alignment.
template <typename T>
class OnDevice {
 public:
  explicit OnDevice(const vector<T>& values, int shift = 0) : size_(values.size()), shift_(shift) {
    Must(cudaMalloc(reinterpret_cast<void**>(&memory_), (size_ + shift) * sizeof(T)));
    if (size_) Must(cudaMemcpy(data(), values.data(), size_ * sizeof(T), cudaMemcpyHostToDevice));
  }
  OnDevice(const OnDevice&) = delete;
  ~OnDevice() { cudaFree(memory_); }

  T* data() const { return memory_ + shift_; }

  vector<T> Read() const {
    vector<T> values(size_);
    Must(cudaDeviceSynchronize());
    if (size_) Must(cudaMemcpy(values.data(), data(), size_ * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  T* memory_ = nullptr;
  const std::size_t size_;
  const int shift_;
};

std::minstd_rand generator(1);

int Between(int low, int high) { return low + generator() % (high - low + 1); }

vector<float> Random(int64_t size, bool with_zeros = false) {
  vector<float> values(size);
  for (float& value : values) {
    value = with_zeros && Between(0, 2) == 0 ? 0 : generator() * 0x1p-30f - 1;
  }
  return values;
}

// A product's window is a column of `rows` cells, each with `inputs` channels.
struct Shape {
  bool is_product;
  Window window;
  int units;

  static Shape Product(int rows, int inputs, int units) {
    return {true, Window(rows, 1, inputs, 1, 1, false), units};
  }
  int rows() const { return window.rows.outputs * window.columns.outputs; }
  int inputs() const { return window.size * window.size * window.channels; }
  int image_size() const { return window.rows.inputs * window.columns.inputs * window.channels; }
};

struct Problem {
  Problem(const Shape& shape, int entries, int bank_size, bool ragged)
      : shape(shape),
        x(Random(int64_t{entries} * shape.image_size(), ragged)),
        bank(Random(int64_t{bank_size} * shape.inputs() * shape.units)),
        index(entries),
        device_x(x, ragged && Between(0, 7) == 0),
        device_bank(bank, ragged && Between(0, 7) == 0),
        y(vector<float>(int64_t{entries} * shape.rows() * shape.units, NAN)),
        scratch(vector<float>(
            cuda::ScratchSize(entries, shape.rows(), shape.inputs(), shape.units), NAN)) {
    for (int i = 0; i < entries; ++i) index[i] = ragged ? Between(0, bank_size - 1) : i;
    std::shuffle(index.begin(), index.end(), generator);
  }

  void Run() const {
    const cuda::Operands operands{device_x.data(), device_bank.data(),    index.data(),
                                  y.data(),        int64_t(index.size()), nullptr};
    Must(shape.is_product
             ? cuda::Matmul(operands, shape.rows(), shape.inputs(), shape.units, scratch.data())
             : cuda::Convolve(operands, shape.window, shape.units));
  }

  // [entries, rows, inputs]
  vector<float> Patches() const {
    const Window& w = shape.window;
    vector<float> patches;
    for (std::size_t entry = 0; entry < index.size(); ++entry) {
      for (int row = 0; row < shape.rows(); ++row) {
        for (int cell = 0; cell < w.size * w.size; ++cell) {
          const int y = row / w.columns.outputs * w.stride + cell / w.size - w.rows.before;
          const int z = row % w.columns.outputs * w.stride + cell % w.size - w.columns.before;
          const bool inside = y >= 0 && y < w.rows.inputs && z >= 0 && z < w.columns.inputs;
          const int64_t at = entry * shape.image_size() + (y * w.columns.inputs + z) * w.channels;
          for (int c = 0; c < w.channels; ++c) patches.push_back(inside ? x[at + c] : 0);
        }
      }
    }
    return patches;
  }

  // In the order of kernels.h, so the bits must be equal.
  vector<float> Expected() const {
    const int inputs = shape.inputs(), units = shape.units;
    const vector<float> patches = Patches();
    vector<float> sums(index.size() * shape.rows() * units), chains(units);
    for (std::size_t row = 0; row < index.size() * shape.rows(); ++row) {
      const float* w = bank.data() + int64_t{index[row / shape.rows()]} * inputs * units;
      for (int k = 0; k < inputs; ++k, w += units) {
        for (int u = 0; u < units; ++u) chains[u] = fmaf(patches[row * inputs + k], w[u], chains[u]);
        if (k + 1 < inputs && !(shape.is_product && (k + 1) % kBlock == 0)) continue;
        for (int u = 0; u < units; ++u) sums[row * units + u] += chains[u], chains[u] = 0;
      }
    }
    return sums;
  }

  void Check() const {
    Run();
    if (y.Read() == Expected()) return;
    std::printf("WRONG: %zu %s of %d x %d x %d\n", index.size(),
                shape.is_product ? "products" : "convolutions", shape.rows(), shape.inputs(),
                shape.units);
    std::exit(1);
  }

  const Shape shape;
  const vector<float> x, bank;
  vector<std::int32_t> index;
  const OnDevice<float> device_x, device_bank, y, scratch;
};

void CheckRaggedShapes() {
  int count = 0;
  const auto check = [&](const Shape& shape, int entries) {
    Problem(shape, entries, Between(1, 4), true).Check();
    ++count;
  };
  for (const int rows : {0, 1, 2}) {
    for (const int inputs : {0, 1, 64, 65, 128}) check(Shape::Product(rows, inputs, 4), 2);
  }
  // More entries than one launch takes.
  for (const int rows : {1, 2}) check(Shape::Product(rows, rows == 1 ? 70 : 3, 3), 900);
  for (int i = 0; i < 60; ++i) {
    const int multiple = i % 2 ? 4 : 1, units = multiple * Between(1, (i % 3 ? 72 : 20) / multiple);
    const int inputs = multiple * Between(1, 200 / multiple), entries = Between(1, 3);
    check(Shape::Product(1, inputs, units), entries);
    check(Shape::Product(Between(2, 140), inputs, units), entries);
    const int height = Between(1, 20), width = Between(1, 20), channels = multiple * Between(1, 3);
    const int size = Between(1, 5), stride = Between(1, 3);
    check({false, Window(height, width, channels, size, stride, i % 5), units}, entries);
  }
  std::printf("%d ragged shapes give the bits of the plain loops\n", count);
}

double Seconds(int repeats, const std::function<void()>& work) {
  cudaEvent_t start, stop;
  for (cudaEvent_t* event : {&start, &stop}) Must(cudaEventCreate(event));
  for (int i = 0; i < repeats / 4; ++i) work();
  Must(cudaEventRecord(start));
  for (int i = 0; i < repeats; ++i) work();
  Must(cudaEventRecord(stop));
  Must(cudaEventSynchronize(stop));
  float milliseconds;
  Must(cudaEventElapsedTime(&milliseconds, start, stop));
  for (cudaEvent_t event : {start, stop}) Must(cudaEventDestroy(event));
  return 1e-3 * milliseconds / repeats;
}

// cublasSgemmBatched, in full precision, on patches that it is given for free.
class Cublas {
 public:
  Cublas() {
    for (const char* name : {"libcublas.so", "libcublas.so.13", "libcublas.so.12"}) {
      void* library = dlopen(name, RTLD_NOW);
      if (!library) continue;
      const auto create = reinterpret_cast<int (*)(void**)>(dlsym(library, "cublasCreate_v2"));
      if (!create || create(&handle_) != 0) continue;
      gemm_ = reinterpret_cast<Gemm>(dlsym(library, "cublasSgemmBatched"));
      return;
    }
  }

  explicit operator bool() const { return gemm_; }

  // Call after the problem has run, since cuBLAS's result is compared with that one.
  double Time(const Problem& problem, int repeats) const {
    const int rows = problem.shape.rows(), inputs = problem.shape.inputs();
    const int units = problem.shape.units, entries = problem.index.size();
    const vector<float> ours = problem.y.Read();
    const OnDevice<float> patches(problem.Patches()), y(vector<float>(ours.size()));
    vector<float*> pointers(3 * entries);
    for (int64_t i = 0; i < entries; ++i) {
      pointers[i] = problem.device_bank.data() + int64_t{problem.index[i]} * inputs * units;
      pointers[entries + i] = patches.data() + i * rows * inputs;
      pointers[2 * entries + i] = y.data() + i * rows * units;
    }
    const OnDevice<float*> lists(pointers);
    const float one = 1, zero = 0;
    // It is column-major, so it is asked for the transposed product.
    const double seconds = Seconds(repeats, [&] {
      if (gemm_(handle_, 0, 0, units, rows, inputs, &one, lists.data(), units,
                lists.data() + entries, inputs, &zero, lists.data() + 2 * entries, units, entries)) {
        Must("cublasSgemmBatched failed");
      }
    });
    const auto near = [](float a, float b) { return fabsf(a - b) < 1e-2f; };
    if (std::equal(ours.begin(), ours.end(), y.Read().begin(), near)) return seconds;
    std::printf("WRONG: cuBLAS computed something else\n");
    std::exit(1);
  }

 private:
  using Gemm = int (*)(void*, int, int, int, int, int, const float*, const float* const*, int,
                       const float* const*, int, const float*, float* const*, int, int);
  void* handle_ = nullptr;
  Gemm gemm_ = nullptr;
};

// The inputs hold no zeros, so every weight is read.
void ReportBandwidth(const Problem& problem, double seconds, int repeats) {
  int kilohertz, bits;
  Must(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, 0));
  Must(cudaDeviceGetAttribute(&bits, cudaDevAttrGlobalMemoryBusWidth, 0));
  const double peak = 2e3 * kilohertz * bits / 8;
  const std::size_t bytes = problem.bank.size() * sizeof(float);
  const OnDevice<float> copy(problem.bank);
  const double copying = Seconds(repeats, [&] {
    Must(cudaMemcpyAsync(copy.data(), problem.device_bank.data(), bytes, cudaMemcpyDeviceToDevice));
  });
  const double share = bytes / seconds / peak;
  std::printf("  %.0f GB/s, %.0f%% of the peak of %.0f (a copy moves %.0f): target of 80%% %s\n",
              1e-9 * bytes / seconds, 100 * share, 1e-9 * peak, 2e-9 * bytes / copying,
              share >= 0.8 ? "met" : "MISSED");
}

}  // namespace

int main(int count, char** arguments) {
  const int entries = count > 1 ? std::atoi(arguments[1]) : 64;
  const int repeats = count > 2 ? std::atoi(arguments[2]) : 100;
  if (entries < 0 || repeats < 1) {
    std::fprintf(stderr, "usage: %s [ENTRIES [REPEATS]]; 0 entries only checks\n", arguments[0]);
    return 2;
  }
  cudaDeviceProp device;
  Must(cudaGetDeviceProperties(&device, 0));
  std::printf("%s\n", device.name);
  CheckRaggedShapes();
  if (entries == 0) return 0;

  const Cublas cublas;
  if (!cublas) std::printf("no cuBLAS: add its folder to LD_LIBRARY_PATH to compare with it\n");
  const Shape layers[] = {{false, Window(84, 84, 4, 8, 4, true), 32},
                          {false, Window(21, 21, 32, 4, 2, true), 64},
                          {false, Window(11, 11, 64, 3, 1, true), 64},
                          Shape::Product(1, 7744, 512)};
  for (const Shape& layer : layers) {
    const Problem problem(layer, entries, entries, false);
    problem.Check();
    const double seconds = Seconds(repeats, [&] { problem.Run(); });
    std::printf("%d %s of %d x %d x %d: %.1f us\n", entries,
                layer.is_product ? "products" : "convolutions", layer.rows(), layer.inputs(),
                layer.units, 1e6 * seconds);
    if (layer.is_product) ReportBandwidth(problem, seconds, repeats);
    if (!cublas) continue;
    const double theirs = cublas.Time(problem, repeats);
    std::printf("  cuBLAS %.1f us, %.2f times ours%s\n", 1e6 * theirs, theirs / seconds,
                layer.is_product ? "" : theirs >= seconds ? ": target met" : ": target MISSED");
  }
  return 0;
}
