// Layers whose weights are picked from a bank by index, and read where they lie.
#include "common/aligned.h"
#include "common/host.h"
#include "common/op_support.h"
#include "layers/indexed_shapes.h"

namespace rlrepro {
namespace {

// Rows of one task: a whole number of tiles, few enough to stay in the first-level cache.
constexpr int kRowsPerTask = 48;

void IndexedMatmul(const Call& call) {
  MatMulShape shape;
  Check(shape.Read(call.Input(0), call.Input(1), call.Input(2)));
  float* y = call.Output<float>(0, shape.output);
  const Kernels& kernels = FOR_THIS_CPU(kernels);
  const int64_t inputs = shape.inputs, units = shape.units;
  const int64_t tasks_per_entry = (shape.rows + kRowsPerTask - 1) / kRowsPerTask;
  const int64_t tasks = shape.entries * tasks_per_entry;
  const auto weights_of = [&](int64_t task) {
    return call.Values<float>(1) + call.Values<int32_t>(2)[task / tasks_per_entry] * inputs * units;
  };
  ForEach(tasks, Threads(call), [&](int64_t task) {
    const int64_t entry = task / tasks_per_entry, row = task % tasks_per_entry * kRowsPerTask;
    const int rows = std::min<int64_t>(kRowsPerTask, shape.rows - row);
    const float* x = call.Values<float>(0) + (entry * shape.rows + row) * inputs;
    const float *w = weights_of(task), *next_w = weights_of(std::min(task + 1, tasks - 1));
    const float* next_x = x + rows * inputs;  // a prefetch past the end does no harm
    float* out = y + (entry * shape.rows + row) * units;
    std::fill_n(out, rows * units, 0.0f);
    for (int64_t k = 0; k < inputs; k += kBlock) {
      const int length = std::min<int64_t>(kBlock, inputs - k);
      if (rows == 1) {
        kernels.sparse_chain(x + k, length, w + k * units, units, true, out);
        continue;
      }
      const float* starts[kRowsPerTask];
      for (int r = 0; r < rows; ++r) starts[r] = x + r * inputs + k;
      // Each block fetches its share of the next task's inputs, and the next block's weights.
      const float* next_weights = k + length < inputs ? w + (k + length) * units : next_w;
      kernels.add_chains(starts, rows, length, w + k * units, units, out,
                         {next_x + kRowsPerTask * k, kRowsPerTask * length},
                         {next_weights, kBlock * units});
    }
  });
}

// Gives w its rank, and the dimension that x and the index share.
absl::Status InferBank(InferenceContext* c, int rank, ShapeHandle x, ShapeHandle* w,
                       DimensionHandle* entries) {
  ShapeHandle index;
  DimensionHandle inputs;
  TF_RETURN_IF_ERROR(c->WithRank(c->input(1), rank, w));
  TF_RETURN_IF_ERROR(c->WithRank(c->input(2), 1, &index));
  TF_RETURN_IF_ERROR(c->Merge(c->Dim(x, -1), c->Dim(*w, -2), &inputs));
  return c->Merge(c->Dim(x, 0), c->Dim(index, 0), entries);
}

RLREPRO_OP(IndexedMatmul)
    .Input("x: float")
    .Input("w: float")
    .Input("index: int32")
    .Attr("threads: int >= 0 = 0")
    .Output("y: float")
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle x, w;
      DimensionHandle entries;
      TF_RETURN_IF_ERROR(c->WithRankAtLeast(c->input(0), 2, &x));
      TF_RETURN_IF_ERROR(c->WithRankAtMost(x, 3, &x));
      TF_RETURN_IF_ERROR(InferBank(c, 3, x, &w, &entries));
      TF_RETURN_IF_ERROR(c->ReplaceDim(x, 0, entries, &x));
      TF_RETURN_IF_ERROR(c->ReplaceDim(x, -1, c->Dim(w, 2), &x));
      c->set_output(0, x);
      return absl::OkStatus();
    });

void IndexedConv(const Call& call) {
  const Tensor &x = call.Input(0), &w = call.Input(1);
  const auto checked = ReadWindow(x, w, call.Input(2), call.Attribute<int>("stride"),
                                  call.Attribute<bool>("same"));
  Check(checked.status());
  const Window& window = *checked;
  const int64_t entries = x.dim_size(0), units = w.dim_size(4);
  const int64_t height = window.rows.outputs, width = window.columns.outputs;
  const int64_t row_length = int64_t{window.columns.inputs} * window.channels;
  const Runs runs{window.size, window.size * window.channels, window.RowStride()};
  float* y = call.Output<float>(0, {entries, height, width, units});
  const Kernels& kernels = FOR_THIS_CPU(kernels);
  ForEach(entries, Threads(call), [&](int64_t entry) {
    Floats padded(window.PaddedSize());
    const float* image = call.Values<float>(0) + entry * window.rows.inputs * row_length;
    for (int row = 0; row < window.rows.inputs; ++row) {
      std::copy_n(image + row * row_length, row_length, padded.data() + window.InputOffset(row, 0));
    }
    std::vector<const float*> patches(height * width);
    for (int i = 0; i < height * width; ++i) {
      patches[i] = padded.data() + window.PatchOffset(i / width, i % width);
    }
    const int64_t bank_offset = call.Values<int32_t>(2)[entry] * units * runs.count * runs.length;
    kernels.chains(patches.data(), patches.size(), runs, call.Values<float>(1) + bank_offset, units,
                   y + entry * height * width * units);
  });
}

