// solve, solve_triangular, inv and det.
#include "jiffy/linalg.h"
#include "jiffy/views.h"
#include "ops/linalg/matrices.h"

namespace jiffy::linalg {
namespace {

Array checked_solve(const primitives::Solve& primitive, const Array& a, const Array& b,
                    SolveParams params) {
  check_square(primitive.name, a);
  const bool is_vector = b.ndim() == 1;
  if (b.ndim() == 0 || (is_vector ? b.size() : rows_of(b)) != rows_of(a)) {
    fail<ValueError>(primitive.name, ": matrices of shape ", a.shape(),
                     " need right sides of shape (", rows_of(a), ",) or (..., ", rows_of(a),
                     ", k), got ", b.shape());
  }
  if (b.ndim() > 2) {
    Shape stack = stack_of(a.shape());
    if (!broadcast_with(stack, stack_of(b.shape()))) {
      fail<ValueError>(primitive.name, ": the leading axes of shapes ", a.shape(), " and ",
                       b.shape(), " do not broadcast");
    }
  }
  const DType dtype = promote_types(a.dtype(), b.dtype());
  const DType working = chained_as(dtype);
  Array x = narrowed(primitive(astype(a, working, false),
                               astype(is_vector ? as_column(b) : b, working, false), params),
                     dtype);
  return is_vector ? squeeze(x, -1) : x;
}

}  // namespace

Array solve(const Array& a, const Array& b) { return checked_solve(primitives::solve_p, a, b, {}); }

Array solve_triangular(const Array& a, const Array& b, Triangle triangle, bool unit_diagonal) {
  const Part part = triangle == Triangle::lower ? Part::lower : Part::upper;
  return checked_solve(primitives::solve_triangular_p, a, b, {part, unit_diagonal});
}

Array inv(const Array& x) {
  check_square("inv", x);
  return narrowed(primitives::inverse_p(widened(x)), x.dtype());
}

Array det(const Array& x) {
  check_square("det", x);
  return narrowed(primitives::determinant_p(widened(x)), x.dtype());
}

}  // namespace jiffy::linalg
