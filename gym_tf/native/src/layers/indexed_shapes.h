// The checked shapes of the indexed ops, for the kernels of every device.
#pragma once

#include <climits>

#include "layers/window.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace rlrepro {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// `index` lies in host memory, and picks one entry of `w` for each entry of `x`.
inline absl::Status CheckIndex(const tensorflow::Tensor& x, const tensorflow::Tensor& w,
                               const tensorflow::Tensor& index) {
  if (index.dims() != 1 || index.dim_size(0) != x.dim_size(0)) {
    return Invalid("index has shape ", index.shape().DebugString(), " but x has ",
                   x.shape().DebugString(), "; give one index for each entry of x");
  }
  for (const tensorflow::Tensor* tensor : {&x, &w}) {
    if (tensor->dim_size(0) > 0 && tensor->NumElements() / tensor->dim_size(0) > INT_MAX) {
      return Invalid("one entry of ", tensor->shape().DebugString(), " has over 2^31 values");
    }
  }
  const auto values = index.flat<int32_t>();
  for (int64_t i = 0; i < values.size(); ++i) {
    if (values(i) < 0 || values(i) >= w.dim_size(0)) {
      return Invalid("index[", i, "] is ", values(i), ", outside the bank of ", w.dim_size(0),
                     " weights");
    }
  }
  return absl::OkStatus();
}

// x [entries, rows, inputs] or [entries, inputs], by w [bank, inputs, units].
struct MatMulShape {
  absl::Status Read(const tensorflow::Tensor& x, const tensorflow::Tensor& w,
                    const tensorflow::Tensor& index) {
    if (x.dims() < 2 || x.dims() > 3 || w.dims() != 3 ||
        x.dim_size(x.dims() - 1) != w.dim_size(1)) {
      return Invalid("x has shape ", x.shape().DebugString(), " and w ", w.shape().DebugString(),
                     "; give x as [n, k] or [n, m, k], and w as [bank, k, units]");
    }
    entries = x.dim_size(0);
    rows = x.dims() == 3 ? x.dim_size(1) : 1;
    inputs = w.dim_size(1);
    units = w.dim_size(2);
    output = x.shape();
    TF_RETURN_IF_ERROR(output.SetDimWithStatus(x.dims() - 1, units));
    return CheckIndex(x, w, index);
  }

  int64_t entries, rows, inputs, units;
  tensorflow::TensorShape output;
};

// x [entries, height, width, channels], by w [bank, size, size, channels, units].
inline absl::StatusOr<Window> ReadWindow(const tensorflow::Tensor& x, const tensorflow::Tensor& w,
                                         const tensorflow::Tensor& index, int stride, bool same) {
  if (x.dims() != 4 || w.dims() != 5 || w.dim_size(1) != w.dim_size(2) || w.dim_size(1) < 1 ||
      x.dim_size(3) != w.dim_size(3)) {
    return Invalid("x has shape ", x.shape().DebugString(), " and w ", w.shape().DebugString(),
                   "; give x as [n, height, width, c], and w as [bank, size, size, c, units]");
  }
  TF_RETURN_IF_ERROR(CheckIndex(x, w, index));
  return Window(x.dim_size(1), x.dim_size(2), x.dim_size(3), w.dim_size(1), stride, same);
}

}  // namespace rlrepro
