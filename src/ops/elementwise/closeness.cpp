// Comparing with a tolerance, and replacing what is not finite.
#include <cmath>
#include <limits>

#include "core/element_types.h"
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "ops/arranging/axes_and_operands.h"

namespace jiffy {
namespace {

double largest_finite(DType dtype) {
  if (dtype == float16) return Float16{0x7bff}.widen();
  if (dtype == bfloat16) return BFloat16{0x7f7f}.widen();
  return dtype == float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

}  // namespace

Array isclose(const Operand& x, const Operand& y, const Operand& rtol, const Operand& atol,
              bool equal_nan) {
  // Half precision would round the tolerance away, and float32 does not hold the integers.
  const auto has_floats = [](const Operand& z) { return z.is_array() && is_inexact(z.dtype()); };
  const DType common = floating(result_type(x, y));
  const DType dtype =
      has_floats(x) || has_floats(y) ? computed_as(common) : promote_types(common, float64);
  const Array a = arranging::array_of("isclose", x, dtype);
  const Array b = arranging::array_of("isclose", y, dtype);
  const Array close = ((abs(a - b) <= abs(b) * rtol + atol) & isfinite(b)) | (a == b);
  return equal_nan ? close | (isnan(a) & isnan(b)) : close;
}

Array nan_to_num(const Array& x, const Operand& nan, const std::optional<Operand>& posinf,
                 const std::optional<Operand>& neginf) {
  if (!is_inexact(x.dtype())) return copy(x);
  if (is_complex(x.dtype())) {
    return complex(nan_to_num(real(x), nan, posinf, neginf),
                   nan_to_num(imag(x), nan, posinf, neginf));
  }
  const double limit = largest_finite(x.dtype());
  const Array bounded = where(x == INFINITY, posinf.value_or(limit),
                              where(x == -INFINITY, neginf.value_or(-limit), x));
  return astype(where(isnan(x), nan, bounded), x.dtype(), false);
}

}  // namespace jiffy
