// Reductions composed of other ops. Every transform gets them for nothing.
#include <cmath>

#include "core/element_types.h"
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/reductions.h"
#include "ops/linalg/vector_norms.h"
#include "ops/reduction/axes.h"
#include "ops/statistics/moments.h"

namespace jiffy {
namespace {

// Two passes, since the mean of squares less the squared mean cancels away the answer.
Array deviations(const Array& x, const Axes& axes) {
  const Array wide = widened(x);
  return wide - mean(wide, axes, true);
}

double freedom(const char* operation, const Array& x, const Axes& axes, double correction) {
  return std::max(static_cast<double>(count_along(operation, x, axes)) - correction, 0.0);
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
  const double count = freedom("var", x, axes, correction);
  return narrowed_to_real(sum_of_squared_sizes(deviations(x, axes), axes, keepdims) / count, x);
}

Array stddev(const Array& x, const Axes& axes, bool keepdims, double correction) {
  const double count = freedom("std", x, axes, correction);
  return narrowed_to_real(root_mean_square(deviations(x, axes), axes, keepdims, count), x);
}

}  // namespace jiffy
