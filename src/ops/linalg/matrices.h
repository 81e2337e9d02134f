// Checks, dtypes and small formulas that the functions of linear algebra share.
#pragma once

#include "ops/composite_operands.h"
#include "primitives/linalg.h"

namespace jiffy::linalg {

void check_matrices(const char* operation, const Array& x);
void check_square(const char* operation, const Array& x);

/// A result rounded to the precision that is due for an argument of dtype `source`.
Array narrowed(Array result, DType source);

/// It makes no copy of a real array.
Array real_part(const Array& x);

/// The conjugate transpose.
Array adjoint(const Array& x);

/// A view of the first columns.
Array first_columns(const Array& x, int64_t count);

/// A stack of vectors as a stack of rows, which scale the columns of matrices.
Array as_row(const Array& x);
Array as_column(const Array& x);

/// A stack of numbers as one of matrices, which scale whole matrices.
Array as_matrix(const Array& x);

/// An identity matrix with as many rows as `x` has, on its device.
Array identity_beside(const Array& x, DType dtype);

/// The lower triangle, with the diagonal halved: half of a Hermitian matrix.
Array lower_half(const Array& x);

/// `x` plus its adjoint.
Array plus_adjoint(const Array& x);

/// The Hermitian matrix that has the lower triangle of `x`, and the adjoint of that map.
inline Array hermitian_from_lower(const Array& x) { return plus_adjoint(lower_half(x)); }
inline Array folded_into_lower(const Array& x) { return lower_half(plus_adjoint(x)); }

/// `solve_triangular` for one working dtype. A singular `a` gives NaN.
inline Array divide_by_triangle(const Array& a, const Array& b, Part triangle) {
  return primitives::solve_triangular_p(a, b, {.part = triangle, .nan_if_singular = true});
}

/// The spacing of a real or complex float dtype at 1.
double epsilon_of(DType dtype);

/// How small a gap, as a fraction of the matrix's size, is lost in a decomposition's rounding.
double least_gap(DType computed);

/// The Array API's cutoff for singular values: the longer side times the working dtype's epsilon.
double standard_rtol(const Array& x);

/// 1 / x for a real array, but 0 where that would overflow.
Array reciprocal_or_zero(const Array& x);

/// Element (i, j) is `reciprocal_or_zero` of values[j] - values[i].
Array reciprocal_gaps(const Array& values);

}  // namespace jiffy::linalg
