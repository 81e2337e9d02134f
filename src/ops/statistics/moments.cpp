// Reductions composed of other ops. Every transform gets them for nothing.
#include <cmath>

#include "core/element.h"
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/linear_algebra.h"
#include "jiffy/reductions.h"
#include "ops/reduction/family.h"
#include "ops/statistics/moments.h"

namespace jiffy {
namespace {

Array sum_of_squared_sizes(const Array& x, const Axes& axes, bool keepdims) {
  if (is_complex(x.dtype())) return sum(squared_size(x), axes, keepdims);
  return sum_of_squares_as(chained_as(x.dtype()), x, axes, keepdims);
}

// Two passes, since the mean of squares less the squared mean cancels away the answer.
Array wide_variance(const char* operation, const Array& x, const Axes& axes, bool keepdims,
                    double correction) {
  const auto count = static_cast<double>(count_along(operation, x, axes));
  const Array wide = widened(x);
  const Array squares = sum_of_squared_sizes(wide - mean(wide, axes, true), axes, keepdims);
  return squares / std::max(count - correction, 0.0);
}

}  // namespace

Array mean(const Array& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  const int64_t count = count_along("mean", x, axes);
  const DType wide = dtype && real_dtype_of(*dtype) == float64 ? promote_types(x.dtype(), float64)
                                                               : chained_as(x.dtype());
  return astype(sum_as(wide, x, axes, keepdims) / count, dtype.value_or(floating(x.dtype())),
                false);
}

Array var(const Array& x, const Axes& axes, bool keepdims, double correction) {
  return narrowed_to_real(wide_variance("var", x, axes, keepdims, correction), x);
}

Array stddev(const Array& x, const Axes& axes, bool keepdims, double correction) {
  return narrowed_to_real(root(wide_variance("std", x, axes, keepdims, correction), 2), x);
}

Array linalg::vector_norm(const Array& x, const Axes& axes, bool keepdims, double order) {
  const bool is_empty = count_along("vector_norm", x, axes) == 0;
  if (order == 2) return narrowed_to_real(root(sum_of_squared_sizes(x, axes, keepdims), 2), x);
  const Array sizes = abs(widened(x));
  if (order == 0) return narrowed_to_real(sum(sizes != 0, axes, keepdims), x);
  if (order == -INFINITY) return narrowed_to_real(min(sizes, axes, keepdims), x);
  if (order == INFINITY)
    return narrowed_to_real(is_empty ? sum(sizes, axes, keepdims) : max(sizes, axes, keepdims), x);
  return narrowed_to_real(root(sum(pow(sizes, order), axes, keepdims), order), x);
}

}  // namespace jiffy
