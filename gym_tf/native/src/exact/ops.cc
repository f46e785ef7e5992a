// Stand-ins for those of TensorFlow's ops whose bits depend on the processor: see exact.py.
#include "exact/products.h"

namespace rlrepro {
namespace {

#define ELEMENTWISE(name, formula)                                                              \
  void name(const Call& call) {                                                                 \
    const float* in = call.Values<float>(0);                                                    \
    float* out = call.Output<float>(0, call.Input(0).shape());                                  \
    std::transform(in, in + call.Input(0).NumElements(), out, [](float x) { return formula; }); \
  }                                                                                             \
  RLREPRO_OP(name)                                                                              \
      .Input("x: float")                                                                        \
      .Output("y: float")                                                                       \
      .SetShapeFn(tf::shape_inference::UnchangedShape)

ELEMENTWISE(Sqrt, std::sqrt(x));
ELEMENTWISE(Rsqrt, 1 / std::sqrt(x));
ELEMENTWISE(Reciprocal, 1 / x);

void MatMul(const Call& call) {
  const NoDenormals no_denormals;
  const auto factor = [&](int i, const char* transposed) {
    const Tensor& input = call.Input(i);
    return Factor{call.Values<float>(i), input.dim_size(0), input.dim_size(1),
                  call.Attribute<bool>(transposed)};
  };
  const Factor a = factor(0, "transpose_a"), b = factor(1, "transpose_b");
  Multiply(a, b, call.Output<float>(0, {a.rows(), b.columns()}));
}

RLREPRO_OP(MatMul)
    .Input("a: float")
    .Input("b: float")
    .Attr("transpose_a: bool = false")
    .Attr("transpose_b: bool = false")
    .Output("product: float")
    .SetShapeFn(tf::shape_inference::MatMulShape);

// A square window that slides over images [n, height, width, channels]. What one row of it sees
// along one row of a padded image is a matrix in place, [output width, run], so nothing is
// gathered.
struct Sliding {
  Sliding(const Call& call, const tf::TensorShape& inputs, const tf::TensorShape& kernel)
      : images(inputs.dim_size(0)),
        in{int(inputs.dim_size(1)), int(inputs.dim_size(2)), int(inputs.dim_size(3))},
        size(kernel.dim_size(0)),
        stride(call.Attribute<std::vector<int>>("strides")[1]),
        run(size * in.channels),
        out(OutputShape({size, stride, call.Attribute<std::string>("padding") == "SAME",
                         int(kernel.dim_size(3))},
                        in)),
        padded{std::max(in.height, (out.height - 1) * stride + size),
               std::max(in.width, (out.width - 1) * stride + size), in.channels},
        image(Cells(padded)) {}

  static std::ptrdiff_t Cells(ImageShape shape) {
    return std::ptrdiff_t{shape.height} * shape.width * shape.channels;
  }

  // Calls `copy(row of the padded image, offset of that row in the batch, floats)` for image n.
  template <typename Copy>
  void ForEachRow(int n, Copy copy) {
    const int top = (padded.height - in.height) / 2, left = (padded.width - in.width) / 2;
    const int floats = in.width * in.channels;
    for (int y = 0; y < in.height; ++y) {
      copy(&image[((top + y) * padded.width + left) * in.channels], n * Cells(in) + y * floats,
           floats);
    }
  }

  void Load(int n, const float* inputs) {
    ForEachRow(n, [&](float* row, auto at, int floats) { std::copy_n(inputs + at, floats, row); });
  }

  // Calls `work(what is seen, offset of the outputs, offset of the weights)` for image n.
  template <typename Work>
  void ForEachPair(int n, Work work) {
    for (int y = 0; y < out.height; ++y) {
      for (int dy = 0; dy < size; ++dy) {
        work(&image[(y * stride + dy) * padded.width * in.channels],
             n * Cells(out) + y * out.width * out.channels, dy * run * out.channels);
      }
    }
  }

  int step() const { return stride * in.channels; }

