// Many dot products of a few terms each, where calling a kernel for each would be most of the cost.
#include "backend/cpu/strided.h"
#include "core/batch.h"
#include "core/op.h"
#include "jiffy/elementwise.h"
#include "jiffy/manipulation.h"
#include "ops/products/contraction.h"

namespace jiffy::products {
namespace {

Dims leading(Dims dims) { return dims.slice(0, dims.size() - 1); }

Region starts_of(const Array& x) {
  return {bytes_of(x), x.dtype(), leading(x.shape()), leading(x.strides())};
}

// Two sums, so that each addition need not wait for the last.
template <class T>
T strided_dot(const T* a, int64_t a_step, const T* b, int64_t b_step, int64_t terms) {
  T even = 0;
  T odd = terms % 2 == 0 ? 0 : a[0] * b[0];
  for (int64_t k = terms % 2; k < terms; k += 2) {
    even += a[k * a_step] * b[k * b_step];
    odd += a[(k + 1) * a_step] * b[(k + 1) * b_step];
  }
  return even + odd;
}

constexpr int64_t lanes = 8;

template <class T>
T contiguous_dot(const T* a, const T* b, int64_t terms) {
  T sums[lanes] = {};
  int64_t k = 0;
  for (; k + lanes <= terms; k += lanes) {
#pragma omp simd
    for (int64_t lane = 0; lane < lanes; ++lane) sums[lane] += a[k + lane] * b[k + lane];
  }
  return ((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7])) +
         strided_dot(a + k, 1, b + k, 1, terms - k);
}

template <class T>
void compute(const Array& x, const Array& y, const Array& out) {
  const Region operands[] = {out, starts_of(x), starts_of(y)};
  const StridedLoop loop(out.shape(), operands);
  const int64_t terms = x.shape().back();
  const int64_t x_step = x.strides().back();
  const int64_t y_step = y.strides().back();
  const bool uses_lanes = x_step == 1 && y_step == 1 && terms >= lanes;
  const int64_t grain = std::max<int64_t>(1, cheap_grain / terms);
  const int64_t width = std::min(loop.columns(), grain);
  loop.for_each_tile(grain / width, width, grain, [&](auto offsets, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; ++row) {
      T* sums = elements_of<T>(out) + offsets[0] + row * loop.row_stride(0);
      const T* a = elements_of<T>(x) + offsets[1] + row * loop.row_stride(1);
      const T* b = elements_of<T>(y) + offsets[2] + row * loop.row_stride(2);
      for (int64_t i = 0; i < columns; ++i) {
        sums[i * loop.column_stride(0)] =
            uses_lanes ? contiguous_dot(a, b, terms) : strided_dot(a, x_step, b, y_step, terms);
        a += loop.column_stride(1);
        b += loop.column_stride(2);
      }
    }
  });
}

class ShortDotsOp final : public Op {
 public:
  constexpr ShortDotsOp() : Op("vecdot") {}

  void run(const Call& call, const Array& out) const override {
    (out.dtype() == float32 ? compute<float> : compute<double>)(call.inputs[0], call.inputs[1],
                                                                out);
  }

  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int i) const override { return i == 0 ? reads_y : reads_x; }

  void pull_back(Backward& call, const Array& cotangent) const override {
    for (const int i : {0, 1}) {
      if (call.wants(i)) call.add(i, expand_dims(cotangent, -1) * call.input(1 - i));
    }
  }

  Array push_forward(const Primals& at, int i, const Array& tangent) const override {
    return short_dots(tangent, at.input(1 - i));
  }

  Array batch(const Batch& batch) const override {
    const int ndim = batch.row.shape.size() + 1;
    return short_dots(batch.aligned(0, ndim), batch.aligned(1, ndim));
  }
};

constexpr ShortDotsOp short_dots_op;

}  // namespace

Array short_dots(const Array& x, const Array& y) {
  const Shape shape = broadcast_shapes(leading(x.shape()), leading(y.shape()));
  return apply({short_dots_op, {&x, &y}, x.dtype(), shape});
}

}  // namespace jiffy::products
