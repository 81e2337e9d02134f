#include "ops/linalg/vector_norms.h"

#include <cmath>

#include "core/transform.h"
#include "jiffy/reductions.h"
#include "ops/reduction/axes.h"
#include "ops/statistics/moments.h"
#include "primitives/norm_repair.h"

namespace jiffy {
namespace {

Array repaired(Inputs inputs, const Axes& axes, double order) {
  return primitives::norm_repair_p.bind(
      inputs, {checked_axes("vector_norm", axes, inputs[0].ndim()), order});
}

// The first estimate's derivative is never used, but `jvp` would compute it.
Array without_tangent(const Array& x) {
  return is_traced(x) && trace_of(x)->tangent.defined() ? stop_gradient(x) : x;
}

}  // namespace

Array sum_of_squared_sizes(const Array& x, const Axes& axes, bool keepdims) {
  if (is_complex(x.dtype())) return sum(squared_size(x), axes, keepdims);
  return sum_of_squares_as(chained_as(x.dtype()), x, axes, keepdims);
}

Array root_mean_square(const Array& x, const Axes& axes, bool keepdims, const Operand& divisor) {
  const Array squares = sum_of_squared_sizes(without_tangent(x), axes, keepdims);
  const Array count = full(divisor.shape(), divisor, squares.dtype());
  const Array first = sqrt(squares / count);
  return repaired({&x, &first, &count}, axes, 2);
}

Array wide_norm(const Array& x, const Axes& axes, bool keepdims, double order) {
  const bool is_empty = count_along("vector_norm", x, axes) == 0;
  if (order == 2) {
    const Array first = sqrt(sum_of_squared_sizes(without_tangent(x), axes, keepdims));
    return repaired({&x, &first}, axes, 2);
  }
  const Array wide = widened(x);
  if (order == 0) return sum(wide != 0, axes, keepdims);
  if (order == 1 || (order == INFINITY && is_empty)) return sum(abs(wide), axes, keepdims);
  if (order == INFINITY) return max(abs(wide), axes, keepdims);
  if (order == -INFINITY) return min(abs(wide), axes, keepdims);
  const Array first = pow(sum(pow(abs(without_tangent(wide)), order), axes, keepdims), 1 / order);
  return repaired({&wide, &first}, axes, order);
}

}  // namespace jiffy
