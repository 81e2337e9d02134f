#include "ops/linalg/matrices.h"

#include <cfloat>
#include <cmath>

#include "core/promotion.h"
#include "core/storage.h"
#include "jiffy/diagonals.h"
#include "jiffy/elementwise.h"
#include "jiffy/views.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/creation.h"

namespace jiffy::linalg {

void check_matrices(const char* operation, const Array& x) {
  if (x.ndim() < 2) {
    fail<LinAlgError>(operation, ": needs at least two dimensions, got shape ", x.shape());
  }
}

void check_square(const char* operation, const Array& x) {
  if (x.ndim() < 2 || rows_of(x) != columns_of(x)) {
    fail<LinAlgError>(operation, ": needs square matrices, got shape ", x.shape());
  }
}

Array narrowed(Array result, DType source) {
  const DType due = floating(source);
  if (identical(result.dtype(), due)) return result;
  return astype(result, is_complex(result.dtype()) ? complex_dtype_of(due) : real_dtype_of(due),
                false);
}

Array real_part(const Array& x) { return is_complex(x.dtype()) ? real(x) : x; }
Array adjoint(const Array& x) { return matrix_transpose(conjugated(x)); }

Array first_columns(const Array& x, int64_t count) {
  return arranging::part_of(x, x.ndim() - 1, 0, count);
}

Array as_row(const Array& x) { return expand_dims(x, -2); }
Array as_column(const Array& x) { return expand_dims(x, -1); }
Array as_matrix(const Array& x) { return expand_dims(x, {-2, -1}); }

Array identity_beside(const Array& x, DType dtype) {
  return eye(rows_of(x), rows_of(x), 0, dtype, device_of(x));
}

Array lower_half(const Array& x) {
  return tril(x) * (1 - identity_beside(x, real_dtype_of(x.dtype())) / 2);
}

Array plus_adjoint(const Array& x) { return x + adjoint(x); }

double epsilon_of(DType dtype) {
  const DType real = real_dtype_of(dtype);
  if (real == float16) return 0x1p-10;
  if (real == bfloat16) return 0x1p-7;
  return real == float32 ? FLT_EPSILON : DBL_EPSILON;
}

double least_gap(DType computed) { return std::pow(epsilon_of(computed), 0.75); }

double standard_rtol(const Array& x) {
  return epsilon_of(chained_as(x.dtype())) *
         static_cast<double>(std::max(rows_of(x), columns_of(x)));
}

Array reciprocal_or_zero(const Array& x) {
  return 1 / where(abs(x) < (x.dtype() == float32 ? FLT_MIN : DBL_MIN), INFINITY, x);
}

Array reciprocal_gaps(const Array& values) {
  return reciprocal_or_zero(as_row(values) - as_column(values));
}

}  // namespace jiffy::linalg
