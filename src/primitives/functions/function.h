// What an elementwise op's definition looks like.
//
// A definition is a struct with
//
//   doc       the docstring;
//   compute   the function, as a template written in vocabulary.h. The kernels run it on scalars,
//             or on vectors if it derives from `VectorFunction`, and the compiler on symbols;
//   on_complex  for an approximated function, its form for complex128. complex64 goes through that
//             too, and is rounded once;
//   by_x ...  for each input with a derivative, `g` times that derivative, where `at` gives the
//             inputs and the output as arrays;
//   reads     for each of those, the values that it asks `at` for.
//
// The derivatives are templates whose calls are found by argument-dependent lookup. So the kernels
// compile `compute` without knowing what an array is, and the ops compile the derivatives without
// compiling a loop.
#pragma once

#include <type_traits>
#include <utility>

#include "core/derivative_reads.h"
#include "primitives/elementwise_functions.h"
#include "primitives/functions/vocabulary.h"

namespace jiffy::functions::inline JIFFY_ISA {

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
concept HasComplexForm = requires(Complex<double> z) {
  F::on_complex(z);
}
|| requires(Complex<double> z) { F::on_complex(z, z); };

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

/// The function that `F` defines, of values that stand for its input types.
template <class F, class V>
JIFFY_INLINE auto evaluate(V x, auto... rest) {
  if constexpr (ComplexNumber<V> && HasComplexForm<F>) {
    using Wide = Complex<Like<V, double>>;
    return convert<V>(F::on_complex(convert<Wide>(x), convert<Wide>(rest)...));
  } else {
    return F::compute(x, rest...);
  }
}

}  // namespace jiffy::functions::inline JIFFY_ISA
