// Elementwise composites that jump: at 0, and at every whole number.
#include <cmath>

#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "ops/arranging/axes_and_operands.h"

namespace jiffy {

Array heaviside(const Operand& x, const Operand& at_zero) {
  const DType dtype = floating(result_type(x, at_zero));
  check_real("heaviside", dtype);
  if (Shape shape = x.shape(); !broadcast_with(shape, at_zero.shape())) {
    fail<ValueError>("heaviside: cannot broadcast shapes ", x.shape(), " and ", at_zero.shape());
  }
  const Array at = x.is_array() ? x.array() : array(x.scalar(), float64);
  const Array step = where(isnan(at), NAN, astype(at > 0, dtype));
  return where(at == 0, arranging::array_of("heaviside", at_zero, dtype), step);
}

std::pair<Array, Array> modf(const Array& x) {
  check_real("modf", x.dtype());
  const Array value = astype(x, floating(x.dtype()), false);
  // A product keeps the sign of a zero, and unlike `abs` has a slope there.
  const Array direction = copysign(1, value);
  const Array size = where(isinf(value), 0, value) * direction;
  return {(size - trunc(size)) * direction, trunc(value)};
}

}  // namespace jiffy
