// Medians and quantiles: a selection of one or two order statistics, and a blend of them.
#include <cmath>

#include "core/promotion.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/join.h"
#include "jiffy/reductions.h"
#include "jiffy/statistics.h"
#include "jiffy/views.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/creation.h"
#include "ops/indexing/gather.h"
#include "ops/ordering/ordering.h"
#include "ops/reduction/axes.h"
#include "ops/transfers.h"
#include "primitives/require.h"

namespace jiffy {
namespace {

using Method = QuantileMethod;

// An array as a matrix with one row for each result of a reduction.
class Samples {
 public:
  Samples(const char* operation, const Array& x, const Axes& axes, bool keepdims, bool skips_nan)
      : operation_(operation), skips_nan_(skips_nan && is_inexact(x.dtype())) {
    const AxisMask reduced = checked_axes(operation, axes, x.ndim());
    const Shape kept = list_axes(checked_axes(operation, {}, x.ndim()) & ~reduced);
    result_shape_ = reduced_shape(x.shape(), reduced, keepdims);
    rows_ = reshape(permute_dims(x, concatenated(kept, list_axes(reduced))),
                    {element_count(result_shape_), reduced_count(x.shape(), reduced)});
    if (!rows_.is_contiguous()) rows_ = copy(rows_);
  }

  bool is_empty() const { return rows_.shape()[1] == 0; }

  // How many elements of each row count: a column of float64, or one number for all.
  Array counts() const {
    if (!skips_nan_) return full({1}, rows_.shape()[1], float64, device_of(rows_));
    return astype(rows_.shape()[1] - sum(isnan(rows_), 1, true), float64);
  }

  // A row of NaN alone may ask for rank -1.
  Array at(const Array& ranks) const {
    return order_statistics(rows_, astype(maximum(ranks, 0), int64));
  }

  // The same at two sets of ranks, in double precision.
  std::pair<Array, Array> at(const Array& lower, const Array& upper) const {
    const DType wide = is_complex(rows_.dtype()) ? complex128 : float64;
    const Array both = astype(at(concat({lower, upper}, -1)), wide, false);
    const int64_t half = lower.shape().back();
    return {index(both, {ellipsis, Slice{0, half}}), index(both, {ellipsis, Slice{half}})};
  }

  // Turns a column for each quantile into the result.
  Array result(const Array& columns, Dims leading_shape, DType dtype) const {
    const bool spreads_nan = is_inexact(rows_.dtype()) && !skips_nan_;
    const Array values = spreads_nan ? where(any(isnan(rows_), 1, true), NAN, columns) : columns;
    return reshape(astype(transpose(values), dtype), concatenated(leading_shape, result_shape_));
  }

  Array result_of_nothing(Dims leading_shape, DType dtype) const {
    const Shape shape = concatenated(leading_shape, result_shape_);
    if (is_inexact(dtype)) return full(shape, NAN, dtype, device_of(rows_));
    if (checked_element_count(operation_, shape, dtype) > 0) {
      fail<IndexError>(operation_, ": cannot pick an element of an empty axis");
    }
    return zeros(shape, dtype, device_of(rows_));
  }

