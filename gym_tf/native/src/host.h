// What the ops take from the machine: its instruction set and its cores.
#pragma once

#include <atomic>
#include <cstdlib>
#include <functional>
#include <string_view>
#include <vector>

#include "absl/synchronization/blocking_counter.h"
#include "kernels.h"
#include "tensorflow/core/platform/cpu_info.h"
#include "tensorflow/core/platform/threadpool.h"

namespace rlrepro {

// The widest kernels that this CPU runs, or narrower ones if RLREPRO_INSTRUCTIONS names them.
inline const Kernels& HostKernels() {
#if defined(__x86_64__)
  const char* variable = std::getenv("RLREPRO_INSTRUCTIONS");
  const std::string_view most = variable ? variable : "";
  if (most != "generic" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return most != "avx2" && __builtin_cpu_supports("avx512f") ? avx512_kernels : avx2_kernels;
  }
#endif
  return generic_kernels;
}

// Runs work(0) to work(count - 1) on `threads` threads, this one included; 0 means all cores.
// TensorFlow's own pool will not do: we hold it to one thread, to keep its matmul repeatable.
inline void ForEach(int64_t count, int threads, const std::function<void(int64_t)>& work) {
  std::atomic<int64_t> next{0};
  const auto drain = [&] {
    for (int64_t task; (task = next++) < count;) work(task);
  };
  static const int cores = tensorflow::port::MaxParallelism();
  const int helpers = std::min<int64_t>(count, threads > 0 ? threads : cores) - 1;
  if (helpers <= 0) return drain();
  // Idle threads sleep and do not spin, since emulators want their cores.
  static auto* pool = new tensorflow::thread::ThreadPool(
      tensorflow::Env::Default(), {}, "rlrepro", cores, /*low_latency_hint=*/false);
  absl::BlockingCounter running(helpers);
  for (int i = 0; i < helpers; ++i) {
    pool->Schedule([&] {
      drain();
      running.DecrementCount();
    });
  }
  drain();
  running.Wait();
}

}  // namespace rlrepro
