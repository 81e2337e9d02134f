// The reductions and prefix scans.
#include "jiffy/reductions.h"
#include "core/element.h"
#include "jiffy/creation.h"
#include "jiffy/manipulation.h"
#include "ops/reduction/axes.h"

namespace jiffy {
namespace {

using primitives::Reduction;

// For `x` converted to `computed`, which is not half precision, without that copy.
Array reduce_as(const Reduction& op, DType computed, const Array& x, const Axes& axes,
                bool keepdims) {
  const AxisMask mask = checked_axes(op.name, axes, x.ndim());
  if (x.size() == 0 && !op.is.identity) check_reducible(op.name, x, axes);
  return op.bind({&x}, {mask, computed, keepdims});
}

Array reduce(const Reduction& op, const Array& x, const Axes& axes, bool keepdims) {
  const ReductionKind kind = op.is.kind;
  const bool is_serial = kind == ReductionKind::prod || is_scan(kind);
  const DType computed = computed_as(x.dtype());
  if (computed == x.dtype()) {
    return reduce_as(op, is_serial ? reduced_dtype(kind, computed) : computed, x, axes, keepdims);
  }
  // The derivatives of products multiply the elements, which must not be done in half precision.
  const bool multiplies = kind == ReductionKind::prod || kind == ReductionKind::cumulative_product;
  const Array wide = reduce_as(op, computed, multiplies ? astype(x, computed) : x, axes, keepdims);
  return locates(kind) ? wide : astype(wide, x.dtype());
}

Array in_dtype(const Reduction& op, const Array& x, const Axes& axes, bool keepdims,
               std::optional<DType> dtype) {
  if (!dtype) return reduce(op, x, axes, keepdims);
  return astype(reduce(op, astype(x, *dtype, false), axes, keepdims), *dtype, false);
}

Array scanned(const Reduction& op, const Array& x, std::optional<int64_t> axis,
              std::optional<DType> dtype) {
  return in_dtype(op, axis && x.ndim() > 0 ? x : reshape(x, {-1}), axis.value_or(0), false, dtype);
}

Axes one_or_all(std::optional<int64_t> axis) { return axis ? Axes(*axis) : Axes(); }

}  // namespace

int64_t count_along(const char* operation, const Array& x, const Axes& axes) {
  return reduced_count(x.shape(), checked_axes(operation, axes, x.ndim()));
}

void check_reducible(const char* operation, const Array& x, const Axes& axes) {
  if (count_along(operation, x, axes) == 0) {
    fail<ValueError>(operation, ": cannot reduce an empty axis of shape ", x.shape());
  }
}

Array sum_as(DType computed, const Array& x, const Axes& axes, bool keepdims) {
  return reduce_as(primitives::sum_p, computed, x, axes, keepdims);
}

Array sum_of_squares_as(DType computed, const Array& x, const Axes& axes, bool keepdims) {
  return reduce_as(primitives::sum_of_squares_p, computed, x, axes, keepdims);
}

Array sum(const Array& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  if (dtype && (dtype == float32 || dtype == float64) && !is_complex(x.dtype())) {
    return sum_as(*dtype, x, axes, keepdims);
  }
  return in_dtype(primitives::sum_p, x, axes, keepdims, dtype);
}

Array prod(const Array& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  return in_dtype(primitives::prod_p, x, axes, keepdims, dtype);
}

Array max(const Array& x, const Axes& axes, bool keepdims) {
  return reduce(primitives::max_p, x, axes, keepdims);
}
Array min(const Array& x, const Axes& axes, bool keepdims) {
  return reduce(primitives::min_p, x, axes, keepdims);
}

Array any(const Array& x, const Axes& axes, bool keepdims) {
  return reduce(primitives::any_p, astype(x, bool_, false), axes, keepdims);
}

Array all(const Array& x, const Axes& axes, bool keepdims) {
  return reduce(primitives::all_p, astype(x, bool_, false), axes, keepdims);
}

Array argmax(const Array& x, std::optional<int64_t> axis, bool keepdims) {
  return reduce(primitives::argmax_p, x, one_or_all(axis), keepdims);
}

Array argmin(const Array& x, std::optional<int64_t> axis, bool keepdims) {
  return reduce(primitives::argmin_p, x, one_or_all(axis), keepdims);
}

Array cumsum(const Array& x, std::optional<int64_t> axis, std::optional<DType> dtype) {
  return scanned(primitives::cumsum_p, x, axis, dtype);
}

Array cumprod(const Array& x, std::optional<int64_t> axis, std::optional<DType> dtype) {
  return scanned(primitives::cumprod_p, x, axis, dtype);
}

Array count_nonzero(const Array& x, const Axes& axes, bool keepdims) {
  return sum(astype(x, bool_, false), axes, keepdims);
}

}  // namespace jiffy
