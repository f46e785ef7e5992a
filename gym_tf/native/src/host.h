// What the ops take from the machine: its instruction set and its cores.
#pragma once

#include <cstdlib>
#include <string_view>

#include "kernels.h"
#include "op_support.h"
#include "tensorflow/core/platform/cpu_info.h"
#include "threads.h"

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

// The op's `threads`, where 0 means all cores.
inline int Threads(const Call& call) {
  static const int cores = tf::port::MaxParallelism();
  const int threads = call.Attribute<int>("threads");
  return threads > 0 ? threads : cores;
}

}  // namespace rlrepro
