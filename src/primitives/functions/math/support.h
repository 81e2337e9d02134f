// What the vector math functions share: bit manipulation, rounding, polynomials and slow paths.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "backend/cpu/kernels/simd.h"

// Inlining lets a loop keep a function's constants in registers.
#define JIFFY_MATH_INLINE [[gnu::always_inline]] inline

namespace jiffy::functions::inline JIFFY_ISA {
using kernels::JIFFY_ISA::lanes, kernels::JIFFY_ISA::Vector;
}

namespace jiffy::functions::inline JIFFY_ISA::math::detail {

template <class T>
using Mask = xsimd::batch_bool<T>;

/// The unsigned integer as wide as `T`.
template <class T>
using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class T>
using Bits = Vector<Word<T>>;

template <class T>
inline constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
template <class T>
inline constexpr int exponent_bias = std::numeric_limits<T>::max_exponent - 1;
template <class T>
inline constexpr int sign_position = 8 * sizeof(T) - 1;
template <class T>
inline constexpr T infinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();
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

/// Whether `xsimd::fma` rounds once. Elsewhere it multiplies and then adds.
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
inline constexpr bool has_fused_multiply_add = true;
#else
inline constexpr bool has_fused_multiply_add = false;
#endif

/// `a * b + c`, where `b` and `c` may be scalars.
template <class T>
JIFFY_MATH_INLINE Vector<T> multiply_add(Vector<T> a, std::type_identity_t<Vector<T>> b,
                                         std::type_identity_t<Vector<T>> c) {
  return xsimd::fma(a, b, c);
}

/// `mask ? a : b` in each lane, where `a` and `b` may be scalars.
template <class T>
JIFFY_MATH_INLINE Vector<T> where(Mask<T> mask, std::type_identity_t<Vector<T>> a,
                                  std::type_identity_t<Vector<T>> b) {
  return xsimd::select(mask, a, b);
}

// These keep a NaN in `x`: xsimd's `min` and `max` return a NaN first operand on every set.
template <class T>
JIFFY_MATH_INLINE Vector<T> at_most(Vector<T> x, T limit) {
  return xsimd::min(x, Vector<T>(limit));
}

template <class T>
JIFFY_MATH_INLINE Vector<T> at_least(Vector<T> x, T limit) {
  return xsimd::max(x, Vector<T>(limit));
}

// On NEON, xsimd's float division and square root are refined estimates: inexact, and wrong at the
// ends of the range.
template <class T>
JIFFY_MATH_INLINE Vector<T> divide(Vector<T> a, Vector<T> b) {
  return a.data / b.data;
}

template <class T>
JIFFY_MATH_INLINE Vector<T> square_root(Vector<T> x) {
#if defined(__aarch64__)
  if constexpr (sizeof(T) == 4) return vsqrtq_f32(x);
#endif
  return xsimd::sqrt(x);
}

template <class T>
JIFFY_MATH_INLINE Bits<T> to_bits(Vector<T> x) {
  return xsimd::bitwise_cast<Word<T>>(x);
}

template <class T>
JIFFY_MATH_INLINE Vector<T> from_bits(Bits<T> bits) {
  return xsimd::bitwise_cast<T>(bits);
}

/// Zero, with the sign of `x`.
template <class T>
JIFFY_MATH_INLINE Vector<T> sign_bit(Vector<T> x) {
  return x & Vector<T>(T(-0.0));
}

/// True where the sign bit is set, as it is in -0.
template <class T>
JIFFY_MATH_INLINE Mask<T> has_sign_bit(Vector<T> x) {
  return (sign_bit(x) | Vector<T>(1)) < T(0);
}

/// An integer, held as its sum with a number so large that the fraction is rounded away. That needs
/// neither a rounding instruction, which SSE2 lacks, nor a conversion to 64-bit integers, which
/// AVX2 lacks.
template <class T>
class Integer {
 public:
  /// The integer nearest `x * factor`, which must be below `integers_from / 2` in magnitude.
  JIFFY_MATH_INLINE Integer(Vector<T> x, T factor) : shifted_(multiply_add(x, factor, shift)) {}

