// The error function.
#pragma once

#include "primitives/functions/math/coefficients.h"
#include "primitives/functions/math/exponential.h"
#include "primitives/functions/math/support.h"

namespace jiffy::functions::inline JIFFY_ISA::math {

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V erf(V x) {
  using namespace detail;
  constexpr T one_above = by_type<T>(4, 6);
  const V a = at_most(absolute(x), one_above);
  const V inner = multiply_add(a, polynomial(a * a, Coefficients<T>::erf_inner), a);
  const V outer = T(1) - normal_exp(polynomial(a - T(1), Coefficients<T>::erf_outer));
  return copy_sign(where(a > T(1), outer, inner), x);
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math
