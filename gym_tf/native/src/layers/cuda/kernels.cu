// The indexed ops on a GPU. They sum in the order that kernels.h fixes, so that an entry's bits
// depend on neither its batch nor its device. Compile with --fmad=false.
//
// Kernels are launched without <<< >>>, so that the tests can run this very file on the host.
#include <cuda_runtime.h>

#include <algorithm>

#include "layers/activations.h"
#include "layers/cuda/kernels.h"

namespace rlrepro::cuda {
namespace {

using std::int64_t;

constexpr int kThreads = 128;

// A launch carries its part of the index among its arguments, which may fill 4 KB. That takes no
// copy, and no buffer that must outlive the op.
constexpr int kEntriesPerLaunch = 896;

struct Batch {
  const float* x;
  const float* bank;
  float* y;
  int entries;
  int index[kEntriesPerLaunch];
};

template <int kWidth>
struct alignas(4 * kWidth) Floats {
  float at[kWidth];
};
using Four = Floats<4>;

template <int kWidth>
__device__ __forceinline__ Floats<kWidth> Read(const float* p) {
  return *reinterpret_cast<const Floats<kWidth>*>(p);
}

template <int kWidth>
__device__ __forceinline__ void Write(float* p, Floats<kWidth> values) {
  *reinterpret_cast<Floats<kWidth>*>(p) = values;
}

__device__ __forceinline__ int64_t ThreadNumber() {
  return int64_t{blockIdx.x} * kThreads + threadIdx.x;
}

int64_t Parts(int64_t total, int64_t part) { return (total + part - 1) / part; }

bool AlignedToFour(const float* p) { return reinterpret_cast<std::uintptr_t>(p) % sizeof(Four) == 0; }

template <typename... Parameters>
cudaError_t Launch(void (*kernel)(Parameters...), int64_t across, int down, void* stream,
                   Parameters... parameters) {
  void* pointers[] = {&parameters...};
  const dim3 grid(static_cast<unsigned>(across), static_cast<unsigned>(down));
  return cudaLaunchKernel(kernel, grid, dim3(kThreads), pointers, 0,
                          static_cast<cudaStream_t>(stream));
}

// Calls `launch` with each batch of entries. The sizes are those of one entry.
template <typename Launcher>
const char* ForEachBatch(const Operands& all, int64_t x_size, int64_t y_size, Launcher launch) {
  for (int64_t first = 0; y_size > 0 && first < all.entries; first += kEntriesPerLaunch) {
    const int entries = static_cast<int>(std::min(all.entries - first, int64_t{kEntriesPerLaunch}));
    Batch batch{all.x + first * x_size, all.bank, all.y + first * y_size, entries, {}};
    std::copy_n(all.index + first, entries, batch.index);
    if (const cudaError_t error = launch(batch)) return cudaGetErrorString(error);
  }
  return nullptr;
}

// ---- One row for each entry: every weight is used once, so memory sets the pace. ----

struct RowShape {
  int inputs;
  int units;
  int chains;
};

// A thread runs one chain for kWidth units, into out [entries, chains, units]. Neighbours read
// neighbouring weights, and even a few entries give every multiprocessor its threads.
// Asking for only 6 resident blocks leaves the registers to keep many loads in flight.
template <int kWidth>
__global__ void __launch_bounds__(kThreads, 6) RowChains(Batch batch, RowShape shape, float* out) {
  constexpr int kInFlight = 8;  // loads that a thread issues before it waits for the first
  const int strips = shape.units / kWidth;
  const int64_t thread = ThreadNumber(), chain = thread / strips, entry = chain / shape.chains;
  if (entry >= batch.entries) return;
  const int first = static_cast<int>(chain % shape.chains) * kBlock;
  const int length = min(kBlock, shape.inputs - first);
  const float* x = batch.x + entry * shape.inputs + first;
  const float* w = batch.bank + (int64_t{batch.index[entry]} * shape.inputs + first) * shape.units +
                   thread % strips * kWidth;
  Floats<kWidth> sums{};
  for (int start = 0; start < length; start += kInFlight) {
    float inputs[kInFlight];
    Floats<kWidth> weights[kInFlight] = {};
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) inputs[k] = start + k < length ? x[start + k] : 0.0f;
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      // After a ReLU about half of the inputs are zero, and their weights need not be read.
      if (inputs[k] != 0.0f) weights[k] = Read<kWidth>(w + (start + k) * shape.units);
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
#pragma unroll
      for (int u = 0; u < kWidth; ++u) sums.at[u] = fmaf(inputs[k], weights[k].at[u], sums.at[u]);
    }
  }
  Write(out + thread * kWidth, sums);
}

