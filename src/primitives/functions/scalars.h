// The vocabulary on plain C++ numbers. vocabulary.h says what each operation means.
#pragma once

#include "core/element_types.h"
#include "core/isa.h"
#include "primitives/functions/routines.h"

// Inlining lets a loop be vectorised, and keep a function's constants in registers.
#define JIFFY_INLINE [[gnu::always_inline]] inline

namespace jiffy::functions::inline JIFFY_ISA {

// The <cmath> overloads for float are inline functions, which the instruction sets must not share.
#define JIFFY_BUILTIN(name, ...)                                     \
  (sizeof(T) == 4 ? static_cast<T>(__builtin_##name##f(__VA_ARGS__)) \
                  : static_cast<T>(__builtin_##name(__VA_ARGS__)))

struct Scalars {
  template <class T>
  using Value = T;
  static constexpr bool has_lanes = false;

  JIFFY_INLINE static constexpr bool fuses_multiply_add() {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    return true;
#else
    return false;
#endif
  }

  template <class T>
  JIFFY_INLINE static T fused_multiply_add(T a, T b, T c) {
    return JIFFY_BUILTIN(fma, a, b, c);
  }

  template <class T>
  JIFFY_INLINE static T copy_sign(T x, T sign) {
    return JIFFY_BUILTIN(copysign, x, sign);
  }

  template <class T>
  JIFFY_INLINE static T absolute(T x) {
    return copy_sign(x, T{1});
  }

#define JIFFY_UNARY(name, builtin)    \
  template <class T>                  \
  JIFFY_INLINE static T name(T x) {   \
    return JIFFY_BUILTIN(builtin, x); \
  }
  JIFFY_UNARY(square_root, sqrt)
  JIFFY_UNARY(round_down, floor)
  JIFFY_UNARY(round_up, ceil)
  JIFFY_UNARY(round_to_zero, trunc)
  JIFFY_UNARY(round_to_even, nearbyint)
#undef JIFFY_UNARY

  template <class To, class T>
  JIFFY_INLINE static To cast(T x) {
    return convert<To>(x);
  }

  template <class To, class T>
  JIFFY_INLINE static To reinterpret(T x) {
    return __builtin_bit_cast(To, x);
  }

  template <class T>
  JIFFY_INLINE static T where(bool condition, T a, T b) {
    return condition ? a : b;
  }

  JIFFY_INLINE static bool in_any_lane(bool condition) { return condition; }
  JIFFY_INLINE static bool in_every_lane(bool condition) { return condition; }

  JIFFY_INLINE static auto branch(bool condition, const auto& then, const auto& otherwise) {
    return condition ? then() : otherwise();
  }

  JIFFY_INLINE static void repeat_while(const auto& condition, const auto& step, auto&...) {
    while (condition()) step();
  }

  JIFFY_INLINE static void fail_if(bool condition, Fault fault) {
    if (condition) throw_fault(fault);
  }

  template <Routine routine, class T>
  JIFFY_INLINE static T call(T x, auto... rest) {
    using Native = __complex__ double;
#define JIFFY_REAL(name, arity) \
  if constexpr (routine == Routine::name) return JIFFY_BUILTIN(name, x, rest...);
#define JIFFY_COMPLEX(name, arity)                                                  \
  if constexpr (routine == Routine::name) {                                         \
    return __builtin_bit_cast(                                                      \
        T, __builtin_##name(reinterpret<Native>(x), reinterpret<Native>(rest)...)); \
  }
    JIFFY_REAL_ROUTINES(JIFFY_REAL)
    JIFFY_COMPLEX_ROUTINES(JIFFY_COMPLEX)
#undef JIFFY_COMPLEX
#undef JIFFY_REAL
  }
};

#undef JIFFY_BUILTIN

}  // namespace jiffy::functions::inline JIFFY_ISA
