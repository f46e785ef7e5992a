// An XLA program that is the same machine code on every x86-64 processor with AVX2 and FMA.
//
// TensorFlow's own `jit_compile` builds for the host, whose vector width sets the order of each
// sum, and its only switches hold for the whole process. So we call the compiler ourselves.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace rlrepro {

// The custom call that a program makes for each product of matrices.
constexpr char kProductCall[] = "rlrepro_product";

// Each starts on a cache line.
struct Bytes {
  void* data;
  std::size_t size;
};

struct Program {
  std::size_t scratch_size;
  std::function<void(const std::vector<Bytes>& arguments, const std::vector<Bytes>& results,
                     Bytes scratch)>
      run;
};

// Of a serialised HLO module. It throws, and so does `run`.
Program Compile(const std::string& module);

}  // namespace rlrepro
