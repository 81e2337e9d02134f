// Elementwise functions and operators. Operands broadcast and promote as in NumPy.
#pragma once

#include <concepts>
#include <optional>
#include <utility>

#include "jiffy/array.h"
#include "jiffy/detail/elementwise_list.h"

namespace jiffy {

// Each function in the lists has two forms, such as
//
//   Array exp(const Operand& x);
//   void exp(const Operand& x, const Array& out);
//
// The second writes into `out`, which may overlap an operand.

#define JIFFY_DECLARE(name, Definition) \
  Array name(const Operand& x);         \
  void name(const Operand& x, const Array& out);
JIFFY_UNARY_OPS(JIFFY_DECLARE)
JIFFY_DECLARE(sign, Sign)
#undef JIFFY_DECLARE

#define JIFFY_DECLARE(name, Definition)           \
  Array name(const Operand& x, const Operand& y); \
  void name(const Operand& x, const Operand& y, const Array& out);
JIFFY_BINARY_OPS(JIFFY_DECLARE)
JIFFY_DECLARE(nextafter, NextAfter)
JIFFY_DECLARE(pow, Power)
#undef JIFFY_DECLARE

/// `x` where `condition` is true or nonzero, and `y` elsewhere.
Array where(const Operand& condition, const Operand& x, const Operand& y);

/// `x` limited to [min, max]. Either bound may be absent.
Array clip(const Operand& x, const std::optional<Operand>& min, const std::optional<Operand>& max);

/// Rounds to `decimals` places, and halves to the even neighbour.
Array round(const Array& x, int64_t decimals = 0);

/// Whether |x - y| <= atol + rtol * |y|. An infinity is close only to itself.
Array isclose(const Operand& x, const Operand& y, const Operand& rtol = 1e-5,
              const Operand& atol = 1e-8, bool equal_nan = false);

/// Replaces NaN and the infinities, the latter by the dtype's extremes by default.
Array nan_to_num(const Array& x, const Operand& nan = 0, const std::optional<Operand>& posinf = {},
                 const std::optional<Operand>& neginf = {});

/// 0 where `x` is negative, 1 where it is positive, and `at_zero` between, as a float.
Array heaviside(const Operand& x, const Operand& at_zero);

/// The fractional and the whole part, as floats with the sign of `x`.
std::pair<Array, Array> modf(const Array& x);

namespace detail {

template <class X, class Y>
concept ArrayOperands = std::convertible_to<X, Operand> && std::convertible_to<Y, Operand> &&
    (std::same_as<X, Array> || std::same_as<Y, Array>);

}  // namespace detail

// `index(x, {i}) += 1` does not compile, since that temporary may be a copy. Name a view first.
#define JIFFY_OPERATOR(symbol, name)                                                   \
  template <class X, class Y>                                                          \
  requires detail::ArrayOperands<X, Y> Array operator symbol(const X& x, const Y& y) { \
    return name(x, y);                                                                 \
  }
#define JIFFY_ASSIGNING_OPERATOR(symbol, name)                               \
  JIFFY_OPERATOR(symbol, name)                                               \
  inline const Array& operator symbol##=(const Array& x, const Operand& y) { \
    name(x, y, x);                                                           \
    return x;                                                                \
  }                                                                          \
  void operator symbol##=(Array&& x, const Operand& y) = delete;

JIFFY_ASSIGNING_OPERATOR(+, add)
JIFFY_ASSIGNING_OPERATOR(-, subtract)
JIFFY_ASSIGNING_OPERATOR(*, multiply)
JIFFY_ASSIGNING_OPERATOR(/, divide)
JIFFY_ASSIGNING_OPERATOR(%, remainder)
JIFFY_ASSIGNING_OPERATOR(&, bitwise_and)
JIFFY_ASSIGNING_OPERATOR(|, bitwise_or)
JIFFY_ASSIGNING_OPERATOR(^, bitwise_xor)
JIFFY_OPERATOR(==, equal)
JIFFY_OPERATOR(!=, not_equal)
JIFFY_OPERATOR(<, less)
JIFFY_OPERATOR(<=, less_equal)
JIFFY_OPERATOR(>, greater)
JIFFY_OPERATOR(>=, greater_equal)

#undef JIFFY_ASSIGNING_OPERATOR
#undef JIFFY_OPERATOR

inline Array operator-(const Array& x) { return negative(x); }
inline Array operator~(const Array& x) { return bitwise_invert(x); }

}  // namespace jiffy
