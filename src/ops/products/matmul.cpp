// The matrix product.
#include <cstring>

#include "backend/cpu/kernels/table.h"
#include "backend/cpu/strided.h"
#include "core/batch.h"
#include "core/element.h"
#include "core/op.h"
#include "jiffy/creation.h"
#include "jiffy/linear_algebra.h"
#include "jiffy/manipulation.h"
#include "ops/products/matmul_op.h"

namespace jiffy {
namespace {

// About as long as `cheap_grain` elements take to add.
constexpr int64_t multiplications_per_task = 8 * cheap_grain;

// Calling the kernel takes as long as this many.
constexpr double multiplications_per_call = 256;

// About 200 us, which threads share well.
constexpr double long_product = 1 << 23;

Dims batch_of(Dims dims) { return dims.slice(0, std::max(dims.size() - 2, 0)); }

// An operand's last two axes. A vector is a row on the left and a column on the right.
struct Matrix {
  Matrix(const Array& x, bool on_left) {
    const int last = x.ndim() - 1;
    rows = last == 0 ? 1 : x.shape()[last - 1];
    columns = x.shape()[last];
    layout = {bytes_of(x), last == 0 ? 0 : x.strides()[last - 1], x.strides()[last]};
    if (last == 0 && !on_left) {
      std::swap(rows, columns);
      std::swap(layout.row_stride, layout.column_stride);
    }
  }

  int64_t rows;
  int64_t columns;
  kernels::MatrixOperand layout;
};

bool is_column_major(const Array& x) {
  return x.ndim() >= 2 && !x.is_contiguous() && x.strides()[x.ndim() - 2] == 1;
}

// `x @ y`, laid out in column-major order if asked.
Array product(const Array& x, const Array& y, bool column_major) {
  if (!column_major) return matmul(x, y);
  return matrix_transpose(matmul(matrix_transpose(y), matrix_transpose(x)));
}

Array as_rows(const Array& x) {
  return reshape(x, {element_count(x.shape().slice(0, x.ndim() - 1)), x.shape().back()});
}

// Both inputs have the result's dtype. The parameters say whether each
// is column-major, as `w.T` is: its cotangent is then made so too, and reaches `w` without a copy.
class MatmulOp final : public Op {
 public:
  constexpr MatmulOp() : Op("matmul") {}

  int64_t work(const Call& call, const Array& out) const override {
    int64_t multiplications = 0;
    if (__builtin_mul_overflow(out.size(), call.inputs[0].shape().back(), &multiplications)) {
      return INT64_MAX;
    }
    return multiplications / 16;
  }

  void run(const Call& call, const Array& out) const override {
    const Array& x = call.inputs[0];
    const Array& y = call.inputs[1];
    const Matrix left(x, true);
    const Matrix right(y, false);
    if (left.columns == 0) {
      std::memset(bytes_of(out), 0, out.size() * out.itemsize());
      return;
    }
    const kernels::MatmulKernel kernel = kernels::table.matmul[detail::ordinal(out.dtype())];
    kernels::MatmulProblem problem{left.rows,   right.columns, left.columns,
                                   left.layout, right.layout,  bytes_of(out)};
    if (x.ndim() <= 2 && y.ndim() <= 2) return kernel(problem);
    if (y.ndim() <= 2 && x.is_contiguous()) {  // A batch times one matrix is one tall product.
      problem.m = x.size() / problem.k;
      problem.a = {bytes_of(x), problem.k, 1};
      return kernel(problem);
    }
    run_batch(kernel, problem, x, y, out);
  }

  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int i) const override { return i == 0 ? reads_y : reads_x; }

  void pull_back(Backward& call, const Array& cotangent) const override {
    const bool x_is_vector = call.input_shape(0).size() == 1;
    const bool y_is_vector = call.input_shape(1).size() == 1;
    Array g = y_is_vector ? expand_dims(cotangent, -1) : cotangent;
    if (x_is_vector) g = expand_dims(g, -2);
    // Half precision must not be rounded before it is summed over a broadcast batch.
    const auto for_input = [&](int i) {
      const bool is_summed =
          element_count(batch_of(g.shape())) != element_count(batch_of(call.input_shape(i)));
      return is_summed ? astype(g, computed_as(g.dtype()), false) : g;
    };
    if (call.wants(0)) {
      const Array y = y_is_vector ? expand_dims(call.y(), 0) : matrix_transpose(call.y());
      Array by_x = product(for_input(0), y, call.params()[0] != 0);
      call.add(0, x_is_vector ? squeeze(by_x, -2) : std::move(by_x));
    }
    if (call.wants(1)) {
      Array x = x_is_vector ? expand_dims(call.x(), 0) : call.x();
      if (x.ndim() > 2 && call.input_shape(1).size() <= 2) {  // Let the product sum the batch.
        x = as_rows(x);
        g = as_rows(g);
      }
      Array by_y = product(matrix_transpose(x), for_input(1), call.params()[1] != 0);
      call.add(1, y_is_vector ? squeeze(by_y, -1) : std::move(by_y));
    }
  }

