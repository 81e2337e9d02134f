// Piecewise linear interpolation.
#include <cmath>

#include "backend/cpu/kernels/scalar/search.h"
#include "backend/cpu/strided.h"
#include "core/batch.h"
#include "core/element.h"
#include "core/op.h"
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/manipulation.h"
#include "jiffy/sorting.h"
#include "jiffy/statistics.h"
#include "ops/copy.h"
#include "ops/ordering/ordering.h"

namespace jiffy {
namespace {

// `passed` of the points are not above `x`.
double value_at(double x, const double* xp, const double* fp, int64_t count, int64_t passed) {
  if (std::isnan(x)) return x;
  if (passed == 0) return fp[0];
  const int64_t i = passed - 1;
  if (passed == count || x == xp[i] || fp[i] == fp[i + 1]) return fp[i];
  const double slope = (fp[i + 1] - fp[i]) / (xp[i + 1] - xp[i]);
  const double from_left = slope * (x - xp[i]) + fp[i];
  // An infinite end may give an answer from one side only.
  return std::isnan(from_left) ? slope * (x - xp[i + 1]) + fp[i + 1] : from_left;
}

// The piece of the function that each `x` is on. Beyond the points, both its ends are the nearest.
struct Segments {
  explicit Segments(const Primals& at) : count(at.y().size()) {
    const Array x = astype(at.x(), float64, false);
    const Array xp = astype(at.y(), float64, false);
    const Array fp = astype(at.input(2), float64, false);
    const Array passed = searchsorted(xp, x, Side::right);
    lower = maximum(passed - 1, 0);
    upper = minimum(passed, count - 1);
    const Array is_inside = lower != upper;
    const Array start = take(xp, lower, 0);
    const Array width = where(is_inside, take(xp, upper, 0) - start, 1);
    fraction = where(is_inside, x - start, 0) / width;
    slope = where(is_inside, take(fp, upper, 0) - take(fp, lower, 0), 0) / width;
  }

  // Interpolates other values at the points.
  Array blend(const Array& values) const {
    return take(values, lower, 0) * (1 - fraction) + take(values, upper, 0) * fraction;
  }

  // The transpose of that.
  Array spread(const Array& values) const {
    return scatter_add(scatter_add(zeros({count}, float64), lower, values * (1 - fraction)), upper,
                       values * fraction);
  }

  int64_t count;
  Array lower;
  Array upper;
  Array fraction;
  Array slope;
};

// The inputs are x, xp and fp, all real. It computes in float64.
class InterpolateOp final : public Op {
 public:
  constexpr InterpolateOp() : Op("interp") {}

  void run(const Call& call, const Array& out) const override {
    Array spares[3];
    const Array& x = dense(call.inputs[0], float64, spares[0]);
    const Array& xp = dense(call.inputs[1], float64, spares[1]);
    const Array& fp = dense(call.inputs[2], float64, spares[2]);
    const Array passed = allocate(name, int64, out.shape());
    search({all_elements(xp)}, all_elements(x), kernels::order::Side::right,
           elements_of<int64_t>(passed));
    const Array values = out.dtype() == float64 ? out : allocate(name, float64, out.shape());
    parallel_ranges(out.size(), cheap_grain / 4, [&](int64_t i, int64_t end) {
      for (; i < end; ++i) {
        elements_of<double>(values)[i] =
            value_at(elements_of<double>(x)[i], elements_of<double>(xp), elements_of<double>(fp),
                     xp.size(), elements_of<int64_t>(passed)[i]);
      }
    });
    if (out.dtype() != float64) copy_elements(out, values);
  }

  bool differentiable(int /*i*/) const override { return true; }
  Reads reads(int /*i*/) const override { return reads_xy | reads_rest; }

  // Moving a point to the right acts as lowering it by the slope.
  void pull_back(Backward& call, const Array& cotangent) const override {
    const Segments segments(call);
    if (call.wants(0)) call.add(0, cotangent * segments.slope);
    if (call.wants(1)) call.add(1, segments.spread(-cotangent * segments.slope));
    if (call.wants(2)) call.add(2, segments.spread(cotangent));
  }

  Array push_forward(const Primals& at, int i, const Array& tangent) const override {
    const Segments segments(at);
    if (i == 0) return tangent * segments.slope;
    return i == 1 ? segments.blend(tangent) * -segments.slope : segments.blend(tangent);
  }

  // Rows with points of their own are looped over.
  Array batch(const Batch& batch) const override {
    if (batch.batched[1] || batch.batched[2]) return {};
    return apply({*this, batch.inputs, batch.row.dtype, batch.shape()});
  }
};

constexpr InterpolateOp interpolate_op;

Array interpolated(const Array& x, const Array& xp, const Array& fp, DType dtype) {
  if (!is_complex(dtype)) return apply({interpolate_op, {&x, &xp, &fp}, dtype, x.shape()});
  const DType part = real_dtype_of(dtype);
  return complex(interpolated(x, xp, real(fp), part), interpolated(x, xp, imag(fp), part));
}

// Brings everything into one period, and adds the nearest point of each neighbouring one.
Array periodic(const Array& x, const Array& xp, const Array& fp, double period, DType dtype) {
  const Array phases = astype(xp, float64, false) % period;
  const Array order = argsort(phases);
  const Array around = concat({index(order, {Slice{-1}}), order, index(order, {Slice{0, 1}})});
  const Array turns =
      concat({full({1}, -period, float64), zeros(xp.shape(), float64), full({1}, period, float64)});
  return interpolated(astype(x, float64, false) % period, take(phases, around, 0) + turns,
                      take(fp, around, 0), dtype);
}

}  // namespace

Array interp(const Operand& x, const Array& xp, const Array& fp,
             const InterpolationOptions& options) {
  check_real("interp", x.dtype());
  check_real("interp", xp.dtype());
  if (xp.ndim() != 1 || xp.shape() != fp.shape() || xp.size() == 0) {
    fail<ValueError>("interp: xp and fp must be vectors of one length that are not empty, got ",
                     "shapes ", xp.shape(), " and ", fp.shape());
  }
  DType dtype = floating(promote_types(xp.dtype(), fp.dtype()));
  if (x.is_array()) dtype = promote_types(dtype, x.dtype());
  const Array places = comparable("interp", x, xp.dtype());
  if (options.period) {
    if (*options.period == 0) fail<ValueError>("interp: the period must not be 0");
    return periodic(places, xp, fp, std::abs(*options.period), dtype);
  }
  Array result = interpolated(places, xp, fp, dtype);
  const auto filler = [&](const Array& value) {
    if (value.ndim() != 0) {
      fail<TypeError>("interp: left and right must be single numbers, got shape ", value.shape());
    }
    check_same_kind("interp", value.dtype(), dtype);
    return astype(value, dtype, false);
  };
  if (options.left) result = where(places < index(xp, {0}), filler(*options.left), result);
  if (options.right) result = where(places > index(xp, {-1}), filler(*options.right), result);
  return result;
}

}  // namespace jiffy
