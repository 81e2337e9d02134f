// Turns each definition of a reduction or scan into a primitive, and gives the family its rules.
#include "primitives/reduction.h"

#include "core/promotion.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/join.h"
#include "jiffy/reductions.h"
#include "jiffy/views.h"
#include "ops/creation.h"
#include "primitives/elementwise.h"
#include "primitives/functions/reductions.h"

namespace jiffy {
namespace {

using primitives::Reduction;

template <class F>
constexpr std::optional<ElementwiseFunction> function_of = {};
#define JIFFY_IDENTIFY(name, Definition)                                        \
  template <>                                                                   \
  [[maybe_unused]] constexpr std::optional function_of<functions::Definition> = \
      ElementwiseFunction::name;
JIFFY_ELEMENTWISE_OPS(JIFFY_IDENTIFY)
#undef JIFFY_IDENTIFY

template <class D, class... Types>
constexpr uint32_t folded_among() {
  return ((functions::folds<D, Types> ? 1U << detail::ordinal(dtype_of<Types>) : 0U) | ...);
}

template <class D, ReductionKind Kind>
constexpr Reduction::Description describe(const char* name) {
  static_assert(!is_scan(Kind) || std::is_void_v<typename D::Term>, "a scan has no Term");
  static_assert(!is_scan(Kind) || !D::widens_in_kernels, "a scan writes the dtype that it reads");
  Reduction::Description description{
      name,
      Kind,
      function_of<typename D::Combine>.value(),
      function_of<typename D::Term>,
      {},
      D::rule,
      D::widens,
      folded_among<D, bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
                   uint64_t, float, double, Complex<float>, Complex<double>>(),
      nullptr,
      D::reads,
      D::doc,
      D::alias,
      D::standard_name,
      D::standard_doc};
  if constexpr (requires { D::identity; }) description.identity = std::optional(D::identity);
  // Naming the instantiation for arrays is what compiles a derivative.
  if constexpr (requires { &D::template by_x<Array, primitives::Reduced>; }) {
    description.derivative = &D::template by_x<Array, primitives::Reduced>;
  }
  return description;
}

AxisMask axes_of(const Primals& at) { return Reduction::params_of(at).axes; }

class ReducedAlongAxes final : public primitives::Reduced {
 public:
  explicit ReducedAlongAxes(const Primals& at) : at_(at) {}

  const Array& x() const override { return at_.x(); }
  Array output() const override { return with_reduced_axes(at_.output(), at_, axes_of(at_)); }
  Array total(const Array& y) const override { return sum(y, list_axes(axes_of(at_)), true); }
  Array product_of_others() const override { return jiffy::product_of_others(x(), axes_of(at_)); }

 private:
  const Primals& at_;
};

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

// A scan along the last axis of `x` is y[i] = combine(y[i - 1], x[i]). This is all those steps, as
// one elementwise call. Its rules do not divide, so those of a product are right at zeros.
class ScanSteps final : public Primals {
 public:
  ScanSteps(const Reduction& scan, const Array& x)
      : combine_(primitives::elementwise(scan.is.combine)),
        has_identity_(scan.is.identity.has_value()),
        params_(primitives::ElementwiseParams{scan.computed_for(x.dtype())}) {
    const DType computed = scan.computed_for(x.dtype());
    inputs_[1] = astype(x, computed, false);
    output_ = scan.bind({&inputs_[1]}, {AxisMask{1} << (x.ndim() - 1), computed, false});
    const Array first = index(inputs_[1], {ellipsis, Slice{0, 1}});
    inputs_[0] = concat(
        {has_identity_ ? full(first.shape(), *scan.is.identity, computed, device_of(x)) : first,
         index(output_, {ellipsis, Slice{0, -1}})},
        -1);
  }

  const Params& params() const override { return params_; }
  int input_count() const override { return 2; }
  Dims input_shape(int /*i*/) const override { return output_.shape(); }
  const Array& input(int i) const override { return inputs_[i]; }
  const Array& result(int /*j*/) const override { return output_; }

  // The derivative of y[i] by y[i - 1].
  Array by_earlier() const {
    return broadcast_to(partial(0, ones({}, output_.dtype())), output_.shape());
  }

  // `g` times the derivative of y[i] by x[i].
  Array by_own(const Array& g) const {
    if (has_identity_) return partial(1, g);
    return where(iota(g.shape().back(), device_of(output_)) == 0, g, partial(1, g));
  }

 private:
  Array partial(int i, const Array& g) const { return combine_.is.partials[i](g, *this); }

