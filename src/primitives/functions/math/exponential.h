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
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE Whole<V> exp_exponent(V x) {
  return Whole<V>(x, std::numbers::log2e_v<T>);
}

/// exp(x) / 2^exponent - 1.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V exp_excess(V x, V exponent) {
  const V r = multiply_add(exponent, -ln2_low<T>, multiply_add(exponent, -ln2_high<T>, x));
  return multiply_add(r * r, polynomial(r, Coefficients<T>::exp), r);
}

/// 2^(exponent + offset), which must be a normal number. Only the exponent's low bits count.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V power_of_two(Bits<V> exponent, int offset = 0) {
  const auto bias = static_cast<Word<T>>(int64_t{exponent_bias<T>} + offset);
  return reinterpret<T>((exponent + bias) << fraction_bits<T>);
}

/// x * 2^(exponent + offset). The power may be out of range while the result is not, so it is
/// applied in two steps.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V times_power_of_two(V x, Whole<V> exponent, int offset = 0) {
  const Bits<V> half = Whole<V>(exponent.value(), T(0.5)).low_bits();
  return x * power_of_two<V>(half) * power_of_two<V>(exponent.low_bits() - half, offset);
}

/// exp(x) * 2^offset, for |x| <= exp_normal_limit and an offset of 0 or -1.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V normal_exp(V x, int offset = 0) {
  const Whole<V> exponent = exp_exponent(x);
  return (exp_excess(x, exponent.value()) + T(1)) * power_of_two<V>(exponent.low_bits(), offset);
}

/// exp(x) - 1, for |x| <= exp_normal_limit. It may lose the sign of -0.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V normal_expm1(V x) {
  const Whole<V> exponent = exp_exponent(x);
  const V scale = power_of_two<V>(exponent.low_bits());
  return multiply_add(exp_excess(x, exponent.value()), scale, scale - T(1));
}

/// exp(x) * 2^offset, for any `x`. Scaling by a power of two is exact, so this has the bits of
/// `normal_exp` wherever that applies.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V general_exp(V x, int offset = 0) {
  constexpr T zero_below = by_type<T>(-104, -746);
  constexpr T infinite_above = by_type<T>(90, 711);
  // Masked logits are common, and a product that underflows is slow on many processors, so lanes
  // that will be zero compute exp(0) instead.
  const Mask<V> vanishes = x < zero_below;
  const V bounded = where(vanishes, T(0), at_most(x, infinite_above));
  const Whole<V> exponent = exp_exponent(bounded);
  const V result =
      times_power_of_two(exp_excess(bounded, exponent.value()) + T(1), exponent, offset);
  // Clearing the sign keeps a NaN's bits independent of how the compiler arranged the arithmetic.
  return where(vanishes, T(0), absolute(result));
}

/// exp(x) * 2^offset, for an offset of 0 or -1.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V scaled_exp(V x, int offset) {
  if (in_every_lane(absolute(x) <= exp_normal_limit<T>)) [[likely]] {
    return normal_exp(x, offset);
  }
  return general_exp(x, offset);
}

}  // namespace detail

template <Float V>
JIFFY_INLINE V exp(V x) {
  return detail::scaled_exp(x, 0);
}

/// Exact at whole numbers.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V exp2(V x) {
  using namespace detail;
  constexpr T limit = by_type<T>(160, 1090);  // Results are 0 or infinite well inside it.
  const V bounded = at_least(at_most(x, limit), -limit);
  const Whole<V> exponent(bounded, T(1));
  const V rest = (bounded - exponent.value()) * std::numbers::ln2_v<T>;
  return absolute(times_power_of_two(exp_excess(rest, V(0)) + T(1), exponent));
}

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V expm1(V x) {
  using namespace detail;
  constexpr T minus_one_below = by_type<T>(-20, -40);
  V result = normal_expm1(at_least(x, minus_one_below));
  const Mask<V> large = x > exp_normal_limit<T>;
  if (in_any_lane(large)) [[unlikely]] {
    result = where(large, general_exp(x), result);
  }
  return copy_sign(result, x);
}

/// 1 / (1 + exp(-x)).
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V sigmoid(V x) {
  using namespace detail;
  // exp(-|x|) cannot overflow, so the results for very negative x fade through the subnormals.
  const V decay = math::exp(or_bits(x, T(-0.0)));
  return divide(where(x < T(0), decay, T(1)), decay + T(1));
}

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V sinh(V x) {
  using namespace detail;
  const V magnitude = absolute(x);
  // With g = exp(x) - 1, exp(x) - exp(-x) is g + g / (g + 1), in which nothing cancels.
  const V growth = normal_expm1(magnitude);
  V result = (growth + divide(growth, growth + T(1))) * T(0.5);
  const Mask<V> large = magnitude > exp_normal_limit<T>;
  if (in_any_lane(large)) [[unlikely]] {
    result = where(large, general_exp(magnitude, -1), result);
  }
  return copy_sign(result, x);
}

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V cosh(V x) {
  using namespace detail;
  const V half_exp = scaled_exp(absolute(x), -1);
  // Rounding could otherwise give a result just below 1.
  return at_least(half_exp + divide(V(0.25), half_exp), T(1));
}

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V tanh(V x) {
  using namespace detail;
  constexpr T one_above = by_type<T>(10, 20);
  const V magnitude = at_most(absolute(x), one_above);
  const V growth = normal_expm1(magnitude + magnitude);
  return copy_sign(divide(growth, growth + T(2)), x);
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math
