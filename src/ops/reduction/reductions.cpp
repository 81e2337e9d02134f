// The reductions and prefix scans.
#include "jiffy/reductions.h"
#include "core/element.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/manipulation.h"
#include "ops/reduction/family.h"

namespace jiffy {
namespace {

using kernels::Reduction;

Array sum_derivative(const Array& g, const Primals& at) {
  return broadcast_to(g, at.input_shape(0));
}

Array squares_derivative(const Array& g, const Primals& at) { return (g + g) * at.x(); }

// Moves the elements `distance` places up the last axis, which is at least that long.
Array shifted(const Array& x, int64_t distance, int filler) {
  Shape padding = x.shape();
  padding.back() = distance;
  return concat({full(padding, filler, x.dtype()), index(x, {ellipsis, Slice{0, -distance}})}, -1);
}

Array product_of_earlier(const Array& x) { return shifted(cumprod(x, -1), 1, 1); }

// Solves s[i] = factors[i] * s[i - 1] + terms[i] along the last axis, by repeated doubling.
Array solve_recurrence(Array factors, Array terms) {
  factors = concat(
      {zeros_like(index(factors, {ellipsis, Slice{0, 1}})), index(factors, {ellipsis, Slice{1}})},
      -1);
  for (int64_t distance = 1; distance < terms.shape().back(); distance *= 2) {
    terms = terms + factors * shifted(terms, distance, 0);
    factors = factors * shifted(factors, distance, 0);
  }
  return terms;
}

// The product of all the others. Dividing the total instead would fail at zeros.
Array prod_derivative(const Array& g, const Primals& at) {
  const Array& x = at.x();
  if (x.size() == 0) return zeros_like(x);
  const Shape axes = list_axes(at.params()[0]);
  const int kept = x.ndim() - axes.size();
  Shape last_axes;
  for (int axis = kept; axis < x.ndim(); ++axis) last_axes.push_back(axis);
  const Array moved = moveaxis(x, axes, last_axes);
  const Array rows = reshape(moved, {-1, reduced_count(x.shape(), at.params()[0])});
  const Array others = product_of_earlier(rows) * flip(product_of_earlier(flip(rows, 1)), 1);
  return g * moveaxis(reshape(others, moved.shape()), last_axes, axes);
}

Array extreme_derivative(const Array& g, const Primals& at) {
  const Array winners = (at.x() == with_reduced_axes(at.output(), at)) | isnan(at.x());
  return where(winners, g / sum(winners, reduced_axes(at), true), 0);
}

Array cumsum_derivative(const Array& g, const Primals& at) {
  const int64_t axis = reduced_axes(at).list()[0];
  return flip(cumsum(flip(g, axis), axis), axis);
}

// Neither rule divides, so both are right at zeros.
Array cumprod_derivative(const Array& g, const Primals& at) {
  if (g.size() == 0) return g;
  const auto swapped = [&](const Array& x) { return swapaxes(x, reduced_axes(at).list()[0], -1); };
  const Array x = swapped(at.x());
  const Array later = solve_recurrence(shifted(flip(x, -1), 1, 0), flip(swapped(g), -1));
  return swapped(product_of_earlier(x) * flip(later, -1));
}

Array cumprod_tangent(const Array& tangent, const Primals& at) {
  if (tangent.size() == 0) return tangent;
  const auto swapped = [&](const Array& x) { return swapaxes(x, reduced_axes(at).list()[0], -1); };
  const Array x = swapped(at.x());
  return swapped(solve_recurrence(x, product_of_earlier(x) * swapped(tangent)));
}

constexpr ReductionOp sum_op({"sum", Reduction::sum, 0, sum_derivative});
constexpr ReductionOp sum_of_squares_op({"sum_of_squares", Reduction::sum_of_squares, 0,
                                         squares_derivative, reads_x});
constexpr ReductionOp prod_op({"prod", Reduction::prod, 1, prod_derivative, reads_x});
constexpr ReductionOp max_op(
    {"max", Reduction::max, {}, extreme_derivative, reads_x | reads_output});
constexpr ReductionOp min_op(
    {"min", Reduction::min, {}, extreme_derivative, reads_x | reads_output});
constexpr ReductionOp any_op({"any", Reduction::max, 0});
constexpr ReductionOp all_op({"all", Reduction::min, 1});
constexpr ReductionOp argmax_op({"argmax", Reduction::argmax});
constexpr ReductionOp argmin_op({"argmin", Reduction::argmin});
constexpr ReductionOp cumsum_op({"cumsum", Reduction::cumulative_sum, 0, cumsum_derivative});
constexpr ReductionOp cumprod_op({"cumprod", Reduction::cumulative_product, 1, cumprod_derivative,
                                  reads_x, cumprod_tangent});

Array in_dtype(const ReductionOp& op, const Array& x, const Axes& axes, bool keepdims,
               std::optional<DType> dtype) {
  if (!dtype) return op(x, axes, keepdims);
  return astype(op(astype(x, *dtype, false), axes, keepdims), *dtype, false);
}

Array scanned(const ReductionOp& op, const Array& x, std::optional<int64_t> axis,
              std::optional<DType> dtype) {
  return in_dtype(op, axis && x.ndim() > 0 ? x : reshape(x, {-1}), axis.value_or(0), false, dtype);
}

Axes one_or_all(std::optional<int64_t> axis) { return axis ? Axes(*axis) : Axes(); }

}  // namespace

Array sum_as(DType computed, const Array& x, const Axes& axes, bool keepdims) {
  return sum_op.reading_as(computed, x, axes, keepdims);
}

Array sum_of_squares_as(DType computed, const Array& x, const Axes& axes, bool keepdims) {
  return sum_of_squares_op.reading_as(computed, x, axes, keepdims);
}

Array sum(const Array& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  if (dtype && (dtype == float32 || dtype == float64) && !is_complex(x.dtype())) {
    return sum_as(*dtype, x, axes, keepdims);
  }
  return in_dtype(sum_op, x, axes, keepdims, dtype);
}

Array prod(const Array& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  return in_dtype(prod_op, x, axes, keepdims, dtype);
}

Array max(const Array& x, const Axes& axes, bool keepdims) { return max_op(x, axes, keepdims); }
Array min(const Array& x, const Axes& axes, bool keepdims) { return min_op(x, axes, keepdims); }

Array any(const Array& x, const Axes& axes, bool keepdims) {
  return any_op(astype(x, bool_, false), axes, keepdims);
}

Array all(const Array& x, const Axes& axes, bool keepdims) {
  return all_op(astype(x, bool_, false), axes, keepdims);
}

Array argmax(const Array& x, std::optional<int64_t> axis, bool keepdims) {
  return argmax_op(x, one_or_all(axis), keepdims);
}

Array argmin(const Array& x, std::optional<int64_t> axis, bool keepdims) {
  return argmin_op(x, one_or_all(axis), keepdims);
}

Array cumsum(const Array& x, std::optional<int64_t> axis, std::optional<DType> dtype) {
  return scanned(cumsum_op, x, axis, dtype);
}

Array cumprod(const Array& x, std::optional<int64_t> axis, std::optional<DType> dtype) {
  return scanned(cumprod_op, x, axis, dtype);
}

Array count_nonzero(const Array& x, const Axes& axes, bool keepdims) {
  return sum(astype(x, bool_, false), axes, keepdims);
}

}  // namespace jiffy
