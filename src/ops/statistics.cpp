// Reductions composed of other ops. Every transform gets them for nothing.
#include <cmath>

#include "core/element.h"
#include "core/promotion.h"
#include "jiffy/jiffy.h"
#include "ops/moments.h"
#include "ops/reduction_family.h"

namespace jiffy {
namespace {

int64_t count_along(const char* operation, const Array& x, const Axes& axes) {
  return reduced_count(x.shape(), checked_axes(operation, axes, x.ndim()));
}

// Two passes, since the mean of squares less the squared mean cancels away the answer.
Array wide_variance(const char* operation, const Array& x, const Axes& axes, bool keepdims,
                    double correction) {
  const auto count = static_cast<double>(count_along(operation, x, axes));
  const Array wide = widened(x);
  const Array squares = sum(squared_size(wide - mean(wide, axes, true)), axes, keepdims);
  return squares / std::max(count - correction, 0.0);
}

// What to subtract before exponentiating. It cancels out, so it needs no gradient.
Array shift_for(const char* operation, const Array& wide, const Axes& axes) {
  check_real(operation, wide.dtype());
  if (count_along(operation, wide, axes) == 0) return sum(wide, axes, true);
  return stop_gradient(max(wide, axes, true));
}

}  // namespace

Array mean(const Array& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  const int64_t count = count_along("mean", x, axes);
  const Array wide = dtype && real_dtype_of(*dtype) == float64
                         ? astype(x, promote_types(x.dtype(), float64), false)
                         : widened(x);
  return astype(sum(wide, axes, keepdims) / count, dtype.value_or(floating(x.dtype())), false);
}

Array var(const Array& x, const Axes& axes, bool keepdims, double correction) {
  return narrowed_to_real(wide_variance("var", x, axes, keepdims, correction), x);
}

Array stddev(const Array& x, const Axes& axes, bool keepdims, double correction) {
  return narrowed_to_real(root(wide_variance("std", x, axes, keepdims, correction), 2), x);
}

Array linalg::vector_norm(const Array& x, const Axes& axes, bool keepdims, double order) {
  const bool is_empty = count_along("vector_norm", x, axes) == 0;
  if (order == 2)
    return narrowed_to_real(root(sum(squared_size(widened(x)), axes, keepdims), 2), x);
  const Array sizes = abs(widened(x));
  if (order == 0) return narrowed_to_real(sum(sizes != 0, axes, keepdims), x);
  if (order == -INFINITY) return narrowed_to_real(min(sizes, axes, keepdims), x);
  if (order == INFINITY)
    return narrowed_to_real(is_empty ? sum(sizes, axes, keepdims) : max(sizes, axes, keepdims), x);
  return narrowed_to_real(root(sum(pow(sizes, order), axes, keepdims), order), x);
}

Array logsumexp(const Array& x, const Axes& axes, bool keepdims) {
  const Array wide = widened(x);
  const Array largest = shift_for("logsumexp", wide, axes);
  const Array shift = where(isfinite(largest), largest, 0);
  const Array result = log(sum(exp(wide - shift), axes, true)) + shift;
  return narrowed_to_real(keepdims ? result : squeeze(result, axes), x);
}

Array softmax(const Array& x, const Axes& axes) {
  const Array wide = widened(x);
  const Array weights = exp(wide - shift_for("softmax", wide, axes));
  return narrowed_to_real(weights / sum(weights, axes, true), x);
}

Array log_softmax(const Array& x, const Axes& axes) {
  const Array wide = widened(x);
  const Array shifted = wide - shift_for("log_softmax", wide, axes);
  return narrowed_to_real(shifted - log(sum(exp(shifted), axes, true)), x);
}

}  // namespace jiffy
