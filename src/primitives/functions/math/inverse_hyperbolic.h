// asinh, acosh and atanh. Each is log1p of an expression in which nothing cancels.
#pragma once

#include <numbers>

#include "primitives/functions/math/logarithm.h"

namespace jiffy::functions::inline JIFFY_ISA::math {
namespace detail {

/// log1p(excess), or log(2 x) where `x` is so large that 1 is lost beside its square.
template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V log1p_or_log_twice(V excess, V x) {
  const Mask<V> large = x > by_type<T>(0x1p13F, 0x1p28);
  return math::log1p(where(large, x - T(1), excess)) + where(large, std::numbers::ln2_v<T>, T(0));
}

}  // namespace detail

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V asinh(V x) {
  using namespace detail;
  const V size = absolute(x);
  const V square = size * size;
  const V excess = size + divide(square, square_root(square + T(1)) + T(1));
  return copy_sign(log1p_or_log_twice(excess, size), x);
}

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V acosh(V x) {
  using namespace detail;
  const V above = x - T(1);
  const V excess = above + square_root(multiply_add(above, above, above + above));
  return where(x >= T(1), log1p_or_log_twice(excess, x), not_a_number<T>);
}

template <Float V, class T = ElementOf<V>>
JIFFY_INLINE V atanh(V x) {
  using namespace detail;
  const V size = absolute(x);
  return copy_sign(math::log1p(divide(size + size, T(1) - size)) * T(0.5), x);
}

}  // namespace jiffy::functions::inline JIFFY_ISA::math
