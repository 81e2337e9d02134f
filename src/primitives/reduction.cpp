#include "primitives/reduction.h"

#include "core/element.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/manipulation.h"
#include "jiffy/reductions.h"
#include "ops/creation.h"

namespace jiffy {
namespace {

AxisMask axes_of(const Primals& at) { return primitives::Reduction::params_of(at).axes; }
Axes reduced_axes(const Primals& at) { return list_axes(axes_of(at)); }

Array sum_derivative(const Array& g, const Primals& at) {
  return broadcast_to(g, at.input_shape(0));
}

Array squares_derivative(const Array& g, const Primals& at) { return (g + g) * at.x(); }

// Moves the elements `distance` places up the last axis, which is at least that long.
Array shifted(const Array& x, int64_t distance, int filler) {
  Shape padding = x.shape();
  padding.back() = distance;
  return concat(
      {full(padding, filler, x.dtype(), device_of(x)), index(x, {ellipsis, Slice{0, -distance}})},
      -1);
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
  const Shape axes = list_axes(axes_of(at));
  const int kept = x.ndim() - axes.size();
  Shape last_axes;
  for (int axis = kept; axis < x.ndim(); ++axis) last_axes.push_back(axis);
  const Array moved = moveaxis(x, axes, last_axes);
  const Array rows = reshape(moved, {-1, reduced_count(x.shape(), axes_of(at))});
  const Array others = product_of_earlier(rows) * flip(product_of_earlier(flip(rows, 1)), 1);
  return g * moveaxis(reshape(others, moved.shape()), last_axes, axes);
}

Array extreme_derivative(const Array& g, const Primals& at) {
  const Array winners = (at.x() == with_reduced_axes(at.output(), at, axes_of(at))) | isnan(at.x());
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

}  // namespace

DType reduced_dtype(ReductionKind kind, DType computed) {
  if (locates(kind)) return int64;
  if (is_inexact(computed) || kind == ReductionKind::max || kind == ReductionKind::min)
    return computed;
  return detail::kind_of(computed) == detail::Kind::unsigned_integer ? uint64 : int64;
}

Shape reduced_shape(Dims shape, AxisMask axes, bool keepdims) {
  Shape result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!contains(axes, axis)) {
      result.push_back(shape[axis]);
    } else if (keepdims) {
      result.push_back(1);
    }
  }
  return result;
}

int64_t reduced_count(Dims shape, AxisMask axes) {
  int64_t count = 1;
  for (int axis = 0; axis < shape.size(); ++axis) count *= contains(axes, axis) ? shape[axis] : 1;
  return count;
}

Array with_reduced_axes(const Array& result, const Primals& at, AxisMask axes) {
  return reshape(result, reduced_shape(at.input_shape(0), axes, true));
}

namespace primitives {

constinit const Reduction sum_p({"sum", ReductionKind::sum, 0, sum_derivative});
constinit const Reduction sum_of_squares_p({"sum_of_squares", ReductionKind::sum_of_squares, 0,
                                            squares_derivative, reads_x});
constinit const Reduction prod_p({"prod", ReductionKind::prod, 1, prod_derivative, reads_x});
constinit const Reduction max_p(
    {"max", ReductionKind::max, {}, extreme_derivative, reads_x | reads_output});
constinit const Reduction min_p(
    {"min", ReductionKind::min, {}, extreme_derivative, reads_x | reads_output});
constinit const Reduction any_p({"any", ReductionKind::max, 0});
constinit const Reduction all_p({"all", ReductionKind::min, 1});
constinit const Reduction argmax_p({"argmax", ReductionKind::argmax});
constinit const Reduction argmin_p({"argmin", ReductionKind::argmin});
constinit const Reduction cumsum_p({"cumsum", ReductionKind::cumulative_sum, 0, cumsum_derivative});
constinit const Reduction cumprod_p({"cumprod", ReductionKind::cumulative_product, 1,
                                     cumprod_derivative, reads_x, cumprod_tangent});

ArrayType Reduction::infer(const Call& call, int /*j*/) const {
  const auto [axes, computed, keepdims] = params_of(call);
  return {reduced_dtype(is.kind, computed),
          reduced_shape(call.inputs[0].shape(), is_scan(is.kind) ? 0 : axes, keepdims)};
}

void Reduction::pull_back(Backward& call, const Array& cotangent) const {
  const Array g = is_scan(is.kind) ? cotangent : with_reduced_axes(cotangent, call, axes_of(call));
  call.add(0, is.derivative(g, call));
}

bool Reduction::is_linear() const {
  return is.kind == ReductionKind::sum || is.kind == ReductionKind::cumulative_sum;
}

Array Reduction::push_forward(const Primals& at, int /*i*/, const Array& tangent) const {
  if (is.forward != nullptr) return is.forward(tangent, at);
  return sum(is.derivative(ones({}, at.output().dtype()), at) * tangent, reduced_axes(at));
}

Array Reduction::batch(const Batch& batch) const {
  ReductionParams params = params_of(batch);
  params.axes <<= 1;
  return bind({&batch.inputs[0]}, params);
}

}  // namespace primitives
}  // namespace jiffy