  Array push_forward(const Primals& at, int i, const Array& tangent) const override {
    return i == 0 ? matmul(tangent, at.y()) : matmul(at.x(), tangent);
  }

  Array batch(const Batch& batch) const override {
    const int x_ndim = batch.row_shape(0).size();
    const int y_ndim = batch.row_shape(1).size();
    // A batch of vectors against one matrix is a single product.
    if (!batch.batched[1] && y_ndim <= 2) return matmul(batch.inputs[0], batch.inputs[1]);
    if (!batch.batched[0] && x_ndim <= 2 && y_ndim == 1)
      return matmul(batch.inputs[1], transpose(batch.inputs[0]));
    const int ndim = std::max({x_ndim, y_ndim, 2});
    const Array y =
        y_ndim == 1 ? expand_dims(batch.aligned(1, ndim - 1), -1) : batch.aligned(1, ndim);
    return reshape(matmul(batch.aligned(0, ndim), y), batch.shape());
  }

 private:
  static void run_batch(kernels::MatmulKernel kernel, const kernels::MatmulProblem& first,
                        const Array& x, const Array& y, const Array& out) {
    const int batch_ndim = std::max(x.ndim(), y.ndim()) - 2;
    const Dims batch = out.shape().slice(0, batch_ndim);
    const Region operands[] = {
        {bytes_of(out), out.dtype(), batch, out.strides().slice(0, batch_ndim)},
        {bytes_of(x), x.dtype(), batch_of(x.shape()), batch_of(x.strides())},
        {bytes_of(y), y.dtype(), batch_of(y.shape()), batch_of(y.strides())}};
    const double each = static_cast<double>(first.m * first.n) * static_cast<double>(first.k);
    auto grain = static_cast<int64_t>(
        std::max(1.0, multiplications_per_task / (each + multiplications_per_call)));
    // A few long products would leave threads idle at the end, so each in turn takes them all.
    const int64_t count = element_count(batch);
    if (each >= long_product && count < 8 * thread_count() && count % thread_count() != 0)
      grain = count;
    const StridedLoop loop(batch, operands);
    const int64_t width = std::min(loop.columns(), grain);
    const int64_t item = out.itemsize();
    loop.for_each_tile(
        grain / width, width, grain, [&](auto offsets, int64_t rows, int64_t columns) {
          kernels::MatmulProblem problem = first;
          for (int64_t row = 0; row < rows; ++row) {
            for (int64_t column = 0; column < columns; ++column) {
              const auto start_of = [&](int i) {
                return operands[i].data +
                       (offsets[i] + row * loop.row_stride(i) + column * loop.column_stride(i)) *
                           item;
              };
              problem.out = start_of(0);
              problem.a.data = start_of(1);
              problem.b.data = start_of(2);
              kernel(problem);
            }
          }
        });
  }
};

constexpr MatmulOp matmul_op;

template <class... Reason>
[[noreturn]] void refuse(const Array& x, const Array& y, const Reason&... reason) {
  fail<ValueError>("matmul: cannot multiply shapes ", x.shape(), " and ", y.shape(), ": ",
                   reason...);
}

}  // namespace

bool is_matmul(const Primitive& op) { return &op == &matmul_op; }

Array matmul(const Array& x, const Array& y) {
  if (x.ndim() == 0 || y.ndim() == 0) refuse(x, y, "use * for a scalar");
  const int64_t inner = y.shape()[std::max(y.ndim() - 2, 0)];
  if (x.shape().back() != inner) refuse(x, y, x.shape().back(), " != ", inner);
  Shape shape = batch_of(x.shape());
  if (y.ndim() > 2 && !broadcast_with(shape, batch_of(y.shape()))) {
    refuse(x, y, "the leading axes do not broadcast");
  }
  if (x.ndim() > 1) shape.push_back(x.shape()[x.ndim() - 2]);
  if (y.ndim() > 1) shape.push_back(y.shape().back());
  if (!identical(x.dtype(), y.dtype())) {
    const DType dtype = promote_types(x.dtype(), y.dtype());
    const DType wide = computed_as(dtype);
    return astype(matmul(astype(x, wide, false), astype(y, wide, false)), dtype, false);
  }
  return apply({matmul_op, {&x, &y}, x.dtype(), shape, {is_column_major(x), is_column_major(y)}});
}

}  // namespace jiffy