 private:
  const char* operation_;
  bool skips_nan_;
  Shape result_shape_;
  Array rows_;
};

Array median_of(const Samples& samples, DType dtype) {
  if (samples.is_empty()) return samples.result_of_nothing({}, floating(dtype));
  const Array middle = (samples.counts() - 1) / 2;
  const auto [lower, upper] = samples.at(floor(middle), ceil(middle));
  const Array total = lower + upper;
  const bool may_overflow = real_dtype_of(dtype) == float64;
  return samples.result(
      may_overflow ? where(isinf(total), lower / 2 + upper / 2, total / 2) : total / 2, {},
      floating(dtype));
}

// Where among `n` sorted elements quantile `q` lies, counting from 0. It may be off either end.
Array position_of(const Array& q, const Array& n, Method method) {
  // The continuous methods of Hyndman and Fan (1996), by their two parameters.
  const auto continuous = [&](double alpha, double beta) {
    return n * q + (alpha + q * (1 - alpha - beta)) - 1;
  };
  switch (method) {
    case Method::lower:
      return floor((n - 1) * q);
    case Method::higher:
      return ceil((n - 1) * q);
    case Method::nearest:
      return rint((n - 1) * q);
    case Method::inverted_cdf:
      return ceil(n * q - 1);
    case Method::closest_observation:
      return rint(n * q) - 1;
    case Method::linear:
      return (n - 1) * q;
    case Method::midpoint:
      return (floor((n - 1) * q) + ceil((n - 1) * q)) / 2;
    case Method::averaged_inverted_cdf:
      return (floor(n * q) + ceil(n * q - 1)) / 2;
    case Method::interpolated_inverted_cdf:
      return continuous(0, 1);
    case Method::hazen:
      return continuous(0.5, 0.5);
    case Method::weibull:
      return continuous(0, 0);
    case Method::median_unbiased:
      return continuous(1.0 / 3, 1.0 / 3);
    case Method::normal_unbiased:
      return continuous(3.0 / 8, 3.0 / 8);
  }
  fail<ValueError>("quantile: there is no method ", static_cast<int>(method));
}

// Stepping from the nearer end is exact at both, and where they are equal. When the gap is not
// finite, their weighted sum still may be, or is at least the right infinity.
Array blend(const Array& lower, const Array& upper, const Array& fraction) {
  const Array gap = upper - lower;
  const Array is_early = fraction < 0.5;
  const Array stepped =
      where(is_early, lower, upper) + gap * where(is_early, fraction, fraction - 1);
  const Array weighted = lower * (1 - fraction) + where(fraction == 0, 0, upper) * fraction;
  return where(isfinite(gap), stepped, weighted);
}

struct QuantileFunction {
  Array operator()(const Array& x, const Operand& q, const Axes& axes, bool keepdims,
                   Method method) const {
    const char* name = is_in_range.name;
    check_real(name, x.dtype());
    check_real(name, q.dtype());
    const Samples samples(name, x, axes, keepdims, skips_nan);
    const Array given = arranging::array_of(name, q, float64);
    const Array fractions = reshape(given, {given.size()}) / whole;
    is_in_range((fractions >= 0) & (fractions <= 1));

    const bool picks_one = method < Method::linear;
    const DType dtype = picks_one ? x.dtype() : floating(x.dtype());
    if (samples.is_empty()) return samples.result_of_nothing(q.shape(), dtype);
    const Array counts = samples.counts();
    const Array unbounded = position_of(moved_beside(x, fractions), counts, method);
    if (picks_one) return samples.result(samples.at(unbounded), q.shape(), dtype);
    const Array last = counts - 1;
    const Array position = where(unbounded < 0, 0, where(unbounded > last, last, unbounded));
    const Array rank = floor(position);
    const auto [lower, upper] = samples.at(rank, minimum(rank + 1, last));
    return samples.result(blend(lower, upper, position - rank), q.shape(), dtype);
  }

  primitives::Requirement<> is_in_range;
  double whole;
  bool skips_nan;
};

constexpr auto not_a_fraction = "q must be from 0 to 1";
constexpr auto not_a_percentage = "q must be from 0 to 100";
constexpr QuantileFunction quantile_function{{"quantile", not_a_fraction}, 1, false};
constexpr QuantileFunction nanquantile_function{{"nanquantile", not_a_fraction}, 1, true};
constexpr QuantileFunction percentile_function{{"percentile", not_a_percentage}, 100, false};
constexpr QuantileFunction nanpercentile_function{{"nanpercentile", not_a_percentage}, 100, true};

}  // namespace

Array median(const Array& x, const Axes& axes, bool keepdims) {
  return median_of({"median", x, axes, keepdims, false}, x.dtype());
}

Array nanmedian(const Array& x, const Axes& axes, bool keepdims) {
  return median_of({"nanmedian", x, axes, keepdims, true}, x.dtype());
}

Array quantile(const Array& x, const Operand& q, const Axes& axes, bool keepdims, Method method) {
  return quantile_function(x, q, axes, keepdims, method);
}

Array nanquantile(const Array& x, const Operand& q, const Axes& axes, bool keepdims,
                  Method method) {
  return nanquantile_function(x, q, axes, keepdims, method);
}

Array percentile(const Array& x, const Operand& q, const Axes& axes, bool keepdims, Method method) {
  return percentile_function(x, q, axes, keepdims, method);
}

Array nanpercentile(const Array& x, const Operand& q, const Axes& axes, bool keepdims,
                    Method method) {
  return nanpercentile_function(x, q, axes, keepdims, method);
}

Array ptp(const Array& x, const Axes& axes, bool keepdims) {
  if (x.dtype() == bool_) fail<TypeError>("ptp: cannot subtract values of dtype bool");
  check_reducible("ptp", x, axes);
  return max(x, axes, keepdims) - min(x, axes, keepdims);
}

}  // namespace jiffy