RLREPRO_OP(IndexedConv)
    .Input("x: float")
    .Input("w: float")
    .Input("index: int32")
    .Attr("stride: int >= 1")
    .Attr("same: bool")
    .Attr("threads: int >= 0 = 0")
    .Output("y: float")
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle x, w;
      DimensionHandle entries;
      int stride;
      bool same;
      TF_RETURN_IF_ERROR(c->GetAttr("stride", &stride));
      TF_RETURN_IF_ERROR(c->GetAttr("same", &same));
      TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 4, &x));
      TF_RETURN_IF_ERROR(InferBank(c, 5, x, &w, &entries));
      const auto outputs = [&](int axis) {
        const int64_t inputs = c->Value(c->Dim(x, axis)), size = c->Value(c->Dim(w, axis));
        if (inputs < 0 || size < 0) return c->UnknownDim();
        return c->MakeDim(Axis(inputs, size, stride, same).outputs);
      };
      c->set_output(0, c->MakeShape({entries, outputs(1), outputs(2), c->Dim(w, 4)}));
      return absl::OkStatus();
    });

void Activate(const Call& call) {
  const Tensor &x = call.Input(0), &affine = call.Input(1), &index = call.Input(2);
  Require(x.dims() >= 2 && affine.dims() == 3 && affine.dim_size(1) == 3 &&
              affine.dim_size(2) == x.dim_size(x.dims() - 1),
          "x has shape ", x.shape().DebugString(), " and affine ", affine.shape().DebugString(),
          "; give x as [n, ..., units], and affine as [bank, 3, units]");
  Check(CheckIndex(x, affine, index));
  const Activation activation = ParseActivation(call.Attribute<std::string>("activation"));
  Tensor* y;
  Check(call.context()->forward_input_or_allocate_output({0}, 0, x.shape(), &y));
  if (x.NumElements() == 0) return;
  const int64_t units = affine.dim_size(2), size = x.NumElements() / x.dim_size(0);
  const Kernels& kernels = FOR_THIS_CPU(kernels);
  for (int64_t entry = 0; entry < x.dim_size(0); ++entry) {
    const float* centre = call.Values<float>(1) + call.Values<int32_t>(2)[entry] * 3 * units;
    kernels.finish(call.Values<float>(0) + entry * size, size / units, units,
                   {centre, centre + units, centre + 2 * units, activation},
                   static_cast<float*>(y->data()) + entry * size);
  }
}

RLREPRO_OP(Activate)
    .Input("x: float")
    .Input("affine: float")
    .Input("index: int32")
    .Attr("activation: string")
    .Output("y: float")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

void Moments(const Call& call) {
  const Tensor& x = call.Input(0);
  Require(x.dims() >= 1 && x.NumElements() > 0, "x must not be a scalar or empty");
  const int64_t units = x.dim_size(x.dims() - 1), rows = x.NumElements() / units;
  std::vector<double> sums(units), squares(units);
  FOR_THIS_CPU(kernels).moments(call.Values<float>(0), rows, units, sums.data(), squares.data());
  float* means = call.Output<float>(0, {units});
  float* variances = call.Output<float>(1, {units});
  for (int64_t u = 0; u < units; ++u) {
    const double mean = sums[u] / rows;
    means[u] = mean;
    variances[u] = std::max(squares[u] / rows - mean * mean, 0.0);
  }
}

RLREPRO_OP(Moments)
    .Input("x: float")
    .Output("mean: float")
    .Output("variance: float")
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle x;
      TF_RETURN_IF_ERROR(c->WithRankAtLeast(c->input(0), 1, &x));
      for (int i : {0, 1}) c->set_output(i, c->Vector(c->Dim(x, -1)));
      return absl::OkStatus();
    });

void Instructions(const Call& call) {
  *call.Output<tf::tstring>(0, {}) = FOR_THIS_CPU(kernels).name;
}

RLREPRO_OP(Instructions)
    .Output("name: string")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::ScalarShape);

}  // namespace
}  // namespace rlrepro
