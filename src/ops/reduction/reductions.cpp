// The reductions and prefix scans.
#include "jiffy/reductions.h"
#include "core/element_types.h"
#include "jiffy/creation.h"
#include "jiffy/views.h"
#include "ops/elementwise/dispatch.h"
#include "ops/reduction/axes.h"

namespace jiffy {
namespace {

using primitives::Reduction;

// For `x` converted to `computed`, which is not half precision, without that copy.
Array reduce_as(const Reduction& op, DType computed, const Array& x, const Axes& axes,
                bool keepdims) {
  const AxisMask mask = checked_axes(op.name, axes, x.ndim());
  if (x.size() == 0 && !op.is.identity && !is_scan(op.is.kind)) check_reducible(op.name, x, axes);
  return op.bind({&x}, {mask, computed, keepdims});
}

Array reduce(const Reduction& op, const Array& x, const Axes& axes, bool keepdims) {
  return with_dtype_rule(op, x, [&](const Array& y, DType computed) {
    return reduce_as(op, computed, y, axes, keepdims);
  });
}

Array in_dtype(const Reduction& op, const Array& x, const Axes& axes, bool keepdims,
               std::optional<DType> dtype) {
  if (!dtype) return reduce(op, x, axes, keepdims);
  return astype(reduce(op, astype(x, *dtype, false), axes, keepdims), *dtype, false);
}

// A sum converts to a float as it reads, with no copy.
Array total(const Reduction& op, const Array& x, const Axes& axes, bool keepdims,
            std::optional<DType> dtype) {
  if ((dtype == float32 || dtype == float64) && op.is_linear() && !is_complex(x.dtype()))
    return reduce_as(op, *dtype, x, axes, keepdims);
  return in_dtype(op, x, axes, keepdims, dtype);
}

Array scanned(const Reduction& op, const Array& x, std::optional<int64_t> axis,
              std::optional<DType> dtype) {
  const bool is_ready = axis ? x.ndim() > 0 : x.ndim() == 1;
  return in_dtype(op, is_ready ? x : reshape(x, {-1}), axis.value_or(0), false, dtype);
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

Array scan_along(const Reduction& op, const Array& x, int64_t axis) {
  return scanned(op, x, axis, {});
}

Array initial_value(const Reduction& op, const Array& x, const Operand& initial) {
  const bool is_half = computed_as(x.dtype()) != x.dtype();
  return full({}, initial,
              is_half ? x.dtype() : reduced_dtype(op.is.kind, op.computed_for(x.dtype())));
}

Array combined(const Reduction& op, const Array& a, const Array& b) {
  return apply_elementwise(primitives::elementwise(op.is.combine), a, b, nullptr);
}

#define JIFFY_DEFINE(name, Definition)                          \
  Array name(const Array& x, const Axes& axes, bool keepdims) { \
    return reduce(primitives::name##_p, x, axes, keepdims);     \
  }
JIFFY_REDUCTIONS(JIFFY_DEFINE)
JIFFY_DEFINE(any, Any)
JIFFY_DEFINE(all, All)
#undef JIFFY_DEFINE

#define JIFFY_DEFINE(name, Definition)                                                      \
  Array name(const Array& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) { \
    return total(primitives::name##_p, x, axes, keepdims, dtype);                           \
  }
JIFFY_TOTALS(JIFFY_DEFINE)
#undef JIFFY_DEFINE

#define JIFFY_DEFINE(name, Definition)                                                  \
  Array name(const Array& x, std::optional<int64_t> axis, std::optional<DType> dtype) { \
    return scanned(primitives::name##_p, x, axis, dtype);                               \
  }
JIFFY_SCANS(JIFFY_DEFINE)
#undef JIFFY_DEFINE

Array argmax(const Array& x, std::optional<int64_t> axis, bool keepdims) {
  return reduce(primitives::argmax_p, x, one_or_all(axis), keepdims);
}

Array argmin(const Array& x, std::optional<int64_t> axis, bool keepdims) {
  return reduce(primitives::argmin_p, x, one_or_all(axis), keepdims);
}

Array count_nonzero(const Array& x, const Axes& axes, bool keepdims) {
  return sum(astype(x, bool_, false), axes, keepdims);
}

}  // namespace jiffy
