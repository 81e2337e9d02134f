// asin, acos, atan and atan2.
#pragma once

#include <numbers>

#include "primitives/functions/math/coefficients.h"
#include "primitives/functions/math/support.h"

namespace jiffy::functions::inline JIFFY_ISA::math {
namespace detail {

/// count * pi / 4 + angle, for a count from 0 to 4.
template <class T>
JIFFY_MATH_INLINE Vector<T> add_eighth_turns(Vector<T> count, Vector<T> angle) {
  // The high part ends in zero bits, so its product with a count is exact.
  constexpr T high = by_type<T>(0x1.921fb0p-1F, 0x1.921fb54442d18p-1);
  constexpr T low = by_type<T>(0x1.5110b4p-23F, 0x1.1a62633145c07p-55);
  return multiply_add(count, high, multiply_add(count, low, angle));
}

/// asin(a) for a <= 1/2. Where `steep` marks a larger `a`, acos(a) = 2 asin(sqrt((1 - a) / 2)).
template <class T>
JIFFY_MATH_INLINE Vector<T> asin_or_acos(Vector<T> a, Mask<T> steep) {
  const Vector<T> square = where(steep, multiply_add(a, T(-0.5), T(0.5)), a * a);
  const Vector<T> root = square_root(square);
  const Vector<T> leading = where(steep, root + root, a);
  return multiply_add(leading * square, polynomial(square, Coefficients<T>::asin), leading);
}

/// count * pi / 4 + remainder.
template <class T>
struct EighthTurns {
  Vector<T> count;
  Vector<T> remainder;
};

/// atan(rise / run), for non-negative arguments. They must not both be zero, nor so large that
/// their sum overflows while they are within a factor of two.
template <class T>
JIFFY_MATH_INLINE EighthTurns<T> slope_angle(Vector<T> rise, Vector<T> run) {
  // Measuring from the nearest of the two axes and the diagonal leaves a tangent of at most 1/2.
  // Near the diagonal, the subtraction is exact.
  const Mask<T> flat = rise + rise < run;
  const Mask<T> steep = run + run < rise;
  const Vector<T> numerator = where(flat, rise, where(steep, -run, rise - run));
  const Vector<T> denominator = where(flat, run, where(steep, rise, rise + run));
  return {where(flat, T(0), where(steep, T(2), T(1))),
          odd_polynomial(divide(numerator, denominator), Coefficients<T>::atan)};
}

}  // namespace detail

template <class T>
JIFFY_MATH_INLINE Vector<T> asin(Vector<T> x) {
  using namespace detail;
  const Vector<T> magnitude = xsimd::abs(x);
  const Mask<T> steep = magnitude > T(0.5);
  const Vector<T> angle = asin_or_acos(magnitude, steep);
  return xsimd::copysign(where(steep, add_eighth_turns(Vector<T>(2), -angle), angle), x);
}

template <class T>
JIFFY_MATH_INLINE Vector<T> acos(Vector<T> x) {
  using namespace detail;
  const Vector<T> magnitude = xsimd::abs(x);
  const Mask<T> steep = magnitude > T(0.5);
  const Vector<T> angle = asin_or_acos(magnitude, steep) ^ sign_bit(x);
  const Vector<T> count = where(steep, where(x < T(0), T(4), T(0)), T(2));
  // Clearing the sign keeps a NaN's bits independent of how the compiler arranged the arithmetic.
  return xsimd::abs(add_eighth_turns(count, where(steep, angle, -angle)));
}

template <class T>
JIFFY_MATH_INLINE Vector<T> atan(Vector<T> x) {
  using namespace detail;
  const EighthTurns<T> angle = slope_angle(xsimd::abs(x), Vector<T>(1));
  return xsimd::copysign(add_eighth_turns(angle.count, angle.remainder), x);
}

/// The angle of the point (x, y). As in C, `y` comes first.
template <class T>
JIFFY_MATH_INLINE Vector<T> atan2(Vector<T> y, Vector<T> x) {
  using namespace detail;
  constexpr T largest = std::numeric_limits<T>::max();
  Vector<T> rise = xsimd::abs(y);
  Vector<T> run = xsimd::abs(x);
  const Mask<T> both_huge = xsimd::min(rise, run) > largest / 8;
  if (xsimd::any(both_huge)) [[unlikely]] {
    // Halving keeps their sum finite, and two infinities lie on the diagonal.
    const Mask<T> equal = rise == run;
    rise = where(both_huge, where(equal, T(1), rise * T(0.5)), rise);
    run = where(both_huge, where(equal, T(1), run * T(0.5)), run);
  }
  // A zero rise lies on the axis whatever the run, even a zero one.
  const EighthTurns<T> angle = slope_angle(rise, where(rise == T(0), T(1), run));
  const Vector<T> count = where(has_sign_bit(x), T(4) - angle.count, angle.count);
  const Vector<T> result = add_eighth_turns(count, angle.remainder ^ sign_bit(x));
  return where(xsimd::isnan(x) | xsimd::isnan(y), not_a_number<T>, xsimd::copysign(result, y));
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math