__global__ void __launch_bounds__(kThreads)
    SumChains(const float* __restrict__ chains, RowShape shape, int64_t outputs, float* y) {
  const int64_t output = ThreadNumber();
  if (output >= outputs) return;
  chains += output / shape.units * shape.chains * shape.units + output % shape.units;
  float sum = 0.0f;
#pragma unroll 16
  for (int chain = 0; chain < shape.chains; ++chain) sum += chains[chain * shape.units];
  y[output] = sum;
}

// Batches follow each other on the stream, so they share the scratch.
cudaError_t LaunchRows(const Batch& batch, RowShape shape, float* scratch, void* stream) {
  const int64_t outputs = int64_t{batch.entries} * shape.units;
  float* out = shape.chains == 1 ? batch.y : scratch;
  if (shape.chains > 0) {
    const bool by_fours = shape.units % 4 == 0 && AlignedToFour(batch.bank) && AlignedToFour(out);
    const int64_t blocks = Parts(outputs * shape.chains / (by_fours ? 4 : 1), kThreads);
    const auto kernel = by_fours ? RowChains<4> : RowChains<1>;
    const cudaError_t error = Launch(kernel, blocks, 1, stream, batch, shape, out);
    if (error || shape.chains == 1) return error;
  }
  const float* chains = scratch;
  return Launch(SumChains, Parts(outputs, kThreads), 1, stream, chains, shape, outputs, batch.y);
}

// ---- Many rows for each entry: arithmetic sets the pace. ----

// A convolution as a product of patches [rows, inputs] by weights [inputs, units]. The patches
// are never written out: input k of a patch lies k / run lines below its corner, k % run floats on.
struct Patches {
  int rows;
  int inputs;
  int units;
  int run;             // the floats that a patch takes from one line of the image
  int lines;           // of the image
  int line_length;     // in floats
  int per_line;        // patches side by side
  int line_step;       // from a patch to the one below, in lines
  int float_step;      // from a patch to the next, in floats
  int lines_before;    // of padding
  int floats_before;
};

Patches PatchesOf(const Window& window, int units) {
  const int run = window.size * window.channels;
  return {window.rows.outputs * window.columns.outputs,
          window.size * run,
          units,
          run,
          window.rows.inputs,
          window.columns.inputs * window.channels,
          window.columns.outputs,
          window.stride,
          window.stride * window.channels,
          window.rows.before,
          window.columns.before * window.channels};
}

constexpr int kDepth = 32;  // inputs in shared memory at a time
constexpr int kTileOutputs = kThreads * 4 * 4;
static_assert(kBlock % kDepth == 0);

// A thread's part in copying the tile's operands, kDepth inputs at a time, through its registers.
// It reads kWidth floats at once; whatever lies outside the image or the weights counts as zero.
template <int kUnits, int kWidth>
struct Carrier {
  static constexpr int kRows = kTileOutputs / kUnits;
  static constexpr int kRowStep = kThreads / (kDepth / 4), kPatches = kRows / kRowStep;
  static constexpr int kInputStep = kThreads / (kUnits / 4), kInputs = kDepth / kInputStep;

  // The extra four floats put neighbouring rows in different banks.
  struct Shared {
    Four x[kRows][kDepth / 4 + 1];
    Four w[kDepth][kUnits / 4];
  };

  __device__ __forceinline__ Carrier(const Patches& shape, int first_row, int first_unit)
      : thread(threadIdx.x), unit(first_unit + thread % (kUnits / 4) * 4) {
#pragma unroll
    for (int i = 0; i < kPatches; ++i) {
      const int row = first_row + thread / (kDepth / 4) + i * kRowStep;
      const int line = row / shape.per_line * shape.line_step - shape.lines_before;
      top[i] = row < shape.rows ? line : shape.lines;
      left[i] = row % shape.per_line * shape.float_step - shape.floats_before;
    }
  }

