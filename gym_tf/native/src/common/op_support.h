// Short ways to say what every op says.
#pragma once

#include <stdexcept>

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace rlrepro {

namespace tf = tensorflow;
using tf::Tensor;
using tf::shape_inference::DimensionHandle;
using tf::shape_inference::InferenceContext;
using tf::shape_inference::ShapeHandle;

struct Failure {
  absl::Status status;
};

inline void Check(const absl::Status& status) {
  if (!status.ok()) throw Failure{status};
}

template <typename... Parts>
void Require(bool holds, const Parts&... parts) {
  if (!holds) throw Failure{absl::InvalidArgumentError(absl::StrCat(parts...))};
}

// One run of an op.
class Call {
 public:
  Call(const tf::OpKernel& kernel, tf::OpKernelContext* context)
      : kernel_(kernel), context_(context) {}

  tf::OpKernelContext* context() const { return context_; }
  const Tensor& Input(int i) const { return context_->input(i); }

  template <typename T>
  const T* Values(int i) const {
    return static_cast<const T*>(Input(i).data());
  }

  template <typename T>
  T Scalar(int i) const {
    Require(Input(i).NumElements() == 1, "input ", i, " must be a scalar");
    return *Values<T>(i);
  }

  template <typename T>
  T Attribute(const char* name) const {
    T value;
    Check(tf::GetNodeAttr(kernel_.def(), name, &value));
    return value;
  }

  template <typename T>
  T* Output(int i, const tf::TensorShape& shape) const {
    Tensor* tensor;
    Check(context_->allocate_output(i, shape, &tensor));
    return static_cast<T*>(tensor->data());
  }

  template <typename T>
  T* Zeros(int i, const tf::TensorShape& shape) const {
    T* values = Output<T>(i, shape);
    std::fill_n(values, shape.num_elements(), T{});
    return values;
  }

 private:
  const tf::OpKernel& kernel_;
  tf::OpKernelContext* const context_;
};

// Whatever `work` throws becomes the status of `context`.
template <typename Context, typename Work>
void ReportingTo(Context* context, Work work) {
  try {
    work();
  } catch (const Failure& failure) {
    context->SetStatus(failure.status);
  } catch (const std::invalid_argument& error) {
    context->SetStatus(absl::InvalidArgumentError(error.what()));
  } catch (const std::exception& error) {
    context->SetStatus(absl::InternalError(error.what()));
  }
}

template <void (*kRun)(const Call&)>
class CpuKernel : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    ReportingTo(context, [&] { kRun(Call(*this, context)); });
  }
};

// Makes the function `name` the CPU kernel of the op "Rlrepro<name>", which it goes on to declare.
#define RLREPRO_OP(name)                                                                    \
  REGISTER_KERNEL_BUILDER(Name("Rlrepro" #name).Device(tf::DEVICE_CPU), CpuKernel<name>); \
  REGISTER_OP("Rlrepro" #name)

}  // namespace rlrepro
