// sin, cos and tan.
#pragma once

#include <numbers>

#include "primitives/functions/math/coefficients.h"
#include "primitives/functions/math/support.h"

namespace jiffy::functions::inline JIFFY_ISA::math {
namespace detail {

/// Larger angles go to libm. Beyond this, the pieces of pi / 2 in `subtract_quarter_turns` would
/// leave too few correct bits in the smallest remainders.
template <class T>
inline constexpr T largest_vector_angle = by_type<T>(0x1p17F, 0x1p20);

/// angle - count * pi / 2, with a small relative error however much cancels.
JIFFY_MATH_INLINE Vector<double> subtract_quarter_turns(Vector<double> angle,
                                                        Vector<double> count) {
  // All pieces but the last have at most 33 bits, so their products with a count are exact. The
  // first two end above 2^-53, so subtracting them is exact too.
  angle = multiply_add(count, -0x1.921fb54p+0, angle);
  angle = multiply_add(count, -0x1.10b46p-30, angle);
  angle = multiply_add(count, -0x1.1a626331p-54, angle);
  return multiply_add(count, -0x1.1701b839a252p-88, angle);
}

JIFFY_MATH_INLINE Vector<float> subtract_quarter_turns(Vector<float> angle, Vector<float> count) {
  if constexpr (has_fused_multiply_add) {
    angle = multiply_add(count, -0x1.921fb6p+0F, angle);
    angle = multiply_add(count, 0x1.777a5cp-25F, angle);
    return multiply_add(count, 0x1.ee59dap-50F, angle);
  } else {
    return in_double(angle, count, [](Vector<double> wide_angle, Vector<double> wide_count) {
      return (wide_angle - wide_count * 0x1.921fb544p+0) - wide_count * 0x1.0b4611a626331p-34;
    });
  }
}

/// angle = quarter_turns * pi / 2 + remainder, with the remainder within about pi / 4 of zero.
template <class T>
struct ReducedAngle {
  Bits<T> quarter_turns;
  Vector<T> remainder;
};

template <class T>
JIFFY_MATH_INLINE ReducedAngle<T> reduce_angle(Vector<T> angle) {
  const Integer<T> count(angle, 2 * std::numbers::inv_pi_v<T>);
  return {count.low_bits(), subtract_quarter_turns(angle, count.value())};
}

/// Bit `position` of each integer, as the sign of a zero.
template <class T>
JIFFY_MATH_INLINE Vector<T> bit_as_sign(Bits<T> bits, int position) {
  return sign_bit(from_bits<T>(bits << (sign_position<T> - position)));
}

/// sin(quarter_turns * pi / 2 + remainder). One polynomial over a half turn would be cheaper, but
/// would not give exactly 1 at the peaks, and could exceed it.
template <class T>
JIFFY_MATH_INLINE Vector<T> reduced_sin(Bits<T> quarter_turns, Vector<T> remainder) {
  const Vector<T> square = remainder * remainder;
  const Vector<T> sine = odd_polynomial(remainder, Coefficients<T>::sin);
  const Vector<T> cosine = multiply_add(square, polynomial(square, Coefficients<T>::cos), T(1));
  const Mask<T> odd = has_sign_bit(bit_as_sign<T>(quarter_turns, 0));
  return where(odd, cosine, sine) ^ bit_as_sign<T>(quarter_turns, 1);
}

/// Hands the lanes whose angle is huge, infinite or NaN to libm.
template <class T, class Function>
JIFFY_MATH_INLINE Vector<T> patch_huge_angles(Vector<T> result, Vector<T> x, Function function) {
  const Mask<T> ordinary = xsimd::abs(x) <= largest_vector_angle<T>;
  if (xsimd::all(ordinary)) [[likely]] {
    return result;
  }
  return patch_lanes(result, ~ordinary, x, function);
}

}  // namespace detail

template <class T>
JIFFY_MATH_INLINE Vector<T> sin(Vector<T> x) {
  using namespace detail;
  const ReducedAngle<T> angle = reduce_angle(xsimd::abs(x));
  const Vector<T> result = reduced_sin(angle.quarter_turns, angle.remainder) ^ sign_bit(x);
  return patch_huge_angles(result, x, [](double huge) { return __builtin_sin(huge); });
}

template <class T>
JIFFY_MATH_INLINE Vector<T> cos(Vector<T> x) {
  using namespace detail;
  const ReducedAngle<T> angle = reduce_angle(xsimd::abs(x));
  const Vector<T> result = reduced_sin(angle.quarter_turns + Word<T>{1}, angle.remainder);
  return patch_huge_angles(result, x, [](double huge) { return __builtin_cos(huge); });
}

template <class T>
JIFFY_MATH_INLINE Vector<T> tan(Vector<T> x) {
  using namespace detail;
  const ReducedAngle<T> angle = reduce_angle(xsimd::abs(x));
  const Vector<T> tangent = odd_polynomial(angle.remainder, Coefficients<T>::tan);
  const Mask<T> odd = has_sign_bit(bit_as_sign<T>(angle.quarter_turns, 0));
  const Vector<T> result = where(odd, divide(Vector<T>(-1), tangent), tangent) ^ sign_bit(x);
  return patch_huge_angles(result, x, [](double huge) { return __builtin_tan(huge); });
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math