  JIFFY_MATH_INLINE Vector<T> value() const { return shifted_ - shift; }

  /// Two's complement in the low `fraction_bits - 1` bits. Ignore the others.
  JIFFY_MATH_INLINE Bits<T> low_bits() const { return to_bits(shifted_); }

 private:
  static constexpr T shift = T(1.5) * integers_from<T>;
  Vector<T> shifted_;
};

/// Horner's rule over every `step`th coefficient from `first`.
template <size_t first, size_t step, class T, size_t count>
JIFFY_MATH_INLINE Vector<T> horner(Vector<T> x, const T (&coefficients)[count]) {
  if constexpr (first + step >= count) {
    return Vector<T>(coefficients[first]);
  } else {
    return multiply_add(horner<first + step, step>(x, coefficients), x, coefficients[first]);
  }
}

/// Evaluates a polynomial whose constant term comes first.
template <class T, size_t count>
JIFFY_MATH_INLINE Vector<T> polynomial(Vector<T> x, const T (&coefficients)[count]) {
  if constexpr (count < 7) {
    return horner<0, 1>(x, coefficients);
  } else {
    // One long chain would be bound by latency, so the odd and even terms run side by side. The
    // constant term is added last, so that only one rounding happens at the result's scale.
    const Vector<T> square = x * x;
    const Vector<T> rest =
        multiply_add(horner<2, 2>(square, coefficients), x, horner<1, 2>(square, coefficients));
    return multiply_add(rest, x, coefficients[0]);
  }
}

/// `x + x^3 P(x^2)`.
template <class T, size_t count>
JIFFY_MATH_INLINE Vector<T> odd_polynomial(Vector<T> x, const T (&coefficients)[count]) {
  const Vector<T> square = x * x;
  return multiply_add(square * x, polynomial(square, coefficients), x);
}

/// Applies a function of two double vectors to float vectors, half of the lanes at a time.
template <class Function>
JIFFY_MATH_INLINE Vector<float> in_double(Vector<float> x, Vector<float> y, Function function) {
  // The compilers turn these loops into vector conversions.
  float narrow_x[lanes<float>], narrow_y[lanes<float>];
  double wide_x[lanes<float>], wide_y[lanes<float>];
  x.store_unaligned(narrow_x);
  y.store_unaligned(narrow_y);
  for (int64_t i = 0; i < lanes<float>; ++i) {
    wide_x[i] = narrow_x[i];
    wide_y[i] = narrow_y[i];
  }
#pragma GCC unroll 2
  for (int64_t i = 0; i < lanes<float>; i += lanes<double>) {
    function(Vector<double>::load_unaligned(wide_x + i), Vector<double>::load_unaligned(wide_y + i))
        .store_unaligned(wide_x + i);
  }
  for (int64_t i = 0; i < lanes<float>; ++i) narrow_x[i] = static_cast<float>(wide_x[i]);
  return Vector<float>::load_unaligned(narrow_x);
}

/// Replaces the lanes of `result` that `mask` marks by a libm function of `x`.
template <class T, class Function>
[[gnu::noinline, gnu::cold]] Vector<T> patch_lanes(Vector<T> result, Mask<T> mask, Vector<T> x,
                                                   Function function) {
  T inputs[lanes<T>], outputs[lanes<T>];
  x.store_unaligned(inputs);
  result.store_unaligned(outputs);
  bool marked[lanes<T>];
  mask.store_unaligned(marked);
  for (int64_t i = 0; i < lanes<T>; ++i) {
    if (marked[i]) outputs[i] = static_cast<T>(function(inputs[i]));
  }
  return Vector<T>::load_unaligned(outputs);
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math::detail
