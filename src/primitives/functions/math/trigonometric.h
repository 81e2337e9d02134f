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
template <Float V>
JIFFY_INLINE V subtract_quarter_turns(V angle, V count) {
  if constexpr (Float32<V>) {
    if (fuses_multiply_add<V>()) {
      angle = multiply_add(count, -0x1.921fb6p+0F, angle);
      angle = multiply_add(count, 0x1.777a5cp-25F, angle);
      return multiply_add(count, 0x1.ee59dap-50F, angle);
    }
    return in_double(angle, count, [](auto wide_angle, auto wide_count) {
      return (wide_angle - wide_count * 0x1.921fb544p+0) - wide_count * 0x1.0b4611a626331p-34;
    });
  } else {
    // All pieces but the last have at most 33 bits, so their products with a count are exact. The
    // first two end above 2^-53, so subtracting them is exact too.
    angle = multiply_add(count, -0x1.921fb54p+0, angle);
    angle = multiply_add(count, -0x1.10b46p-30, angle);
    angle = multiply_add(count, -0x1.1a626331p-54, angle);
    return multiply_add(count, -0x1.1701b839a252p-88, angle);
  }
}

/// angle = quarter_turns * pi / 2 + remainder, with the remainder within about pi / 4 of zero.
template <Float V>
struct ReducedAngle {
  Bits<V> quarter_turns;
  V remainder;
};

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE ReducedAngle<V> reduce_angle(V angle) {
  const Whole<V> count(angle, 2 * std::numbers::inv_pi_v<T>);
  return {count.low_bits(), subtract_quarter_turns(angle, count.value())};
}

/// Bit `position` of each integer, as the sign of a zero.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V bit_as_sign(Bits<V> bits, int position) {
  return sign_bit(reinterpret<T>(bits << (sign_position<T> - position)));
}

/// sin(quarter_turns * pi / 2 + remainder). One polynomial over a half turn would be cheaper, but
/// would not give exactly 1 at the peaks, and could exceed it.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V reduced_sin(Bits<V> quarter_turns, V remainder) {
  const V square = remainder * remainder;
  const V sine = odd_polynomial(remainder, Coefficients<T>::sin);
  const V cosine = multiply_add(square, polynomial(square, Coefficients<T>::cos), T(1));
  const Mask<V> odd = has_sign_bit(bit_as_sign<V>(quarter_turns, 0));
  return xor_bits(where(odd, cosine, sine), bit_as_sign<V>(quarter_turns, 1));
}

/// Hands the lanes whose angle is huge, infinite or NaN to libm.
template <Routine routine, Float V, class T = ElementOf<V>>
JIFFY_INLINE V patch_huge_angles(V result, V x) {
  return patch_lanes(result, absolute(x) <= largest_vector_angle<T>, x,
                     [](auto huge) { return cast<T>(call<routine>(cast<double>(huge))); });
}

}  // namespace detail

template <Float V>
JIFFY_INLINE V sin(V x) {
  using namespace detail;
  const ReducedAngle<V> angle = reduce_angle(absolute(x));
  const V result = xor_bits(reduced_sin(angle.quarter_turns, angle.remainder), sign_bit(x));
  return patch_huge_angles<Routine::sin>(result, x);
}

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V cos(V x) {
  using namespace detail;
  const ReducedAngle<V> angle = reduce_angle(absolute(x));
  const V result = reduced_sin(angle.quarter_turns + Word<T>{1}, angle.remainder);
  return patch_huge_angles<Routine::cos>(result, x);
}

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V tan(V x) {
  using namespace detail;
  const ReducedAngle<V> angle = reduce_angle(absolute(x));
  const V tangent = odd_polynomial(angle.remainder, Coefficients<T>::tan);
  const Mask<V> odd = has_sign_bit(bit_as_sign<V>(angle.quarter_turns, 0));
  const V result = xor_bits(where(odd, divide(V(-1), tangent), tangent), sign_bit(x));
  return patch_huge_angles<Routine::tan>(result, x);
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math
