// The operations that elementwise functions are written in. Three kinds of value supply them:
//
//   Scalars  plain C++ numbers, in scalars.h;
//   Vectors  the CPU back end's, in backend/cpu/kernels/vector_vocabulary.h;
//   Symbols  values that note what is done to them as scalar IR, in compiler/scalar/symbol.h.
//
// Code that is to serve all three may use C++'s operators, `static_cast` and the functions here.
//
//   - It may not branch on a value with `if`, `?:` or `while`. A symbol cannot say which way to go,
//     so that does not compile. Use `where`, `branch` and `repeat_while`.
//   - Both sides of a `where` are computed, and for symbols both of a `branch`. So no integer may
//     be divided by 0 or -1 on either side. Under `where`, none may overflow or be shifted too far.
//   - It asks `ElementOf<V>` about a value's type, not `sizeof` or <type_traits>.
//   - On vectors it writes `divide` and `negate`, since xsimd's `/` and `-` are not always IEEE's.
//
// No name here is also xsimd's, which argument-dependent lookup would prefer.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "primitives/functions/scalars.h"

namespace jiffy::functions::inline JIFFY_ISA {

// Types.

/// Each kind of value specialises this.
template <class V>
struct ValueTraits {
  using Kind = Scalars;
  using Element = V;
};

template <class V>
using KindOf = typename ValueTraits<V>::Kind;

/// The plain number that `V` stands for.
template <class V>
using ElementOf = typename ValueTraits<V>::Element;

template <class V>
struct ValueTraits<Complex<V>> {
  using Kind = KindOf<V>;
  using Element = Complex<ElementOf<V>>;
};

/// The value of the same kind as `V` that stands for a `T`.
template <class V, class T>
using Like = typename KindOf<V>::template Value<T>;

/// What comparing two `V` gives.
template <class V>
using Mask = decltype(std::declval<V>() < std::declval<V>());

template <class V>
concept Integral = std::integral<ElementOf<V>>;
template <class V>
concept Bool = std::same_as < ElementOf<V>,
bool > ;
template <class V>
concept Integer = Integral<V> && !Bool<V>;
template <class V>
concept Signed = std::signed_integral<ElementOf<V>>;
template <class V>
concept Float = std::floating_point<ElementOf<V>>;
template <class V>
concept Float32 = Float<V> && sizeof(ElementOf<V>) == 4;
template <class V>
concept Real = Integer<V> || Float<V>;
template <class V>
concept Inexact = Float<V> || ComplexNumber<V>;
template <class V>
concept Number = Real<V> || ComplexNumber<V>;

template <class V>
concept HasLanes = KindOf<V>::has_lanes;

template <class V>
inline constexpr unsigned width_of = 8 * sizeof(ElementOf<V>);

/// The unsigned integer as wide as a float, and the value that stands for one.
template <class V>
using Word = std::conditional_t<width_of<V> == 32, uint32_t, uint64_t>;
template <class V>
using Bits = Like<V, Word<V>>;

template <class T>
inline constexpr T infinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();

/// A parameter that may also be given a plain number.
template <class V>
using OrNumber = std::type_identity_t<V>;

// Conversions.

/// Converts as `astype` does. It is not for vectors, whose lanes would change in number.
template <class To, class V>
JIFFY_INLINE Like<V, To> cast(V x) {
  return KindOf<V>::template cast<To>(x);
}

/// The same bits, as a type of the same width.
template <class To, class V>
JIFFY_INLINE Like<V, To> reinterpret(V x) {
  static_assert(width_of<To> == width_of<V>);
  return KindOf<V>::template reinterpret<To>(x);
}

/// An integer as an unsigned one of at least 32 bits, in which arithmetic wraps as NumPy's does.
/// Any other number is unchanged.
template <class V>
JIFFY_INLINE auto wrapping(V x) {
  if constexpr (Integral<V>) {
    return cast<std::conditional_t<width_of<V> == 64, uint64_t, uint32_t>>(x);
  } else {
    return x;
  }
}

// Choices.

/// `condition ? a : b`. Either may be a plain number, of the other's element type.
template <Integral M, class A, class B>
JIFFY_INLINE auto where(M condition, A a, B b) {
  static_assert(std::same_as<ElementOf<A>, ElementOf<B>>);
  if constexpr (ComplexNumber<A>) {
    return A{where(condition, a.re, b.re), where(condition, a.im, b.im)};
  } else {
    using V = Like<M, ElementOf<A>>;
    return KindOf<M>::where(condition, V(a), V(b));
  }
}

/// Unlike `||` and `&&`, these have no branch to keep a loop from being vectorised.
template <Integral M>
JIFFY_INLINE M either(M a, OrNumber<M> b) {
  return a | b;
}

template <Integral M>
JIFFY_INLINE M both(M a, OrNumber<M> b) {
  return a & b;
}

/// These two let an `if` skip work that no lane needs. They must not choose between two ways to
/// compute a lane: a symbol always takes the long way, which has to give the short way's bits.
template <Integral M>
JIFFY_INLINE bool in_any_lane(M condition) {
  return KindOf<M>::in_any_lane(condition);
}

template <Integral M>
JIFFY_INLINE bool in_every_lane(M condition) {
  return KindOf<M>::in_every_lane(condition);
}

// Floats. Each operation is IEEE 754's, rounded to nearest.

#define JIFFY_UNARY(name)      \
  template <Float V>           \
  JIFFY_INLINE V name(V x) {   \
    return KindOf<V>::name(x); \
  }
JIFFY_UNARY(absolute)
JIFFY_UNARY(square_root)
JIFFY_UNARY(round_down)  // The roundings are not for vectors: SSE2 has none.
JIFFY_UNARY(round_up)
JIFFY_UNARY(round_to_zero)
JIFFY_UNARY(round_to_even)
#undef JIFFY_UNARY

template <Float V>
JIFFY_INLINE V copy_sign(V x, V sign) {
  return KindOf<V>::copy_sign(x, sign);
}

/// Whether `multiply_add` rounds once. It is all that the instruction sets' results differ by.
template <Float V>
JIFFY_INLINE bool fuses_multiply_add() {
  return KindOf<V>::fuses_multiply_add();
}

/// `a * b + c`.
template <Float V>
JIFFY_INLINE V multiply_add(V a, OrNumber<V> b, OrNumber<V> c) {
  return fuses_multiply_add<V>() ? KindOf<V>::fused_multiply_add(a, b, c) : a * b + c;
}

template <Float V>
JIFFY_INLINE Mask<V> is_nan(V x) {
  return x != x;
}

// Vectors have instructions of their own for these.
#define JIFFY_BINARY(Concept, name, expression) \
  template <Concept V>                          \
  JIFFY_INLINE V name(V a, OrNumber<V> b) {     \
    if constexpr (HasLanes<V>) {                \
      return KindOf<V>::name(a, b);             \
    } else {                                    \
      return expression;                        \
    }                                           \
  }
#define JIFFY_ON_BITS(symbol) \
  reinterpret<ElementOf<V>>(reinterpret<Word<V>>(a) symbol reinterpret<Word<V>>(b))
JIFFY_BINARY(Inexact, divide, a / b)
JIFFY_BINARY(Float, at_most, where(b < a, b, a))  // Both keep a NaN in `a`.
JIFFY_BINARY(Float, at_least, where(b > a, b, a))
JIFFY_BINARY(Float, and_bits, JIFFY_ON_BITS(&))
JIFFY_BINARY(Float, or_bits, JIFFY_ON_BITS(|))
JIFFY_BINARY(Float, xor_bits, JIFFY_ON_BITS(^))
#undef JIFFY_ON_BITS
#undef JIFFY_BINARY

/// `-x`. It flips the sign of a float zero, and wraps an integer.
template <Number V>
JIFFY_INLINE V negate(V x) {
  if constexpr (HasLanes<V>) {
    return KindOf<V>::negate(x);
  } else {
    return static_cast<V>(-wrapping(x));
  }
}

// Control, which is not for vectors.

/// `condition ? then() : otherwise()`. The side not taken calls no routine, repeats nothing and
/// does not fail.
template <Integral M>
JIFFY_INLINE auto branch(M condition, const auto& then, const auto& otherwise) {
  return KindOf<M>::branch(condition, then, otherwise);
}

/// `while (condition()) step();`. The real variables that `step` assigns to must all be listed.
template <class V>
JIFFY_INLINE void repeat_while(const auto& condition, const auto& step, V& variable,
                               auto&... others) {
  KindOf<V>::repeat_while(condition, step, variable, others...);
}

template <Integral M>
JIFFY_INLINE void fail_if(M condition, Fault fault) {
  KindOf<M>::fail_if(condition, fault);
}

/// Calls the C library.
template <Routine routine, Inexact V>
JIFFY_INLINE V call(V x, std::same_as<V> auto... rest) {
  return KindOf<V>::template call<routine>(x, rest...);
}

// The ways from vectors to what is not for them.

/// Applies a function of two float64 values to float32 ones, and rounds its result.
template <Float32 V, class Function>
JIFFY_INLINE V in_double(V x, V y, Function function) {
  if constexpr (HasLanes<V>) {
    return KindOf<V>::in_double(x, y, function);
  } else {
    return cast<float>(function(cast<double>(x), cast<double>(y)));
  }
}

/// Applies a function to one lane at a time.
template <Float V, class Function>
JIFFY_INLINE V lane_by_lane(V x, V y, Function function) {
  if constexpr (HasLanes<V>) {
    return KindOf<V>::lane_by_lane(x, y, function);
  } else {
    return function(x, y);
  }
}

/// `result` in the lanes that are `good`, and a function of `x` in the others, which are rare.
template <Float V, class Function>
JIFFY_INLINE V patch_lanes(V result, Mask<V> good, V x, Function function) {
  if constexpr (HasLanes<V>) {
    return in_every_lane(good) ? result : KindOf<V>::patch_lanes(result, good, x, function);
  } else {
    return branch(
        good, [&] { return result; }, [&] { return function(x); });
  }
}

}  // namespace jiffy::functions::inline JIFFY_ISA
