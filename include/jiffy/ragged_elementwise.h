// The elementwise functions and operators, for operands of which one is a Ragged or a Row.
#pragma once

#include "jiffy/elementwise.h"
#include "jiffy/rows.h"

namespace jiffy {
namespace detail {

/// A `Varying`, an array or a scalar, borrowed.
template <class Varying>
struct MixedOperand {
  MixedOperand(const Varying& x) : varying(&x), dense(false) {}
  template <std::convertible_to<Operand> T>
  MixedOperand(const T& x) : dense(x) {}

  const Varying* varying = nullptr;
  Operand dense;
};

using OnOperands = Array (*)(const Operand* operands);
Ragged map_elements(const char* name, OnOperands function,
                    std::initializer_list<MixedOperand<Ragged>> operands);
Row map_elements(const char* name, OnOperands function,
                 std::initializer_list<MixedOperand<Row>> operands);

template <class Varying, class... Types>
concept OperandsWith = (std::same_as<Types, Varying> || ...) &&
                       ((std::same_as<Types, Varying> || std::convertible_to<Types, Operand>)&&...);

template <class... Types>
concept VaryingOperands = OperandsWith<Ragged, Types...> || OperandsWith<Row, Types...>;

template <class... Types>
auto map_operands(const char* name, OnOperands function, const Types&... operands) {
  using Mixed = MixedOperand<std::conditional_t<OperandsWith<Row, Types...>, Row, Ragged>>;
  return map_elements(name, function, std::initializer_list<Mixed>{Mixed(operands)...});
}

}  // namespace detail

// clang-format off
#define JIFFY_UNARY(name, function)                                                              \
  template <class X> requires detail::VaryingOperands<X>                                         \
  auto name(const X& x) {                                                                        \
    return detail::map_operands(#function, [](const Operand* o) { return function(o[0]); }, x);  \
  }
#define JIFFY_BINARY(name, function)                                                             \
  template <class X, class Y> requires detail::VaryingOperands<X, Y>                             \
  auto name(const X& x, const Y& y) {                                                            \
    return detail::map_operands(                                                                 \
        #function, [](const Operand* o) { return function(o[0], o[1]); }, x, y);                 \
  }
#define JIFFY_DEFINE(name, Definition) JIFFY_UNARY(name, name)
JIFFY_UNARY_OPS(JIFFY_DEFINE)
JIFFY_UNARY(sign, sign)
#undef JIFFY_DEFINE
#define JIFFY_DEFINE(name, Definition) JIFFY_BINARY(name, name)
JIFFY_BINARY_OPS(JIFFY_DEFINE)
JIFFY_BINARY(nextafter, nextafter)
JIFFY_BINARY(pow, pow)
#undef JIFFY_DEFINE

JIFFY_UNARY(operator-, negative)
JIFFY_UNARY(operator~, bitwise_invert)
JIFFY_BINARY(operator+, add)
JIFFY_BINARY(operator-, subtract)
JIFFY_BINARY(operator*, multiply)
JIFFY_BINARY(operator/, divide)
JIFFY_BINARY(operator%, remainder)
JIFFY_BINARY(operator&, bitwise_and)
JIFFY_BINARY(operator|, bitwise_or)
JIFFY_BINARY(operator^, bitwise_xor)
JIFFY_BINARY(operator==, equal)
JIFFY_BINARY(operator!=, not_equal)
JIFFY_BINARY(operator<, less)
JIFFY_BINARY(operator<=, less_equal)
JIFFY_BINARY(operator>, greater)
JIFFY_BINARY(operator>=, greater_equal)
#undef JIFFY_BINARY
#undef JIFFY_UNARY

template <class Condition, class X, class Y> requires detail::VaryingOperands<Condition, X, Y>
auto where(const Condition& condition, const X& x, const Y& y) {
  return detail::map_operands(
      "where", [](const Operand* o) { return where(o[0], o[1], o[2]); }, condition, x, y);
}
// clang-format on

}  // namespace jiffy
