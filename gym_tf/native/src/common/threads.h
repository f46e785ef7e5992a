// The threads under every op.
//
// TensorFlow's own pool will not do: we hold it to one thread, to keep its matmul repeatable, and
// waking one of its threads takes as long as a small layer.
#pragma once

#include <cstdint>
#include <functional>

namespace rlrepro {

// Runs work(0) to work(count - 1) on at most `threads` threads, this one included, all in this
// one's floating-point mode. If any of them throws, one of the exceptions is thrown again here.
void ForEach(std::int64_t count, int threads, const std::function<void(std::int64_t)>& work);

}  // namespace rlrepro
