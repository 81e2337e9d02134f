// What an elementwise op's definition looks like.
//
// A definition is a struct with
//
//   doc       the docstring;
//   compute   the function on elements, or on vectors if it derives from `VectorFunction`;
//   on_complex  for an approximated function, its complex form from kernels/scalar/complex.h;
//   by_x ...  for each input with a derivative, `g` times that derivative, where `at` gives the
//             inputs and the output as arrays;
//   reads     for each of those, the values that it asks `at` for.
//
// The derivatives are templates whose calls are found by argument-dependent lookup. So the kernels
// compile `compute` without knowing what an array is, and the ops compile the derivatives without
// compiling a loop.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "backend/cpu/kernels/elementwise.h"
#include "backend/cpu/kernels/scalar/complex.h"
#include "core/element.h"
#include "core/isa.h"
#include "core/reads.h"

namespace jiffy::functions::inline JIFFY_ISA {

namespace complex_math = kernels::complex_math;
using kernels::refuse_negative_power;

template <class T>
concept Bool = std::same_as<T, bool>;
template <class T>
concept Integer = std::integral<T> && !Bool<T>;
template <class T>
concept Float = std::floating_point<T>;
template <class T>
concept Real = Integer<T> || Float<T>;
template <class T>
concept Inexact = Float<T> || ComplexNumber<T>;
template <class T>
concept Number = Real<T> || ComplexNumber<T>;

/// An op takes the dtypes for which its `compute` is callable. The compiler vectorises the loop,
/// which is safe for exactly rounded operations: the vector and the scalar code give the same bits.
template <int Arity, DTypeRule Rule = DTypeRule::same>
struct Function {
  static constexpr int arity = Arity;
  static constexpr DTypeRule rule = Rule;
  static constexpr Field field = Field::as_operands;
  static constexpr bool on_vectors = false;
  static constexpr Reads reads[max_arity] = {};
};

/// An approximated function of floats. Even a lone element goes through the vector code, so that
/// an element's position cannot change its bits.
template <int Arity>
struct VectorFunction : Function<Arity, DTypeRule::floating> {
  static constexpr bool on_vectors = true;
};

template <class F, class T, int Position>
using InputType = std::conditional_t<F::rule == DTypeRule::selection && Position == 0, bool, T>;

template <class F, class T>
inline constexpr bool takes_vectors = F::on_vectors&& Float<T>;

template <class F>
concept HasComplexForm = requires {
  F::on_complex;
};

template <class F, class T, int... Positions>
constexpr bool is_callable(std::integer_sequence<int, Positions...>) {
  if constexpr (ComplexNumber<T> && (HasComplexForm<F> || F::on_vectors)) {
    return HasComplexForm<F>;
  } else if constexpr ((F::rule == DTypeRule::floating && !Inexact<T>) || takes_vectors<F, T>) {
    return Float<T>;
  } else {
    return requires { F::compute(InputType<F, T, Positions>()...); };
  }
}

/// Whether `F` computes in `T`.
template <class F, class T>
inline constexpr bool accepts = is_callable<F, T>(std::make_integer_sequence<int, F::arity>());

// The <cmath> overloads for float are inline functions, which the instruction sets must not share.
#define JIFFY_BUILTIN(name, x, ...)                                                             \
  (sizeof(x) == 4 ? static_cast<decltype(x)>(__builtin_##name##f(x __VA_OPT__(, ) __VA_ARGS__)) \
                  : static_cast<decltype(x)>(__builtin_##name(x __VA_OPT__(, ) __VA_ARGS__)))

/// Integer arithmetic wraps, as in NumPy. It is done in this type, where that is defined.
template <class T>
auto wrapping(T x) {
  if constexpr (!std::integral<T>) {
    return x;
  } else if constexpr (sizeof(T) <= 4) {
    return static_cast<uint32_t>(x);
  } else {
    return static_cast<uint64_t>(x);
  }
}

}  // namespace jiffy::functions::inline JIFFY_ISA
