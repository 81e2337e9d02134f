// log, log2, log10, log1p and logaddexp.
#pragma once

#include <numbers>

#include "primitives/functions/math/coefficients.h"
#include "primitives/functions/math/exponential.h"
#include "primitives/functions/math/support.h"

namespace jiffy::functions::inline JIFFY_ISA::math {
namespace detail {

/// x = 2^exponent * (1 + excess), with 1 + excess between sqrt(1/2) and sqrt(2).
template <Float V>
struct LogParts {
  V exponent;
  V excess;
};

/// Splits a positive normal number. Anything else gives finite nonsense.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE LogParts<V> log_parts(V x) {
  constexpr auto one = __builtin_bit_cast(Word<T>, T(1));
  constexpr auto root_half = __builtin_bit_cast(Word<T>, std::numbers::sqrt2_v<T> / 2);
  constexpr Word<T> fraction_mask = static_cast<Word<T>>(integers_from<T>) - 1;
  // The addition carries into the exponent exactly when the significand is sqrt(2) or more.
  const Bits<V> bits = reinterpret<Word<V>>(x) + (one - root_half);
  // Placed in the fraction of a large number, the exponent field needs no integer conversion.
  const V field = or_bits(reinterpret<T>(bits >> fraction_bits<T>), integers_from<T>);
  return {field - (integers_from<T> + exponent_bias<T>),
          reinterpret<T>((bits & fraction_mask) + root_half) - T(1)};
}

/// log(1 + f) - f + addend, for the `excess` of a `LogParts`.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V add_log_curvature(V f, V addend) {
  if constexpr (Float32<V>) {
    return multiply_add(f * f, polynomial(f, Coefficients<T>::log), addend);
  } else {
    // A polynomial in f would need three times the terms. Writing the leading 2 s as f - s f
    // leaves the division's rounding error in a small term only.
    const V s = divide(f, f + T(2));
    const V square = s * s;
    const V factor = multiply_add(square, polynomial(square, Coefficients<T>::log), negate(f));
    return multiply_add(s, factor, addend);
  }
}

/// log(1 + f), for the `excess` of a `LogParts`.
template <Float V>
JIFFY_INLINE V log_near_one(V f) {
  return add_log_curvature(f, f);
}

/// The logarithm of an `x` that is zero, negative, infinite or NaN.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V special_log(V x) {
  return where(x == T(0), -infinity<T>, where(x > T(0), infinity<T>, not_a_number<T>));
}

/// Computes a logarithm in any base, as `combine(exponent, log(1 + excess))`.
template <Float V, class Combine, class T = ElementOf<V>>
JIFFY_INLINE V logarithm(V x, Combine combine) {
  const Mask<V> finite = x < infinity<T>;
  if (in_every_lane(finite & (x >= smallest_normal<T>))) [[likely]] {
    const LogParts<V> parts = log_parts(x);
    return combine(parts.exponent, log_near_one(parts.excess));
  }
  const Mask<V> tiny = x < smallest_normal<T>;
  const LogParts<V> parts = log_parts(where(tiny, x * integers_from<T>, x));
  const V exponent = parts.exponent - where(tiny, T(fraction_bits<T>), T(0));
  return where((x > T(0)) & finite, combine(exponent, log_near_one(parts.excess)), special_log(x));
}

}  // namespace detail

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V log(V x) {
  return detail::logarithm(
      x, [](V exponent, V rest) { return multiply_add(exponent, std::numbers::ln2_v<T>, rest); });
}

/// Exact at powers of two.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V log2(V x) {
  return detail::logarithm(
      x, [](V exponent, V rest) { return multiply_add(rest, std::numbers::log2e_v<T>, exponent); });
}

/// Exact at powers of ten.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V log10(V x) {
  using namespace detail;
  return logarithm(x, [](V exponent, V rest) {
    // log10(2), with a high part whose product with any exponent is exact.
    constexpr T high = by_type<T>(0x1.344p-2F, 0x1.34413509f8p-2);
    constexpr T low = by_type<T>(0x1.3509f8p-18F, -0x1.80433b83b532ap-44);
    return multiply_add(exponent, high,
                        multiply_add(rest, std::numbers::log10e_v<T>, exponent * low));
  });
}

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V log1p(V x) {
  using namespace detail;
  const V sum = x + T(1);
  const LogParts<V> parts = log_parts(sum);
  // log(sum + lost) = log(sum) + lost / sum, where `lost` is what rounding took from the sum.
  const V rest = log_near_one(parts.excess) + divide(x - (sum - T(1)), sum);
  const V result = copy_sign(multiply_add(parts.exponent, std::numbers::ln2_v<T>, rest), x);
  const Mask<V> ordinary = (sum > T(0)) & (sum < infinity<T>);
  if (in_every_lane(ordinary)) [[likely]] {
    return result;
  }
  return where(ordinary, result, special_log(sum));
}

/// log(exp(x) + exp(y)).
///
/// The result is the larger argument plus a term between 0 and log(2), and the two cancel when
/// exp(x) + exp(y) is near 1. There the error is a few double ULP of the larger argument rather
/// than of the result, as in NumPy. Floats are computed in double, so they keep the 4 ULP bound
/// until the result is below 2^-27 of that argument.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V logaddexp(V x, V y) {
  using namespace detail;
  if constexpr (Float32<V>) {
    return in_double(x, y, [](auto a, auto b) { return math::logaddexp(a, b); });
  } else {
    const Mask<V> x_is_larger = x > y;
    const V larger = where(x_is_larger, x, y);
    const V smaller = where(x_is_larger, y, x);
    // exp magnifies the rounding error of the difference, so Knuth's two-sum recovers it.
    const V difference = smaller - larger;
    const V from_smaller = difference + larger;
    const V lost = (smaller - from_smaller) + ((from_smaller - difference) - larger);
    const V rough = math::exp(difference);
    // `lost` is NaN after an infinity, and equal infinities have a NaN difference too.
    const Mask<V> contributes = rough > T(0);
    const V ratio = where(contributes, rough, T(0));
    // This is log1p(ratio), with its exact terms added first so that they cancel without error.
    const V sum = ratio + T(1);
    const LogParts<V> parts = log_parts(sum);
    const V missing = multiply_add(ratio, where(contributes, lost, T(0)), ratio - (sum - T(1)));
    const V head = multiply_add(parts.exponent, ln2_high<T>, parts.excess);
    const V tail = add_log_curvature(
        parts.excess, multiply_add(parts.exponent, ln2_low<T>, divide(missing, sum)));
    return where(either(is_nan(x), is_nan(y)), not_a_number<T>, (larger + head) + tail);
  }
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math