  const primitives::Elementwise& combine_;
  bool has_identity_;
  Params params_;
  Array inputs_[2];
  Array output_;
};

}  // namespace

DType reduced_dtype(ReductionKind kind, DType computed) {
  if (locates(kind)) return int64;
  if (is_inexact(computed) || !primitives::reductions[static_cast<int>(kind)]->is.widens)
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

// Dividing the total instead would fail at zeros.
Array product_of_others(const Array& x, AxisMask axes) {
  if (x.size() == 0) return zeros_like(x);
  const Shape chosen = list_axes(axes);
  Shape last_axes;
  for (int axis = x.ndim() - chosen.size(); axis < x.ndim(); ++axis) last_axes.push_back(axis);
  const Array moved = moveaxis(x, chosen, last_axes);
  const Array rows = reshape(moved, {-1, reduced_count(x.shape(), axes)});
  const Array others = product_of_earlier(rows) * flip(product_of_earlier(flip(rows, 1)), 1);
  return moveaxis(reshape(others, moved.shape()), last_axes, chosen);
}

namespace primitives {

#define JIFFY_DEFINE(name, Definition) \
  constinit const Reduction name##_p(  \
      jiffy::describe<functions::Definition, ReductionKind::name>(#name));
JIFFY_REDUCTIONS_AND_SCANS(JIFFY_DEFINE)
#undef JIFFY_DEFINE

constinit const Reduction in_any_row_p(
    jiffy::describe<functions::Any, ReductionKind::any>("in_any_row"));
constinit const Reduction first_row_p(
    jiffy::describe<functions::ArgMax, ReductionKind::argmax>("first_row"));

#define JIFFY_ADDRESS(name, Definition) &name##_p,
constinit const Reduction* const reductions[] = {JIFFY_REDUCTIONS_AND_SCANS(JIFFY_ADDRESS)};
#undef JIFFY_ADDRESS

DType Reduction::converted_for(DType input) const {
  const DType converted = is.rule == DTypeRule::logical    ? bool_
                          : is.rule == DTypeRule::floating ? floating(input)
                                                           : reduced_dtype(is.kind, input);
  if (!computes_in(converted)) fail<TypeError>(name, ": not defined for dtype ", input);
  return converted;
}

Scalar Reduction::identity_in(DType dtype) const {
  const int identity = is.identity.value_or(0);
  if (dtype == bool_) return identity != 0;
  if (detail::kind_of(dtype) != detail::Kind::unsigned_integer) return identity;
  return static_cast<uint64_t>(identity) & ~uint64_t{0} >> (64 - 8 * itemsize_of(dtype));
}

ArrayType Reduction::infer(const Call& call, int /*j*/) const {
  const auto [axes, computed, keepdims] = params_of(call);
  return {reduced_dtype(is.kind, computed),
          reduced_shape(call.inputs[0].shape(), is_scan(is.kind) ? 0 : axes, keepdims)};
}

bool Reduction::differentiable(int /*i*/) const {
  return is_scan(is.kind) ? elementwise(is.combine).differentiable(0) : is.derivative != nullptr;
}

Reads Reduction::reads(int /*i*/) const {
  return is_scan(is.kind) && !is_linear() ? reads_x : is.reads;
}

void Reduction::pull_back(Backward& call, const Array& cotangent) const {
  if (!is_scan(is.kind)) {
    Array terms =
        is.derivative(with_reduced_axes(cotangent, call, axes_of(call)), ReducedAlongAxes(call));
    const Dims shape = call.input_shape(0);
    return call.add(0, terms.shape() == shape ? std::move(terms) : broadcast_to(terms, shape));
  }
  const int64_t axis = list_axes(axes_of(call))[0];
  if (is_linear()) return call.add(0, flip(cumsum(flip(cotangent, axis), axis), axis));
  call.add(0, cotangent.size() == 0 ? cotangent : scan_cotangent(call.x(), axis, cotangent));
}

Array Reduction::push_forward(const Primals& at, int /*i*/, const Array& tangent) const {
  const Shape axes = list_axes(axes_of(at));
  if (is_scan(is.kind))
    return tangent.size() == 0 ? tangent : scan_tangent(at.x(), axes[0], tangent);
  return sum(is.derivative(ones({}, at.output().dtype()), ReducedAlongAxes(at)) * tangent, axes);
}

Array Reduction::scan_cotangent(const Array& x, int64_t axis, const Array& g) const {
  const ScanSteps steps(*this, swapaxes(x, axis, -1));
  const Array later = solve_recurrence(shifted(flip(steps.by_earlier(), -1), 1, 0),
                                       flip(swapaxes(g, axis, -1), -1));
  return swapaxes(steps.by_own(flip(later, -1)), axis, -1);
}

Array Reduction::scan_tangent(const Array& x, int64_t axis, const Array& tangent) const {
  const ScanSteps steps(*this, swapaxes(x, axis, -1));
  return swapaxes(solve_recurrence(steps.by_earlier(), steps.by_own(swapaxes(tangent, axis, -1))),
                  axis, -1);
}

Array Reduction::batch(const Batch& batch) const {
  ReductionParams params = params_of(batch);
  params.axes <<= 1;
  return bind({&batch.inputs[0]}, params);
}

}  // namespace primitives
}  // namespace jiffy
