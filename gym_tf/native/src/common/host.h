// What the ops take from the machine: its instruction set and its cores.
#pragma once

#include <cstdlib>
#include <string_view>

#include "common/op_support.h"
#include "common/threads.h"
#include "tensorflow/core/platform/cpu_info.h"

namespace rlrepro {

#if defined(__x86_64__)
template <typename Table>
const Table& Widest(const Table& generic, const Table& avx2, const Table& avx512) {
  const char* variable = std::getenv("RLREPRO_INSTRUCTIONS");
  const std::string_view most = variable ? variable : "";
  if (most != "generic" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return most != "avx2" && __builtin_cpu_supports("avx512f") ? avx512 : avx2;
  }
  return generic;
}

// Of a table of kernels: the widest that this CPU runs, or RLREPRO_INSTRUCTIONS allows.
#define FOR_THIS_CPU(name) Widest(generic_##name, avx2_##name, avx512_##name)
#else
#define FOR_THIS_CPU(name) generic_##name
#endif

// The op's `threads`, where 0 means all cores.
inline int Threads(const Call& call) {
  static const int cores = tf::port::MaxParallelism();
  const int threads = call.Attribute<int>("threads");
  return threads > 0 ? threads : cores;
}

}  // namespace rlrepro
