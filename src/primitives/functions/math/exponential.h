// exp, and the functions that are built on it: exp2, expm1, sigmoid, sinh, cosh and tanh.
#pragma once

#include <numbers>

#include "primitives/functions/math/coefficients.h"
#include "primitives/functions/math/support.h"

namespace jiffy::functions::inline JIFFY_ISA::math {
namespace detail {

/// log(2) in two parts. The high one is short enough for its product with an exponent to be exact.
template <class T>
inline constexpr T ln2_high = by_type<T>(0x1.62e4p-1F, 0x1.62e42fefa4p-1);
template <class T>
inline constexpr T ln2_low = by_type<T>(0x1.7f7d1cp-20F, -0x1.8432a1b0e2634p-43);

/// Up to this magnitude of `x`, exp(x) and half of it are normal numbers.
template <class T>
inline constexpr T exp_normal_limit = by_type<T>(86, 707);

/// The exponent of the power of two nearest exp(x).
template <class T>
JIFFY_MATH_INLINE Integer<T> exp_exponent(Vector<T> x) {
  return Integer<T>(x, std::numbers::log2e_v<T>);
}

/// exp(x) / 2^exponent - 1.
template <class T>
JIFFY_MATH_INLINE Vector<T> exp_excess(Vector<T> x, Vector<T> exponent) {
  const Vector<T> r = multiply_add(exponent, -ln2_low<T>, multiply_add(exponent, -ln2_high<T>, x));
  return multiply_add(r * r, polynomial(r, Coefficients<T>::exp), r);
}

/// 2^(exponent + offset), which must be a normal number. Only the exponent's low bits count.
template <class T>
JIFFY_MATH_INLINE Vector<T> power_of_two(Bits<T> exponent, int offset = 0) {
  const auto bias = static_cast<Word<T>>(int64_t{exponent_bias<T>} + offset);
  return from_bits<T>((exponent + bias) << fraction_bits<T>);
}

/// x * 2^(exponent + offset). The power may be out of range while the result is not, so it is
/// applied in two steps.
template <class T>
JIFFY_MATH_INLINE Vector<T> times_power_of_two(Vector<T> x, Integer<T> exponent, int offset = 0) {
  const Bits<T> half = Integer<T>(exponent.value(), T(0.5)).low_bits();
  return x * power_of_two<T>(half) * power_of_two<T>(exponent.low_bits() - half, offset);
}

/// exp(x) * 2^offset, for |x| <= exp_normal_limit and an offset of 0 or -1.
template <class T>
JIFFY_MATH_INLINE Vector<T> normal_exp(Vector<T> x, int offset = 0) {
  const Integer<T> exponent = exp_exponent(x);
  return (exp_excess(x, exponent.value()) + T(1)) * power_of_two<T>(exponent.low_bits(), offset);
}

/// exp(x) - 1, for |x| <= exp_normal_limit. It may lose the sign of -0.
template <class T>
JIFFY_MATH_INLINE Vector<T> normal_expm1(Vector<T> x) {
  const Integer<T> exponent = exp_exponent(x);
  const Vector<T> scale = power_of_two<T>(exponent.low_bits());
  return multiply_add(exp_excess(x, exponent.value()), scale, scale - T(1));
}

/// exp(x) * 2^offset, for any `x`. Scaling by a power of two is exact, so this has the bits of
/// `normal_exp` wherever that applies.
template <class T>
JIFFY_MATH_INLINE Vector<T> general_exp(Vector<T> x, int offset = 0) {
  constexpr T zero_below = by_type<T>(-104, -746);
  constexpr T infinite_above = by_type<T>(90, 711);
  // Masked logits are common, and a product that underflows is slow on many processors, so lanes
  // that will be zero compute exp(0) instead.
  const Mask<T> vanishes = x < zero_below;
  const Vector<T> bounded = where(vanishes, T(0), at_most(x, infinite_above));
  const Integer<T> exponent = exp_exponent(bounded);
  const Vector<T> result =
      times_power_of_two(exp_excess(bounded, exponent.value()) + T(1), exponent, offset);
  // Clearing the sign keeps a NaN's bits independent of how the compiler arranged the arithmetic.
  return where(vanishes, T(0), xsimd::abs(result));
}

/// exp(x) * 2^offset, for an offset of 0 or -1.
template <class T>
JIFFY_MATH_INLINE Vector<T> scaled_exp(Vector<T> x, int offset) {
  if (xsimd::all(xsimd::abs(x) <= exp_normal_limit<T>)) [[likely]] {
    return normal_exp(x, offset);
  }
  return general_exp(x, offset);
}

}  // namespace detail

template <class T>
JIFFY_MATH_INLINE Vector<T> exp(Vector<T> x) {
  return detail::scaled_exp(x, 0);
}

/// Exact at whole numbers.
template <class T>
JIFFY_MATH_INLINE Vector<T> exp2(Vector<T> x) {
  using namespace detail;
  constexpr T limit = by_type<T>(160, 1090);  // Results are 0 or infinite well inside it.
  const Vector<T> bounded = at_least(at_most(x, limit), -limit);
  const Integer<T> exponent(bounded, T(1));
  const Vector<T> rest = (bounded - exponent.value()) * std::numbers::ln2_v<T>;
  return xsimd::abs(times_power_of_two(exp_excess(rest, Vector<T>(0)) + T(1), exponent));
}

template <class T>
JIFFY_MATH_INLINE Vector<T> expm1(Vector<T> x) {
  using namespace detail;
  constexpr T minus_one_below = by_type<T>(-20, -40);
  Vector<T> result = normal_expm1(at_least(x, minus_one_below));
  const Mask<T> large = x > exp_normal_limit<T>;
  if (xsimd::any(large)) [[unlikely]] {
    result = where(large, general_exp(x), result);
  }
  return xsimd::copysign(result, x);
}

/// 1 / (1 + exp(-x)).
template <class T>
JIFFY_MATH_INLINE Vector<T> sigmoid(Vector<T> x) {
  using namespace detail;
  // exp(-|x|) cannot overflow, so the results for very negative x fade through the subnormals.
  const Vector<T> decay = math::exp(x | Vector<T>(T(-0.0)));
  return divide(where(x < T(0), decay, T(1)), decay + T(1));
}

template <class T>
JIFFY_MATH_INLINE Vector<T> sinh(Vector<T> x) {
  using namespace detail;
  const Vector<T> magnitude = xsimd::abs(x);
  // With g = exp(x) - 1, exp(x) - exp(-x) is g + g / (g + 1), in which nothing cancels.
  const Vector<T> growth = normal_expm1(magnitude);
  Vector<T> result = (growth + divide(growth, growth + T(1))) * T(0.5);
  const Mask<T> large = magnitude > exp_normal_limit<T>;
  if (xsimd::any(large)) [[unlikely]] {
    result = where(large, general_exp(magnitude, -1), result);
  }
  return xsimd::copysign(result, x);
}

template <class T>
JIFFY_MATH_INLINE Vector<T> cosh(Vector<T> x) {
  using namespace detail;
  const Vector<T> half_exp = scaled_exp(xsimd::abs(x), -1);
  // Rounding could otherwise give a result just below 1.
  return at_least(half_exp + divide(Vector<T>(0.25), half_exp), T(1));
}

template <class T>
JIFFY_MATH_INLINE Vector<T> tanh(Vector<T> x) {
  using namespace detail;
  constexpr T one_above = by_type<T>(10, 20);
  const Vector<T> magnitude = at_most(xsimd::abs(x), one_above);
  const Vector<T> growth = normal_expm1(magnitude + magnitude);
  return xsimd::copysign(divide(growth, growth + T(2)), x);
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math
