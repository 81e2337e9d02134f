// pow.
#pragma once

#include "primitives/functions/math/coefficients.h"
#include "primitives/functions/math/exponential.h"
#include "primitives/functions/math/logarithm.h"
#include "primitives/functions/math/support.h"

namespace jiffy::functions::inline JIFFY_ISA::math {
namespace detail {

/// Whether a non-negative number is an integer. Infinity counts as one.
template <class T>
JIFFY_MATH_INLINE Mask<T> is_integer(Vector<T> magnitude) {
  constexpr T shift = integers_from<T>;
  return (magnitude >= shift) | ((magnitude + shift) - shift == magnitude);
}

/// x^y for a positive, finite `x` that came from a float. It is good to 2^-28, so a result that a
/// float can hold rounds to exactly that.
JIFFY_MATH_INLINE Vector<double> positive_pow(Vector<double> x, Vector<double> y) {
  const LogParts<double> parts = log_parts(x);
  const Vector<double> s = divide(parts.excess, parts.excess + 2.0);
  const Vector<double> log2_x =
      multiply_add(s, polynomial(s * s, PowCoefficients::log2), parts.exponent);
  // Floats overflow and vanish well inside these limits.
  const Vector<double> log2_result = at_least(at_most(y * log2_x, 200.0), -200.0);
  const Integer<double> exponent(log2_result, 1.0);
  return polynomial(log2_result - exponent.value(), PowCoefficients::exp2) *
         power_of_two<double>(exponent.low_bits());
}

JIFFY_MATH_INLINE Vector<float> float_pow(Vector<float> x, Vector<float> y) {
  const Vector<float> base = xsimd::abs(x);
  const Vector<float> power =
      in_double(base, y, [](Vector<double> a, Vector<double> b) { return positive_pow(a, b); });
  const Vector<float> count = xsimd::abs(y);
  const Mask<float> finite_base = base < infinity<float>;
  const Mask<float> positive_base = base > 0.0F;
  if (xsimd::all((x > 0.0F) & finite_base & (count < infinity<float>))) [[likely]] {
    return power;
  }
  const Vector<float> limit = where(positive_base ^ (y < 0.0F), infinity<float>, 0.0F);
  const Mask<float> integer = is_integer(count);
  const Mask<float> odd = integer & ~is_integer(count * 0.5F);
  const Vector<float> result =
      where(positive_base & finite_base, power, limit) | where(odd, sign_bit(x), 0.0F);
  const Mask<float> one = (y == 0.0F) | (x == 1.0F) | ((base == 1.0F) & (count == infinity<float>));
  const Mask<float> undefined =
      xsimd::isnan(x) | xsimd::isnan(y) | ((x < 0.0F) & finite_base & ~integer);
  return where(one, 1.0F, where(undefined, not_a_number<float>, result));
}

/// There is no wider vector type to hold y log x, so this is libm's, lane by lane.
inline Vector<double> double_pow(Vector<double> x, Vector<double> y) {
  double bases[lanes<double>], exponents[lanes<double>];
  x.store_unaligned(bases);
  y.store_unaligned(exponents);
  for (int64_t i = 0; i < lanes<double>; ++i) {
    // The test spares padding lanes a call.
    bases[i] = exponents[i] == 0 ? 1 : __builtin_pow(bases[i], exponents[i]);
  }
  return Vector<double>::load_unaligned(bases);
}

}  // namespace detail

template <class T>
JIFFY_MATH_INLINE Vector<T> pow(Vector<T> x, Vector<T> y) {
  if constexpr (sizeof(T) == 4) {
    return detail::float_pow(x, y);
  } else {
    return detail::double_pow(x, y);
  }
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math