  __device__ __forceinline__ void Fetch(const Patches& shape, const float* image,
                                        const float* weights, int start) {
#pragma unroll
    for (int part = 0; part < 4; part += kWidth) {
      const int k = start + thread % (kDepth / 4) * 4 + part;
      const int down = k / shape.run, along = k % shape.run;
#pragma unroll
      for (int i = 0; i < kPatches; ++i) {
        const int line = top[i] + down, place = left[i] + along;
        const bool inside = k < shape.inputs && line >= 0 && line < shape.lines && place >= 0 &&
                            place < shape.line_length;
        Keep(inside ? Read<kWidth>(image + (line * shape.line_length + place)) : Floats<kWidth>{},
             part, x[i]);
      }
#pragma unroll
      for (int i = 0; i < kInputs; ++i) {
        const int input = start + thread / (kUnits / 4) + i * kInputStep;
        const bool inside = input < shape.inputs && unit + part < shape.units;
        Keep(inside ? Read<kWidth>(weights + (input * shape.units + unit + part)) : Floats<kWidth>{},
             part, w[i]);
      }
    }
  }

  __device__ __forceinline__ void Deliver(Shared& shared) const {
#pragma unroll
    for (int i = 0; i < kPatches; ++i) {
      shared.x[thread / (kDepth / 4) + i * kRowStep][thread % (kDepth / 4)] = x[i];
    }
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      shared.w[thread / (kUnits / 4) + i * kInputStep][thread % (kUnits / 4)] = w[i];
    }
  }

  static __device__ __forceinline__ void Keep(Floats<kWidth> values, int part, Four& kept) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) kept.at[part + i] = values.at[i];
  }

  int thread;
  int unit;
  int top[kPatches], left[kPatches];  // each patch's corner
  Four x[kPatches], w[kInputs];
};

// A block makes one tile of one entry, and each thread 4 × 4 of its outputs. With kInBlocks a new
// chain starts every kBlock inputs, as in a product; without, there is one, as in a convolution.
template <int kUnits, int kWidth, bool kInBlocks>
__global__ void __launch_bounds__(kThreads) Tiles(Batch batch, Patches shape) {
  using Load = Carrier<kUnits, kWidth>;
  constexpr int kRowStep = Load::kRows / 4;
  __shared__ typename Load::Shared buffers[2];

  const int tiles_across = (shape.units + kUnits - 1) / kUnits;
  const int first_row = blockIdx.x / tiles_across * Load::kRows;
  const int64_t entry = blockIdx.y;
  const float* image = batch.x + entry * shape.lines * shape.line_length;
  const float* weights = batch.bank + int64_t{batch.index[entry]} * shape.inputs * shape.units;
  const int own_row = threadIdx.x / (kUnits / 4), own_strip = threadIdx.x % (kUnits / 4);

  Load load(shape, first_row, blockIdx.x % tiles_across * kUnits);
  Four chains[4] = {}, totals[4] = {};
  if (shape.inputs > 0) load.Fetch(shape, image, weights, 0);
  for (int start = 0; start < shape.inputs; start += kDepth) {
    // One barrier is enough: a buffer is written again only after everyone has passed the next.
    auto& shared = buffers[start / kDepth % 2];
    load.Deliver(shared);
    __syncthreads();
    const bool is_last = shape.inputs - start <= kDepth;
    if (!is_last) load.Fetch(shape, image, weights, start + kDepth);
#pragma unroll
    for (int group = 0; group < kDepth / 4; ++group) {
      Four x[4];
#pragma unroll
      for (int r = 0; r < 4; ++r) x[r] = shared.x[own_row + r * kRowStep][group];
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const Four w = shared.w[4 * group + k][own_strip];
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          chains[i / 4].at[i % 4] = fmaf(x[i / 4].at[k], w.at[i % 4], chains[i / 4].at[i % 4]);
        }
      }
    }
    if (kInBlocks && (is_last || (start + kDepth) % kBlock == 0)) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        totals[i / 4].at[i % 4] += chains[i / 4].at[i % 4];
        chains[i / 4].at[i % 4] = 0.0f;
      }
    }
  }

