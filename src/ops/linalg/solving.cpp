// solve, solve_triangular, inv and cholesky.
#include "core/batch.h"
#include "jiffy/arranging.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/linalg.h"
#include "jiffy/linear_algebra.h"
#include "jiffy/manipulation.h"
#include "ops/linalg/matrix_family.h"

namespace jiffy::linalg {
namespace {

using kernels::linalg::lower_triangular;
using kernels::linalg::nan_if_singular;
using kernels::linalg::upper_triangular;

constexpr int64_t triangular = lower_triangular | upper_triangular;

// Clears the elements that a solve with these options does not read.
Array part_read(const Array& a, int64_t options) {
  const int64_t skipped = (options & kernels::linalg::unit_diagonal) != 0 ? 1 : 0;
  if ((options & lower_triangular) != 0) return tril(a, -skipped);
  return (options & upper_triangular) != 0 ? triu(a, skipped) : a;
}

class SolveOp final : public MatrixOp {
 public:
  constexpr explicit SolveOp(const char* name)
      : MatrixOp(name, {kernels::linalg::solve, 2, true}) {}

  Array operator()(const Array& a, const Array& b, int64_t options) const {
    const Shape shape = concatenated(broadcast_shapes(stack_of(a.shape()), stack_of(b.shape())),
                                     {rows_of(b), columns_of(b)});
    // One matrix is factorised once for a whole stack, unless rearranging that would cost more.
    const int64_t n = rows_of(a);
    const int64_t count = element_count(stack_of(b.shape()));
    if (count > 1 && b.size() != 0 && a.size() == n * n && a.size() > 512 / n / count) {
      const Array side_by_side = moveaxis(b, {-2}, {0});
      const Array x = (*this)(reshape(a, {n, n}), reshape(side_by_side, {n, -1}), options);
      return reshape(moveaxis(reshape(x, side_by_side.shape()), {0}, {-2}), shape, true);
    }
    return checked_apply({&a, &b}, a.dtype(), shape, options);
  }

  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int i) const override { return i == 0 ? reads_x | reads_output : reads_x; }

  void pull_back(Backward& call, const Array& cotangent) const override {
    const int64_t options = call.params()[0];
    const Array by_b = (*this)(matrix_transpose(call.x()), cotangent,
                               (options & triangular) != 0 ? options ^ triangular : options);
    if (call.wants(0)) {
      call.add(0, part_read(matmul(-by_b, matrix_transpose(call.output())), options));
    }
    if (call.wants(1)) call.add(1, by_b);
  }

  Array push_forward(const Primals& at, int i, const Array& tangent) const override {
    const int64_t options = at.params()[0];
    return (*this)(at.x(), i == 1 ? tangent : -matmul(part_read(tangent, options), at.output()),
                   options);
  }

  Array batch(const Batch& batch) const override {
    const int ndim = batch.row.shape.size();
    return (*this)(batch.aligned(0, ndim), batch.aligned(1, ndim), batch.row.params[0]);
  }
};

constexpr SolveOp solve_op("solve");
constexpr SolveOp solve_triangular_op("solve_triangular");

class InverseOp final : public MatrixOp {
 public:
  constexpr InverseOp() : MatrixOp("inv", {kernels::linalg::invert, 2, true}) {}

  Array operator()(const Array& x, int64_t options) const {
    return checked_apply({&x}, x.dtype(), x.shape(), options);
  }

  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int /*i*/) const override { return reads_output; }

  void pull_back(Backward& call, const Array& cotangent) const override {
    call.add(0, derivative(matrix_transpose(call.output()), cotangent));
  }

  Array push_forward(const Primals& at, int /*i*/, const Array& tangent) const override {
    return derivative(at.output(), tangent);
  }

 private:
  static Array derivative(const Array& inverse, const Array& change) {
    return -matmul(matmul(inverse, change), inverse);
  }
};

constexpr InverseOp inverse_op;

// With A = L L*, the change in L is L times the lower half of L^-1 dA L^-*.
class CholeskyOp final : public MatrixOp {
 public:
  constexpr CholeskyOp() : MatrixOp("cholesky", {kernels::linalg::cholesky, 2, true}) {}

  Array operator()(const Array& x) const { return checked_apply({&x}, x.dtype(), x.shape()); }

  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int /*i*/) const override { return reads_output; }

  void pull_back(Backward& call, const Array& cotangent) const override {
    const Array upper = adjoint(call.output());
    const Array middle = hermitian_from_lower(matmul(upper, tril(conjugated(cotangent))));
    call.add(0, conjugated(lower_half(divided_on_both_sides(middle, upper, upper_triangular))));
  }

  Array push_forward(const Primals& at, int /*i*/, const Array& tangent) const override {
    const Array& lower = at.output();
    return matmul(lower, lower_half(divided_on_both_sides(hermitian_from_lower(tangent), lower,
                                                          lower_triangular)));
  }

 private:
  static Array divided_on_both_sides(const Array& hermitian, const Array& by, int64_t triangle) {
    return divide_by_triangle(by, adjoint(divide_by_triangle(by, hermitian, triangle)), triangle);
  }
};

constexpr CholeskyOp cholesky_op;

Array checked_solve(const SolveOp& op, const Array& a, const Array& b, int64_t options) {
  check_square(op.name, a);
  const bool is_vector = b.ndim() == 1;
  if (b.ndim() == 0 || (is_vector ? b.size() : rows_of(b)) != rows_of(a)) {
    fail<ValueError>(op.name, ": matrices of shape ", a.shape(), " need right sides of shape (",
                     rows_of(a), ",) or (..., ", rows_of(a), ", k), got ", b.shape());
  }
  if (b.ndim() > 2) {
    Shape stack = stack_of(a.shape());
    if (!broadcast_with(stack, stack_of(b.shape()))) {
      fail<ValueError>(op.name, ": the leading axes of shapes ", a.shape(), " and ", b.shape(),
                       " do not broadcast");
    }
  }
  const DType dtype = promote_types(a.dtype(), b.dtype());
  const DType working = chained_as(dtype);
  Array x = narrowed(
      op(astype(a, working, false), astype(is_vector ? as_column(b) : b, working, false), options),
      dtype);
  return is_vector ? squeeze(x, -1) : x;
}

}  // namespace

Array divide_by_triangle(const Array& a, const Array& b, int64_t options) {
  return solve_triangular_op(a, b, options | nan_if_singular);
}

Array inverse_or_nan(const Array& x) { return inverse_op(x, nan_if_singular); }

Array solve(const Array& a, const Array& b) { return checked_solve(solve_op, a, b, 0); }

Array solve_triangular(const Array& a, const Array& b, Triangle triangle, bool unit_diagonal) {
  return checked_solve(solve_triangular_op, a, b,
                       (triangle == Triangle::lower ? lower_triangular : upper_triangular) |
                           (unit_diagonal ? kernels::linalg::unit_diagonal : 0));
}

Array inv(const Array& x) {
  check_square("inv", x);
  return narrowed(inverse_op(widened(x), 0), x.dtype());
}

Array cholesky(const Array& x, Triangle triangle) {
  check_square("cholesky", x);
  if (triangle == Triangle::lower) return narrowed(cholesky_op(widened(x)), x.dtype());
  // The transpose of x is its conjugate, and so has the transpose of the upper factor as its lower.
  return copy(matrix_transpose(cholesky(matrix_transpose(x))));
}

}  // namespace jiffy::linalg
