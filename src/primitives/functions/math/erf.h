// The error function.
#pragma once

#include "primitives/functions/math/coefficients.h"
#include "primitives/functions/math/exponential.h"
#include "primitives/functions/math/support.h"

namespace jiffy::functions::inline JIFFY_ISA::math {

template <class T>
JIFFY_MATH_INLINE Vector<T> erf(Vector<T> x) {
  using namespace detail;
  constexpr T one_above = by_type<T>(4, 6);
  const Vector<T> a = at_most(xsimd::abs(x), one_above);
  const Vector<T> inner = multiply_add(a, polynomial(a * a, Coefficients<T>::erf_inner), a);
  const Vector<T> outer = T(1) - normal_exp(polynomial(a - T(1), Coefficients<T>::erf_outer));
  return xsimd::copysign(where(a > T(1), outer, inner), x);
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math
