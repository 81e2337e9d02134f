// asinh, acosh and atanh. Each is log1p of an expression in which nothing cancels.
#pragma once

#include <numbers>

#include "primitives/functions/math/logarithm.h"

namespace jiffy::functions::inline JIFFY_ISA::math {
namespace detail {

/// log1p(excess), or log(2 x) where `x` is so large that 1 is lost beside its square.
template <class T>
JIFFY_MATH_INLINE Vector<T> log1p_or_log_twice(Vector<T> excess, Vector<T> x) {
  const Mask<T> large = x > by_type<T>(0x1p13F, 0x1p28);
  return math::log1p(where(large, x - T(1), excess)) + where(large, std::numbers::ln2_v<T>, T(0));
}

}  // namespace detail

template <class T>
JIFFY_MATH_INLINE Vector<T> asinh(Vector<T> x) {
  using namespace detail;
  const Vector<T> size = xsimd::abs(x);
  const Vector<T> square = size * size;
  const Vector<T> excess = size + divide(square, square_root(square + T(1)) + T(1));
  return xsimd::copysign(log1p_or_log_twice(excess, size), x);
}

template <class T>
JIFFY_MATH_INLINE Vector<T> acosh(Vector<T> x) {
  using namespace detail;
  const Vector<T> above = x - T(1);
  const Vector<T> excess = above + square_root(multiply_add(above, above, above + above));
  return where(x >= T(1), log1p_or_log_twice(excess, x), not_a_number<T>);
}

template <class T>
JIFFY_MATH_INLINE Vector<T> atanh(Vector<T> x) {
  using namespace detail;
  const Vector<T> size = xsimd::abs(x);
  return xsimd::copysign(math::log1p(divide(size + size, T(1) - size)) * T(0.5), x);
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math
