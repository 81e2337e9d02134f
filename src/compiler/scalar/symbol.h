// Symbolic numbers. Code that is written in primitives/functions/vocabulary.h runs on them, and
// leaves its scalar IR in the current Builder.
#pragma once

#include <bit>

#include "compiler/scalar/builder.h"
#include "primitives/functions/vocabulary.h"

namespace jiffy::compiler::scalar {

template <class T>
concept Arithmetic = std::is_arithmetic_v<T>;

struct Symbols;

/// A `T` that is not known yet. It converts to no plain number, so nothing can branch on it.
template <class T>
struct Symbol {
  using Kind = Symbols;

  /// The value of an instruction.
  Symbol(std::in_place_t, Value defined) : value(defined) {}

  template <Arithmetic U = T>
  Symbol(U number = {}) : value(constant(static_cast<T>(number))) {}

  template <class U>
  explicit Symbol(Symbol<U> other)
      : value(Builder::current().compute(Opcode::convert, dtype_of<T>, {other.value})) {}

  Value value;

 private:
  static Value constant(T number) {
    uint64_t bits = 0;
    if constexpr (std::floating_point<T>) {
      bits = std::bit_cast<functions::Word<T>>(number);
    } else {
      bits = static_cast<uint64_t>(number) & (~uint64_t{0} >> (64 - functions::width_of<T>));
    }
    return Builder::current().compute(Opcode::constant, dtype_of<T>, {}, bits);
  }
};

template <class T, class... Operands>
Symbol<T> emit(Opcode opcode, Symbol<Operands>... operands) {
  return {std::in_place, Builder::current().compute(opcode, dtype_of<T>, {operands.value...})};
}

/// The vocabulary on symbols.
struct Symbols {
  template <class T>
  using Value = Symbol<T>;
  static constexpr bool has_lanes = false;

  static bool fuses_multiply_add() { return Builder::current().target().fuses_multiply_add; }

#define JIFFY_OPERATION(name)                        \
  template <class T>                                 \
  static Symbol<T> name(Symbol<T> x, auto... rest) { \
    return emit<T>(Opcode::name, x, rest...);        \
  }
  JIFFY_OPERATION(fused_multiply_add)
  JIFFY_OPERATION(copy_sign)
  JIFFY_OPERATION(absolute)
  JIFFY_OPERATION(square_root)
  JIFFY_OPERATION(round_down)
  JIFFY_OPERATION(round_up)
  JIFFY_OPERATION(round_to_zero)
  JIFFY_OPERATION(round_to_even)
#undef JIFFY_OPERATION

  template <class To, class T>
  static Symbol<To> cast(Symbol<T> x) {
    return Symbol<To>(x);
  }

  template <class To, class T>
  static Symbol<To> reinterpret(Symbol<T> x) {
    return emit<To>(Opcode::reinterpret, x);
  }

  template <class T>
  static Symbol<T> where(Symbol<bool> condition, Symbol<T> a, Symbol<T> b) {
    return emit<T>(Opcode::select, condition, a, b);
  }

  static bool in_any_lane(Symbol<bool> /*condition*/) { return true; }
  static bool in_every_lane(Symbol<bool> /*condition*/) { return false; }

  static auto branch(Symbol<bool> condition, const auto& then, const auto& otherwise) {
    const auto side = [&](bool wanted, const auto& body) {
      Builder::current().enter_branch(condition.value, wanted);
      const auto result = body();
      Builder::current().leave_branch();
      return result;
    };
    const auto if_true = side(true, then);
    return functions::where(condition, if_true, side(false, otherwise));
  }

  template <class... Types>
  static void repeat_while(const auto& condition, const auto& step, Symbol<Types>&... variables) {
    Builder& builder = Builder::current();
    const auto loop = builder.enter_loop({&variables.value...});
    builder.exit_unless(condition().value);
    step();
    builder.leave_loop(loop, {&variables.value...});
  }

  static void fail_if(Symbol<bool> condition, Fault fault) {
    Builder::current().fail_if(condition.value, fault);
  }

  template <Routine routine, class T>
  static Symbol<T> call(Symbol<T> x, auto... rest) {
    return {std::in_place, Builder::current().call(routine, dtype_of<T>, {x.value, rest.value...})};
  }

  template <Routine routine>
  static Complex<Symbol<double>> call(Complex<Symbol<double>> x) {
    return with_imaginary_part(call<routine>(x.re, x.im));
  }

  template <Routine routine>
  static Complex<Symbol<double>> call(Complex<Symbol<double>> x, Complex<Symbol<double>> y) {
    return with_imaginary_part(call<routine>(x.re, x.im, y.re, y.im));
  }