#pragma unroll
  for (int r = 0; r < 4; ++r) {
    const int row = first_row + own_row + r * kRowStep;
    const Four sums = kInBlocks ? totals[r] : chains[r];
#pragma unroll
    for (int part = 0; part < 4; part += kWidth) {
      if (row >= shape.rows || load.unit + part >= shape.units) continue;
      Floats<kWidth> values;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) values.at[i] = sums.at[part + i];
      Write(batch.y + (entry * shape.rows + row) * shape.units + load.unit + part, values);
    }
  }
}

template <bool kInBlocks>
const char* LaunchTiles(const Operands& operands, const Window& window, int units) {
  const Patches shape = PatchesOf(window, units);
  // Then no four floats straddle the end of a run, of a line, or of its padding.
  const bool by_fours = window.channels % 4 == 0 && units % 4 == 0 && AlignedToFour(operands.x) &&
                        AlignedToFour(operands.bank) && AlignedToFour(operands.y);
  const int width = !by_fours ? 32 : units <= 16 ? 16 : units <= 32 ? 32 : 64;
  const auto kernel = !by_fours     ? Tiles<32, 1, kInBlocks>
                      : width == 16 ? Tiles<16, 4, kInBlocks>
                      : width == 32 ? Tiles<32, 4, kInBlocks>
                                    : Tiles<64, 4, kInBlocks>;
  const int64_t tiles = Parts(shape.rows, kTileOutputs / width) * Parts(units, width);
  const int64_t x_size = int64_t{shape.lines} * shape.line_length;
  return ForEachBatch(operands, x_size, int64_t{shape.rows} * units, [&](const Batch& batch) {
    return Launch(kernel, tiles, batch.entries, operands.stream, batch, shape);
  });
}

// ---- The bias, the batch norm and the activation. ----

__global__ void __launch_bounds__(kThreads)
    FinishValues(Batch batch, int size, int units, Activation activation) {
  if (ThreadNumber() >= size) return;
  const int place = static_cast<int>(ThreadNumber());
  const int64_t entry = blockIdx.y;
  const float* centre = batch.bank + int64_t{batch.index[entry]} * 3 * units + place % units;
  float x = fmaf(batch.x[entry * size + place] - *centre, centre[units], centre[2 * units]);
  if (activation == Activation::kRelu) x = x < 0 ? 0 : x;
  if (activation == Activation::kTanh) x = Tanh(x);
  if (activation == Activation::kElu) x = x > 0 ? x : ExpMinusOne(-fabsf(x));
  if (activation == Activation::kLeakyRelu) x = x > 0 ? x : 0.2f * x;
  batch.y[entry * size + place] = x;
}

}  // namespace

int64_t ScratchSize(int64_t entries, int rows, int inputs, int units) {
  if (rows != 1 || inputs <= kBlock) return 0;
  return std::min(entries, int64_t{kEntriesPerLaunch}) * Parts(inputs, kBlock) * units;
}

const char* Matmul(const Operands& operands, int rows, int inputs, int units, float* scratch) {
  if (rows != 1) return LaunchTiles<true>(operands, Window(rows, 1, inputs, 1, 1, false), units);
  const RowShape shape{inputs, units, static_cast<int>(Parts(inputs, kBlock))};
  return ForEachBatch(operands, inputs, units, [&](const Batch& batch) {
    return LaunchRows(batch, shape, scratch, operands.stream);
  });
}

const char* Convolve(const Operands& operands, const Window& window, int units) {
  return LaunchTiles<false>(operands, window, units);
}

const char* Activate(const Operands& operands, int size, int units, Activation activation) {
  return ForEachBatch(operands, size, size, [&](const Batch& batch) {
    return Launch(FinishValues, Parts(size, kThreads), batch.entries, operands.stream, batch, size,
                  units, activation);
  });
}

}  // namespace rlrepro::cuda
