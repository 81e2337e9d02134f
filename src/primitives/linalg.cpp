// Derivatives of functions that are not complex-differentiable are written as adjoints, with
// conjugate transposes, as textbooks have them. Conjugating before and after makes a pullback.
#include "primitives/linalg.h"

#include <climits>

#include "jiffy/diagonals.h"
#include "jiffy/products.h"
#include "jiffy/reductions.h"
#include "jiffy/views.h"
#include "ops/linalg/matrices.h"

namespace jiffy {

void linalg::refuse_matrix(const char* operation, const Array& x, const char* fault) {
  fail<LinAlgError>(operation, x.ndim() == 2 ? ": the matrix" : ": a matrix in the stack",
                    " of shape ", x.shape(), " ", fault);
}

namespace primitives {

using namespace linalg;

namespace {

// Throws, before any result is allocated, if an array of so many elements is beyond LAPACK's
// integers.
void check_countable(const char* operation, const Array& x, double elements) {
  if (elements > INT_MAX) {
    fail<ValueError>(operation, ": matrices of shape ", x.shape(),
                     " are too big for LAPACK's 32-bit sizes");
  }
}

void check_countable(const char* operation, const Array& x) {
  if (x.size() != 0) check_countable(operation, x, static_cast<double>(rows_of(x) * columns_of(x)));
}

// Clears the elements that a solve does not read.
Array part_read(const Array& a, SolveParams params) {
  const int64_t skipped = params.unit_diagonal ? 1 : 0;
  if (params.part == Part::whole) return a;
  return params.part == Part::lower ? tril(a, -skipped) : triu(a, skipped);
}

Array change_of_inverse(const Array& inverse, const Array& change) {
  return -matmul(matmul(inverse, change), inverse);
}

Array inverse_cotangent(const Array& g, const Primals& at) {
  return change_of_inverse(matrix_transpose(at.output()), g);
}

Array inverse_tangent(const Array& tangent, const Primals& at) {
  return change_of_inverse(at.output(), tangent);
}

Array divided_on_both_sides(const Array& hermitian, const Array& by, Part triangle) {
  return divide_by_triangle(by, adjoint(divide_by_triangle(by, hermitian, triangle)), triangle);
}

// With A = L L*, the change in L is L times the lower half of L^-1 dA L^-*.
Array cholesky_tangent(const Array& tangent, const Primals& at) {
  const Array& lower = at.output();
  return matmul(
      lower, lower_half(divided_on_both_sides(hermitian_from_lower(tangent), lower, Part::lower)));
}

Array cholesky_cotangent(const Array& g, const Primals& at) {
  const Array upper = adjoint(at.output());
  const Array middle = hermitian_from_lower(matmul(upper, tril(conjugated(g))));
  return conjugated(lower_half(divided_on_both_sides(middle, upper, Part::upper)));
}

// The usual formula, the determinant times the inverse, has no value at a singular matrix, and its
// derivatives cancel to nothing near one.
Array determinant_cotangent(const Array& g, const Primals& at) {
  return as_matrix(g) * cofactors_p(at.x());
}

Array determinant_tangent(const Array& tangent, const Primals& at) {
  return sum(tangent * cofactors_p(at.x()), {-2, -1});
}

// The cofactors of a row are linear in each of the other rows, so the change is a sum over the
// matrices that have one row replaced by the change's. It is the determinant's Hessian, and so is
// its own transpose.
Array change_of_cofactors(const Array& change, const Primals& at) {
  const Array is_replaced = as_column(identity_beside(at.x(), bool_));
  const Array replaced = where(is_replaced, expand_dims(change, -3), expand_dims(at.x(), -3));
  return sum(where(is_replaced, 0, cofactors_p(replaced)), -3);
}

}  // namespace

Array Solve::operator()(const Array& a, const Array& b, SolveParams params) const {
  // One matrix is factorised once for a whole stack, unless rearranging that would cost more.
  const int64_t n = rows_of(a);
  const int64_t count = element_count(stack_of(b.shape()));
  if (count > 1 && b.size() != 0 && a.size() == n * n && a.size() > 512 / n / count) {
    const Array side_by_side = moveaxis(b, {-2}, {0});
    const Array x = (*this)(reshape(a, {n, n}), reshape(side_by_side, {n, -1}), params);
    return reshape(moveaxis(reshape(x, side_by_side.shape()), {0}, {-2}),
                   infer({*this, {&a, &b}, bool_, {}}, 0).shape, true);
  }
  check_countable(name, a);
  return bind({&a, &b}, params);
}

ArrayType Solve::infer(const Call& call, int /*j*/) const {
  const Array& a = call.inputs[0];
  const Array& b = call.inputs[1];
  return {a.dtype(), concatenated(broadcast_shapes(stack_of(a.shape()), stack_of(b.shape())),
                                  {rows_of(b), columns_of(b)})};
}

void Solve::pull_back(Backward& call, const Array& cotangent) const {
  const SolveParams params = params_of(call);
  SolveParams transposed = params;
  if (params.part != Part::whole)
    transposed.part = params.part == Part::lower ? Part::upper : Part::lower;
  const Array by_b = (*this)(matrix_transpose(call.x()), cotangent, transposed);
  if (call.wants(0)) call.add(0, part_read(matmul(-by_b, matrix_transpose(call.output())), params));
  if (call.wants(1)) call.add(1, by_b);
}

Array Solve::push_forward(const Primals& at, int i, const Array& tangent) const {
  const SolveParams params = params_of(at);
  return (*this)(at.x(), i == 1 ? tangent : -matmul(part_read(tangent, params), at.output()),
                 params);
}

Array Solve::batch(const Batch& batch) const {
  const int ndim = batch.row.shape.size();
  return (*this)(batch.aligned(0, ndim), batch.aligned(1, ndim), params_of(batch));
}

constinit const MatrixFunction inverse_p({"inv", MatrixFunction::Method::inverse, reads_output,
                                          inverse_cotangent, inverse_tangent});
constinit const MatrixFunction inverse_or_nan_p({"inv", MatrixFunction::Method::inverse_or_nan,
                                                 reads_output, inverse_cotangent, inverse_tangent});
constinit const MatrixFunction cholesky_p({"cholesky", MatrixFunction::Method::cholesky,
                                           reads_output, cholesky_cotangent, cholesky_tangent});
constinit const MatrixFunction determinant_p({"det", MatrixFunction::Method::determinant, reads_x,
                                              determinant_cotangent, determinant_tangent});
constinit const MatrixFunction cofactors_p({"det", MatrixFunction::Method::cofactors, reads_x,
                                            change_of_cofactors, change_of_cofactors});

Array MatrixFunction::operator()(const Array& x) const {
  check_countable(name, x);
  return bind({&x});
}

ArrayType MatrixFunction::infer(const Call& call, int /*j*/) const {
  const Array& x = call.inputs[0];
  return {x.dtype(), is.method == Method::determinant ? stack_of(x.shape()) : x.shape()};
}

bool MatrixFunction::may_fail(DType /*result*/) const {
  return is.method == Method::inverse || is.method == Method::cholesky;
}

void MatrixFunction::pull_back(Backward& call, const Array& cotangent) const {
  call.add(0, is.reverse(cotangent, call));
}

Array MatrixFunction::push_forward(const Primals& at, int /*i*/, const Array& tangent) const {
  return is.forward(tangent, at);
}

Results Decomposition::operator()(const Array& x, DecompositionParams params) const {
  const auto rows = static_cast<double>(rows_of(x));
  const auto columns = static_cast<double>(columns_of(x));
  const double shorter = std::min(rows, columns);
  const double longer = std::max(rows, columns);
  // The largest of the results and of LAPACK's workspaces, for one matrix.
  double largest = method == Method::qr ? shorter * columns : 0;
  if (params.vectors != Vectors::none) {
    const double basis = method == Method::svd ? longer : rows;
    largest = std::max(rows * columns, params.vectors == Vectors::full ? basis * basis : 0);
    if (method == Method::eigh) largest = 2 * rows * rows + 6 * rows + 1;
    if (method == Method::svd)
      largest = std::max(largest, shorter * (5 * shorter + 2 * longer + 7));
  }
  check_countable(name, x, largest);
  check_countable(name, x);
  return bind_all({&x}, params);
}

int Decomposition::count_of(Vectors vectors) const {
  if (method == Method::slogdet) return 2;
  return vectors == Vectors::none ? 1 : method == Method::svd ? 3 : 2;
}

ArrayType Decomposition::infer(const Call& call, int j) const {
  const Array& x = call.inputs[0];
  const auto each = [&](DType dtype, Dims shape) {
    return ArrayType{dtype, concatenated(stack_of(x.shape()), shape)};
  };
  const DType dtype = method == Method::eig ? complex_dtype_of(x.dtype()) : x.dtype();
  if (method == Method::slogdet) return each(j == 0 ? dtype : real_dtype_of(dtype), {});
  const int64_t m = rows_of(x);
  const int64_t n = columns_of(x);
  const int64_t k = std::min(m, n);
  const bool is_full = params_of(call).vectors == Vectors::full;
  const int64_t left = is_full ? m : k;
  if (method == Method::qr)
    return j == result_count(call) - 1 ? each(dtype, {left, n}) : each(dtype, {m, left});
  if (j == 0) return each(method == Method::eig ? dtype : real_dtype_of(dtype), {k});
  return j == 1 ? each(dtype, {m, left}) : each(dtype, {is_full ? n : k, n});
}

Array Ties::batch(const Batch& batch) const {
  const Array values = batch.expanded(0);
  const Array vectors = batch.expanded(1);
  return bind({&values, &vectors}, params_of(batch));
}

}  // namespace primitives
}  // namespace jiffy