 private:
  static Complex<Symbol<double>> with_imaginary_part(Symbol<double> called) {
    return {called, emit<double>(Opcode::imaginary_part, called)};
  }
};

}  // namespace jiffy::compiler::scalar

template <class T>
struct jiffy::functions::ValueTraits<jiffy::compiler::scalar::Symbol<T>> {
  using Kind = compiler::scalar::Symbols;
  using Element = T;
};

namespace jiffy::compiler::scalar {

// The operators follow C++'s rules of promotion, so that an expression means what it does on plain
// numbers.

using functions::ElementOf;

template <class V>
concept RealOperand = Arithmetic<ElementOf<V>>;

template <class A, class B>
struct Promotion {
  using Type = decltype(A{} + B{});
  static_assert(!std::same_as<Type, double> || !(std::same_as<A, float> || std::same_as<B, float>),
                "write this conversion out: a vector of floats would narrow the double instead");
};

template <class A, class B = A>
using Promoted = typename Promotion<ElementOf<A>, ElementOf<B>>::Type;

/// For operators whose result promoting equal types would not change. It keeps bools bools.
template <class A, class B>
using Common =
    std::conditional_t<std::same_as<ElementOf<A>, ElementOf<B>>, ElementOf<A>, Promoted<A, B>>;

template <class Result, class T>
Symbol<Result> emit_binary(Opcode opcode, auto a, auto b) {
  const Symbol<T> left(a);  // first, so that the order does not depend on the C++ compiler
  return emit<Result>(opcode, left, Symbol<T>(b));
}

#define JIFFY_OPERATOR(symbol, opcode, Result, ...)      \
  template <RealOperand A, RealOperand B>                \
  auto operator symbol(A a, B b) {                       \
    using T = __VA_ARGS__;                               \
    return emit_binary<Result, T>(Opcode::opcode, a, b); \
  }
JIFFY_OPERATOR(+, add, T, Promoted<A, B>)
JIFFY_OPERATOR(-, subtract, T, Promoted<A, B>)
JIFFY_OPERATOR(*, multiply, T, Promoted<A, B>)
JIFFY_OPERATOR(/, divide, T, Promoted<A, B>)
JIFFY_OPERATOR(%, remainder, T, Promoted<A, B>)
JIFFY_OPERATOR(<<, shift_left, T, Promoted<A>)
JIFFY_OPERATOR(>>, shift_right, T, Promoted<A>)
JIFFY_OPERATOR(&, bit_and, T, Common<A, B>)
JIFFY_OPERATOR(|, bit_or, T, Common<A, B>)
JIFFY_OPERATOR(^, bit_xor, T, Common<A, B>)
JIFFY_OPERATOR(==, equal, bool, Common<A, B>)
JIFFY_OPERATOR(!=, not_equal, bool, Common<A, B>)
JIFFY_OPERATOR(<, less, bool, Common<A, B>)
JIFFY_OPERATOR(<=, less_equal, bool, Common<A, B>)
#undef JIFFY_OPERATOR

template <RealOperand A, RealOperand B>
Symbol<bool> operator>(A a, B b) {
  return b < a;
}

template <RealOperand A, RealOperand B>
Symbol<bool> operator>=(A a, B b) {
  return b <= a;
}

template <class T>
auto operator-(Symbol<T> x) {
  if constexpr (std::floating_point<T>) {
    return emit<T>(Opcode::negate, x);
  } else {
    return T{0} - x;
  }
}

template <std::integral T>
auto operator~(Symbol<T> x) {
  return x ^ ~Promoted<T>{0};
}

// Both operands are always computed.
inline Symbol<bool> operator&&(Symbol<bool> a, Symbol<bool> b) { return a & b; }
inline Symbol<bool> operator||(Symbol<bool> a, Symbol<bool> b) { return a | b; }
inline Symbol<bool> operator!(Symbol<bool> x) { return x ^ true; }

/// The next input of the program, or the next two for a complex `T`.
template <class T>
auto input() {
  if constexpr (ComplexNumber<T>) {
    return Complex<Symbol<typename T::Part>>{input<typename T::Part>(), input<typename T::Part>()};
  } else {
    return Symbol<T>(std::in_place, Builder::current().input(dtype_of<T>));
  }
}

/// The program that computes `result`.
template <class T>
Program finish(Symbol<T> result) {
  return Builder::current().finish({result.value});
}

template <class T>
Program finish(Complex<Symbol<T>> result) {
  return Builder::current().finish({result.re.value, result.im.value});
}

}  // namespace jiffy::compiler::scalar
