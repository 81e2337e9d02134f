// What the approximations share: signs, rounding and polynomials.
#pragma once

#include <cstddef>
#include <limits>

#include "primitives/functions/vocabulary.h"

namespace jiffy::functions::inline JIFFY_ISA::math::detail {

template <class T>
inline constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
template <class T>
inline constexpr int exponent_bias = std::numeric_limits<T>::max_exponent - 1;
template <class T>
inline constexpr int sign_position = 8 * sizeof(T) - 1;
template <class T>
inline constexpr T smallest_normal = std::numeric_limits<T>::min();

/// From here up, every value of `T` is an integer.
template <class T>
inline constexpr T integers_from = static_cast<T>(Word<T>{1} << fraction_bits<T>);

/// Chooses a constant by type.
template <class T>
consteval T by_type(float for_float, double for_double) {
  return static_cast<T>(sizeof(T) == 4 ? for_float : for_double);
}

/// Zero, with the sign of `x`.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V sign_bit(V x) {
  return and_bits(x, T(-0.0));
}

/// True where the sign bit is set, as it is in -0.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE Mask<V> has_sign_bit(V x) {
  return or_bits(sign_bit(x), T(1)) < T(0);
}

/// An integer, held as its sum with a number so large that the fraction is rounded away. That needs
/// neither a rounding instruction, which SSE2 lacks, nor a conversion to 64-bit integers, which
/// AVX2 lacks.
template <Float V, class T = ElementOf<V>>
class Whole {
 public:
  /// The integer nearest `x * factor`, which must be below `integers_from / 2` in magnitude.
  JIFFY_INLINE Whole(V x, T factor) : shifted_(multiply_add(x, factor, shift)) {}

  JIFFY_INLINE V value() const { return shifted_ - shift; }

  /// Two's complement in the low `fraction_bits - 1` bits. Ignore the others.
  JIFFY_INLINE Bits<V> low_bits() const { return reinterpret<Word<V>>(shifted_); }

 private:
  static constexpr T shift = T(1.5) * integers_from<T>;
  V shifted_;
};

/// Horner's rule over every `step`th coefficient from `first`.
template <size_t first, size_t step, Float V, class T, size_t count>
JIFFY_INLINE V horner(V x, const T (&coefficients)[count]) {
  if constexpr (first + step >= count) {
    return V(coefficients[first]);
  } else {
    return multiply_add(horner<first + step, step>(x, coefficients), x, coefficients[first]);
  }
}

/// Evaluates a polynomial whose constant term comes first.
template <Float V, class T, size_t count>
JIFFY_INLINE V polynomial(V x, const T (&coefficients)[count]) {
  if constexpr (count < 7) {
    return horner<0, 1>(x, coefficients);
  } else {
    // One long chain would be bound by latency, so the odd and even terms run side by side. The
    // constant term is added last, so that only one rounding happens at the result's scale.
    const V square = x * x;
    const V rest =
        multiply_add(horner<2, 2>(square, coefficients), x, horner<1, 2>(square, coefficients));
    return multiply_add(rest, x, coefficients[0]);
  }
}

/// `x + x^3 P(x^2)`.
template <Float V, class T, size_t count>
JIFFY_INLINE V odd_polynomial(V x, const T (&coefficients)[count]) {
  const V square = x * x;
  return multiply_add(square * x, polynomial(square, coefficients), x);
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math::detail
