#include "ops/linalg/matrices.h"

#include "core/promotion.h"
#include "core/storage.h"
#include "jiffy/arranging.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/manipulation.h"
#include "ops/arranging/support.h"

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
  if (result.dtype() == due) return result;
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

Array lower_half(const Array& x) {
  return tril(x) * (1 - eye(rows_of(x), {}, 0, real_dtype_of(x.dtype())) / 2);
}

Array plus_adjoint(const Array& x) { return x + adjoint(x); }

Array reciprocal_gaps(const Array& values) {
  const Array identity = eye(values.shape().back(), {}, 0, values.dtype());
  return (1 - identity) / (as_row(values) - as_column(values) + identity);
}

}  // namespace jiffy::linalg
