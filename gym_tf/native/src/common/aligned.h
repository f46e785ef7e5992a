// Vectors that start on a cache line, so that no vector load straddles two.
#pragma once

#include <memory>
#include <new>
#include <vector>

namespace rlrepro {

template <typename T>
struct CacheLineAllocator {
  using value_type = T;
  static constexpr std::align_val_t kLine{64};

  CacheLineAllocator() = default;
  template <typename U>
  CacheLineAllocator(const CacheLineAllocator<U>&) {}

  T* allocate(std::size_t n) { return static_cast<T*>(::operator new(n * sizeof(T), kLine)); }
  void deallocate(T* p, std::size_t) { ::operator delete(p, kLine); }
  bool operator==(const CacheLineAllocator&) const { return true; }
  bool operator!=(const CacheLineAllocator&) const { return false; }
};

using Floats = std::vector<float, CacheLineAllocator<float>>;

// Floats that start out unwritten, so that the thread that fills them is the first to touch them.
class Buffer {
 public:
  explicit Buffer(std::size_t size = 0) : data_(CacheLineAllocator<float>().allocate(size)) {}
  float* data() const { return data_.get(); }

 private:
  struct Free {
    void operator()(float* p) const { CacheLineAllocator<float>().deallocate(p, 0); }
  };
  std::unique_ptr<float, Free> data_;
};

}  // namespace rlrepro
