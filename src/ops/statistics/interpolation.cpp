// Piecewise linear interpolation.
#include <cmath>

#include "core/element_types.h"
#include "core/promotion.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/join.h"
#include "jiffy/sorting.h"
#include "jiffy/statistics.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/ordering/ordering.h"
#include "primitives/statistics.h"

namespace jiffy {
namespace {

Array interpolated(const Array& x, const Array& xp, const Array& fp, DType dtype) {
  if (!is_complex(dtype)) return primitives::interp_p.bind({&x, &xp, &fp}, dtype, x.shape());
  const DType part = real_dtype_of(dtype);
  return complex(interpolated(x, xp, real(fp), part), interpolated(x, xp, imag(fp), part));
}

// Brings everything into one period, and adds the nearest point of each neighbouring one.
Array periodic(const Array& x, const Array& xp, const Array& fp, double period, DType dtype) {
  const Array phases = astype(xp, float64, false) % period;
  const Array order = argsort(phases);
  const Array around = concat({index(order, {Slice{-1}}), order, index(order, {Slice{0, 1}})});
  const Device device = device_of(xp);
  const Array turns =
      concat({full({1}, -period, float64, device), zeros(xp.shape(), float64, device),
              full({1}, period, float64, device)});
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
