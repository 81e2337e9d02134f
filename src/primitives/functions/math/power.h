// pow.
#pragma once

#include "primitives/functions/math/coefficients.h"
#include "primitives/functions/math/exponential.h"
#include "primitives/functions/math/logarithm.h"
#include "primitives/functions/math/support.h"

namespace jiffy::functions::inline JIFFY_ISA::math {
namespace detail {

/// Whether a non-negative number is an integer. Infinity counts as one.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE Mask<V> is_integer(V magnitude) {
  constexpr T shift = integers_from<T>;
  return (magnitude >= shift) | ((magnitude + shift) - shift == magnitude);
}

/// x^y for a positive, finite `x` that came from a float. It is good to 2^-28, so a result that a
/// float can hold rounds to exactly that.
template <Float V>
JIFFY_INLINE V positive_pow(V x, V y) {
  const LogParts<V> parts = log_parts(x);
  const V s = divide(parts.excess, parts.excess + 2.0);
  const V log2_x = multiply_add(s, polynomial(s * s, PowCoefficients::log2), parts.exponent);
  // Floats overflow and vanish well inside these limits.
  const V log2_result = at_least(at_most(y * log2_x, 200.0), -200.0);
  const Whole<V> exponent(log2_result, 1.0);
  return polynomial(log2_result - exponent.value(), PowCoefficients::exp2) *
         power_of_two<V>(exponent.low_bits());
}

template <Float V>
JIFFY_INLINE V float_pow(V x, V y) {
  const V base = absolute(x);
  const V power = in_double(base, y, [](auto a, auto b) { return positive_pow(a, b); });
  const V count = absolute(y);
  const Mask<V> finite_base = base < infinity<float>;
  const Mask<V> positive_base = base > 0.0F;
  if (in_every_lane((x > 0.0F) & finite_base & (count < infinity<float>))) [[likely]] {
    return power;
  }
  const V limit = where(positive_base ^ (y < 0.0F), infinity<float>, 0.0F);
  const Mask<V> integer = is_integer(count);
  const Mask<V> odd = integer & !is_integer(count * 0.5F);
  const V result =
      or_bits(where(positive_base & finite_base, power, limit), where(odd, sign_bit(x), 0.0F));
  const Mask<V> one = (y == 0.0F) | (x == 1.0F) | ((base == 1.0F) & (count == infinity<float>));
  const Mask<V> undefined = either(is_nan(x), is_nan(y)) | ((x < 0.0F) & finite_base & !integer);
  return where(one, 1.0F, where(undefined, not_a_number<float>, result));
}

/// There is no wider vector type to hold y log x, so this is libm's, lane by lane.
template <Float V>
JIFFY_INLINE V double_pow(V x, V y) {
  return lane_by_lane(x, y, []<class U>(U base, U exponent) {
    // The test spares padding lanes a call.
    return branch(
        exponent == 0, [] { return U(1); }, [&] { return call<Routine::pow>(base, exponent); });
  });
}

}  // namespace detail

template <Float V>
JIFFY_INLINE V pow(V x, V y) {
  if constexpr (Float32<V>) {
    return detail::float_pow(x, y);
  } else {
    return detail::double_pow(x, y);
  }
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math
