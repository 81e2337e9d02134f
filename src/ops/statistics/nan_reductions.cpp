// Reductions that leave NaN out, by putting in its place a value that changes nothing.
#include <cmath>

#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/reductions.h"
#include "jiffy/statistics.h"
#include "jiffy/views.h"
#include "ops/linalg/vector_norms.h"
#include "ops/reduction/axes.h"
#include "ops/statistics/moments.h"
#include "primitives/require.h"

namespace jiffy {
namespace {

Array replacing_nan(const Array& x, const Scalar& value) {
  return is_inexact(x.dtype()) ? where(isnan(x), value, x) : x;
}

// The parts of a mean of the numbers. Both keep the reduced axes, or neither does.
struct Totals {
  Totals(const char* operation, const Array& x, DType dtype, const Axes& axes, bool keepdims)
      : is_nan(isnan(x)), numbers(astype(where(is_nan, 0, x), dtype, false)) {
    const int64_t length = count_along(operation, x, axes);
    counts = length - sum(is_nan, axes, keepdims);
    means = sum(numbers, axes, keepdims) / counts;
  }

  Array is_nan;
  Array numbers;
  Array counts;
  Array means;
};

// The variance, or its root.
Array wide_spread(const char* operation, const Array& x, const Axes& axes, bool keepdims,
                  double correction, bool takes_root) {
  const Totals totals(operation, x, chained_as(x.dtype()), axes, true);
  const Array deviations = where(totals.is_nan, 0, totals.numbers - totals.means);
  const Array freedom = astype(totals.counts, real_dtype_of(deviations.dtype())) - correction;
  const Array count = where(freedom > 0, freedom, NAN);
  const Array result = takes_root ? root_mean_square(deviations, axes, true, count)
                                  : sum_of_squared_sizes(deviations, axes, true) / count;
  return keepdims ? result : squeeze(result, axes);
}

struct Extreme {
  Array of(const char* operation, const Array& x, const Axes& axes, bool keepdims) const {
    check_reducible(operation, x, axes);
    if (!is_inexact(x.dtype())) return reduce(x, axes, keepdims);
    const Array is_nan = isnan(x);
    const Scalar filler = is_complex(x.dtype()) ? Scalar::complex(loser, loser) : Scalar(loser);
    return where(all(is_nan, axes, keepdims), NAN,
                 reduce(where(is_nan, filler, x), axes, keepdims));
  }

  // The first element that equals the extreme, which the filler might only tie with.
  Array position(const Array& x, std::optional<int64_t> axis, bool keepdims) const {
    const Array best = of(has_a_number.name, x, axis ? Axes(*axis) : Axes(), true);
    has_a_number(best == best);
    return argmax(x == best, axis, keepdims);
  }

  Array (*reduce)(const Array&, const Axes&, bool);
  double loser;
  primitives::Requirement<> has_a_number;
};

constexpr auto only_nan = "a slice holds nothing but NaN";
constexpr Extreme largest{max, -INFINITY, {"nanargmax", only_nan}};
constexpr Extreme smallest{min, INFINITY, {"nanargmin", only_nan}};

}  // namespace

Array nansum(const Array& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  checked_axes("nansum", axes, x.ndim());
  return sum(replacing_nan(x, 0), axes, keepdims, dtype);
}

Array nanprod(const Array& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  checked_axes("nanprod", axes, x.ndim());
  return prod(replacing_nan(x, 1), axes, keepdims, dtype);
}

Array nancumsum(const Array& x, std::optional<int64_t> axis, std::optional<DType> dtype) {
  return cumsum(replacing_nan(x, 0), axis, dtype);
}

Array nancumprod(const Array& x, std::optional<int64_t> axis, std::optional<DType> dtype) {
  return cumprod(replacing_nan(x, 1), axis, dtype);
}

Array nanmean(const Array& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  if (!is_inexact(x.dtype())) return mean(x, axes, keepdims, dtype);
  const DType result = dtype.value_or(x.dtype());
  if (!is_inexact(result)) {
    fail<TypeError>("nanmean: the mean of ", x.dtype(), " values may be NaN, which ", result,
                    " cannot hold");
  }
  const DType wide = chained_as(promote_types(x.dtype(), result));
  return astype(Totals("nanmean", x, wide, axes, keepdims).means, result, false);
}

Array nanvar(const Array& x, const Axes& axes, bool keepdims, double correction) {
  if (!is_inexact(x.dtype())) return var(x, axes, keepdims, correction);
  return narrowed_to_real(wide_spread("nanvar", x, axes, keepdims, correction, false), x);
}

Array nanstd(const Array& x, const Axes& axes, bool keepdims, double correction) {
  if (!is_inexact(x.dtype())) return stddev(x, axes, keepdims, correction);
  return narrowed_to_real(wide_spread("nanstd", x, axes, keepdims, correction, true), x);
}

Array nanmax(const Array& x, const Axes& axes, bool keepdims) {
  return largest.of("nanmax", x, axes, keepdims);
}

Array nanmin(const Array& x, const Axes& axes, bool keepdims) {
  return smallest.of("nanmin", x, axes, keepdims);
}

Array nanargmax(const Array& x, std::optional<int64_t> axis, bool keepdims) {
  return largest.position(x, axis, keepdims);
}

Array nanargmin(const Array& x, std::optional<int64_t> axis, bool keepdims) {
  return smallest.position(x, axis, keepdims);
}

}  // namespace jiffy
