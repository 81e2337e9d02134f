// asin, acos, atan and atan2.
#pragma once

#include <numbers>

#include "primitives/functions/math/coefficients.h"
#include "primitives/functions/math/support.h"

namespace jiffy::functions::inline JIFFY_ISA::math {
namespace detail {

/// count * pi / 4 + angle, for a count from 0 to 4.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V add_eighth_turns(V count, V angle) {
  // The high part ends in zero bits, so its product with a count is exact.
  constexpr T high = by_type<T>(0x1.921fb0p-1F, 0x1.921fb54442d18p-1);
  constexpr T low = by_type<T>(0x1.5110b4p-23F, 0x1.1a62633145c07p-55);
  return multiply_add(count, high, multiply_add(count, low, angle));
}

/// asin(a) for a <= 1/2. Where `steep` marks a larger `a`, acos(a) = 2 asin(sqrt((1 - a) / 2)).
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V asin_or_acos(V a, Mask<V> steep) {
  const V square = where(steep, multiply_add(a, T(-0.5), T(0.5)), a * a);
  const V root = square_root(square);
  const V leading = where(steep, root + root, a);
  return multiply_add(leading * square, polynomial(square, Coefficients<T>::asin), leading);
}

/// count * pi / 4 + remainder.
template <Float V>
struct EighthTurns {
  V count;
  V remainder;
};

/// atan(rise / run), for non-negative arguments. They must not both be zero, nor so large that
/// their sum overflows while they are within a factor of two.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE EighthTurns<V> slope_angle(V rise, V run) {
  // Measuring from the nearest of the two axes and the diagonal leaves a tangent of at most 1/2.
  // Near the diagonal, the subtraction is exact.
  const Mask<V> flat = rise + rise < run;
  const Mask<V> steep = run + run < rise;
  const V numerator = where(flat, rise, where(steep, negate(run), rise - run));
  const V denominator = where(flat, run, where(steep, rise, rise + run));
  return {where(flat, T(0), where(steep, T(2), T(1))),
          odd_polynomial(divide(numerator, denominator), Coefficients<T>::atan)};
}

}  // namespace detail

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V asin(V x) {
  using namespace detail;
  const V magnitude = absolute(x);
  const Mask<V> steep = magnitude > T(0.5);
  const V angle = asin_or_acos(magnitude, steep);
  return copy_sign(where(steep, add_eighth_turns(V(2), negate(angle)), angle), x);
}

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V acos(V x) {
  using namespace detail;
  const V magnitude = absolute(x);
  const Mask<V> steep = magnitude > T(0.5);
  const V angle = xor_bits(asin_or_acos(magnitude, steep), sign_bit(x));
  const V count = where(steep, where(x < T(0), T(4), T(0)), T(2));
  // Clearing the sign keeps a NaN's bits independent of how the compiler arranged the arithmetic.
  return absolute(add_eighth_turns(count, where(steep, angle, negate(angle))));
}

template <Float V>
JIFFY_INLINE V atan(V x) {
  using namespace detail;
  const EighthTurns<V> angle = slope_angle(absolute(x), V(1));
  return copy_sign(add_eighth_turns(angle.count, angle.remainder), x);
}

/// The angle of the point (x, y). As in C, `y` comes first.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V atan2(V y, V x) {
  using namespace detail;
  constexpr T largest = std::numeric_limits<T>::max();
  V rise = absolute(y);
  V run = absolute(x);
  const Mask<V> both_huge = at_most(rise, run) > largest / 8;
  if (in_any_lane(both_huge)) [[unlikely]] {
    // Halving keeps their sum finite, and two infinities lie on the diagonal.
    const Mask<V> equal = rise == run;
    rise = where(both_huge, where(equal, T(1), rise * T(0.5)), rise);
    run = where(both_huge, where(equal, T(1), run * T(0.5)), run);
  }
  // A zero rise lies on the axis whatever the run, even a zero one.
  const EighthTurns<V> angle = slope_angle(rise, where(rise == T(0), T(1), run));
  const V count = where(has_sign_bit(x), T(4) - angle.count, angle.count);
  const V result = add_eighth_turns(count, xor_bits(angle.remainder, sign_bit(x)));
  return where(either(is_nan(x), is_nan(y)), not_a_number<T>, copy_sign(result, y));
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math