  const int images;
  const ImageShape in;
  const int size, stride, run;
  const ImageShape out, padded;
  Floats image;
};

tf::TensorShape ShapeIn(const Tensor& sizes) {
  tf::TensorShape shape;
  Check(tf::TensorShapeUtils::MakeShape(sizes.flat<int32_t>().data(), 4, &shape));
  return shape;
}

void Conv2D(const Call& call) {
  const NoDenormals no_denormals;
  Sliding s(call, call.Input(0).shape(), call.Input(1).shape());
  const int units = s.out.channels;
  float* outputs = call.Zeros<float>(0, {s.images, s.out.height, s.out.width, units});
  for (int n = 0; n < s.images; ++n) {
    s.Load(n, call.Values<float>(0));
    s.ForEachPair(n, [&](const float* seen, std::ptrdiff_t output, int weight) {
      const Matrix weights{call.Values<float>(1) + weight, units, 1};
      ProductKernels().multiply(
          {{seen, s.step(), 1}, weights, s.out.width, s.run, units, outputs + output, units, true});
    });
  }
}

void Conv2DBackpropFilter(const Call& call) {
  const NoDenormals no_denormals;
  const tf::TensorShape shape = ShapeIn(call.Input(1));
  Sliding s(call, call.Input(0).shape(), shape);
  const int units = s.out.channels;
  float* gradient = call.Zeros<float>(0, shape);
  for (int n = 0; n < s.images; ++n) {
    s.Load(n, call.Values<float>(0));
    s.ForEachPair(n, [&](const float* seen, std::ptrdiff_t output, int weight) {
      const Matrix upstream{call.Values<float>(2) + output, units, 1};
      ProductKernels().multiply({{seen, 1, s.step()},
                                 upstream,
                                 s.run,
                                 s.out.width,
                                 units,
                                 gradient + weight,
                                 units,
                                 true});
    });
  }
}

void Conv2DBackpropInput(const Call& call) {
  const NoDenormals no_denormals;
  const tf::TensorShape shape = ShapeIn(call.Input(0));
  Sliding s(call, shape, call.Input(1).shape());
  const int units = s.out.channels;
  float* gradient = call.Output<float>(0, shape);
  Floats turned(call.Input(1).NumElements());  // [row of the window, units, run]
  for (std::size_t at = 0; at < turned.size(); at += s.run * units) {
    ProductKernels().transpose(call.Values<float>(1) + at, units, s.run, units, &turned[at], s.run);
  }
  for (int n = 0; n < s.images; ++n) {
    std::fill(s.image.begin(), s.image.end(), 0.0f);
    s.ForEachPair(n, [&](float* seen, std::ptrdiff_t output, int weight) {
      // Windows overlap, but a product's rows must not: each takes every `apart`th window.
      const int apart = (s.size + s.stride - 1) / s.stride;
      for (int x = 0; x < std::min(apart, s.out.width); ++x) {
        const Matrix upstream{call.Values<float>(2) + output + x * units, apart * units, 1};
        const int windows = (s.out.width - x + apart - 1) / apart;
        ProductKernels().multiply({upstream,
                                   {&turned[weight], s.run, 1},
                                   windows,
                                   units,
                                   s.run,
                                   seen + x * s.step(),
                                   apart * s.step(),
                                   true});
      }
    });
    s.ForEachRow(n,
                 [&](float* row, auto at, int floats) { std::copy_n(row, floats, gradient + at); });
  }
}

#define SLIDING                           \
  Attr("strides: list(int)")              \
      .Attr("padding: {'SAME', 'VALID'}") \
      .Output("output: float")            \
      .SetShapeFn(tf::shape_inference::UnknownShape)

RLREPRO_OP(Conv2D).Input("input: float").Input("filter: float").SLIDING;
RLREPRO_OP(Conv2DBackpropFilter)
    .Input("input: float")
    .Input("sizes: int32")
    .Input("upstream: float")
    .SLIDING;
RLREPRO_OP(Conv2DBackpropInput)
    .Input("sizes: int32")
    .Input("filter: float")
    .Input("upstream: float")
    .SLIDING;

}  // namespace
}  // namespace rlrepro
