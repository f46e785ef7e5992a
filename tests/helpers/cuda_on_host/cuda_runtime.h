// Enough of CUDA's runtime to run our .cu files on the host, unchanged.
//
// Blocks run one after another. Each thread is a fiber that runs alone until its next barrier, in
// rising order in one block and falling order in the next, so a missing barrier changes results.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

using std::min;

struct dim3 {
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};

inline dim3 blockIdx, threadIdx;

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration, cudaErrorLaunchFailure };
using cudaStream_t = struct Stream*;

inline const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorLaunchFailure ? "a barrier that only some threads reach"
                                         : "invalid configuration argument";
}

namespace host {

struct Fiber {
  ucontext_t context;
  bool finished;
  std::vector<char> stack = std::vector<char>(32 << 10);
};

inline std::mutex one_launch_at_a_time;
inline std::vector<Fiber> fibers;
inline ucontext_t scheduler;
inline std::function<void()> kernel;
inline long launches = 0;

inline bool RunBlock(unsigned threads, bool falling) {
  if (fibers.size() < threads) fibers.resize(threads);
  for (unsigned i = 0; i < threads; ++i) {
    Fiber& fiber = fibers[i];
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
    fiber.context.uc_link = &scheduler;
    fiber.finished = false;
    makecontext(&fiber.context, [] { kernel(), fibers[threadIdx.x].finished = true; }, 0);
  }
  unsigned finished = 0;
  while (finished == 0) {
    for (unsigned turn = 0; turn < threads; ++turn) {
      threadIdx.x = falling ? threads - 1 - turn : turn;
      swapcontext(&scheduler, &fibers[threadIdx.x].context);
      finished += fibers[threadIdx.x].finished;
    }
  }
  return finished == threads;
}

template <typename... Parameters, std::size_t... kPlaces>
void Call(void (*function)(Parameters...), void** arguments, std::index_sequence<kPlaces...>) {
  function(*static_cast<Parameters*>(arguments[kPlaces])...);
}

}  // namespace host

inline void __syncthreads() { swapcontext(&host::fibers[threadIdx.x].context, &host::scheduler); }

template <typename... Parameters>
cudaError_t cudaLaunchKernel(void (*function)(Parameters...), dim3 grid, dim3 block,
                             void** arguments, std::size_t, cudaStream_t) {
  static_assert((sizeof(Parameters) + ...) <= 4096, "a kernel's arguments are limited to 4 KB");
  if (grid.x < 1 || grid.x >= 1u << 31 || grid.y < 1 || grid.y > 65535 || block.x > 1024) {
    return cudaErrorInvalidConfiguration;
  }
  const std::lock_guard lock(host::one_launch_at_a_time);
  ++host::launches;
  host::kernel = [=] { host::Call(function, arguments, std::index_sequence_for<Parameters...>()); };
  for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
      if (!host::RunBlock(block.x, (blockIdx.x + blockIdx.y) % 2)) return cudaErrorLaunchFailure;
    }
  }
  return cudaSuccess;
}

// The rest is for cuda_bench.cu.

enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaDeviceAttr { cudaDevAttrMemoryClockRate = 1'000'000, cudaDevAttrGlobalMemoryBusWidth = 64 };
using cudaEvent_t = std::chrono::steady_clock::time_point*;

struct cudaDeviceProp {
  const char* name = "the host, standing in for a GPU";
};

inline cudaError_t cudaMalloc(void** p, std::size_t bytes) { return *p = malloc(bytes), cudaSuccess; }
inline cudaError_t cudaFree(void* p) { return free(p), cudaSuccess; }
inline cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind) {
  return memcpy(to, from, bytes), cudaSuccess;
}
inline const auto cudaMemcpyAsync = cudaMemcpy;
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp*, int) { return cudaSuccess; }
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  return *value = attribute, cudaSuccess;
}
inline cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return *event = new std::chrono::steady_clock::time_point, cudaSuccess;
}
inline cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t event) {
  return *event = std::chrono::steady_clock::now(), cudaSuccess;
}
inline cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
inline cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  return *milliseconds = std::chrono::duration<float, std::milli>(*stop - *start).count(), cudaSuccess;
}
