// Arithmetic and rounding.
#pragma once

#include "kernels/functions/function.h"

namespace jiffy::kernels::JIFFY_ISA {

// The <cmath> overloads for float are inline functions, which the instruction sets must not share.
#define JIFFY_BUILTIN(name, x, ...)                                                             \
  (sizeof(x) == 4 ? static_cast<decltype(x)>(__builtin_##name##f(x __VA_OPT__(, ) __VA_ARGS__)) \
                  : static_cast<decltype(x)>(__builtin_##name(x __VA_OPT__(, ) __VA_ARGS__)))

struct Add : Function<2> {
  static constexpr auto doc = "The sum x1 + x2.";
  template <class T>
  static T compute(T x, T y) {
    return static_cast<T>(wrapping(x) + wrapping(y));
  }
  static auto by_x(const auto& g, const auto&) { return g; }
  static auto by_y(const auto& g, const auto&) { return g; }
};

struct Subtract : Function<2> {
  static constexpr auto doc = "The difference x1 - x2.";
  template <Number T>
  static T compute(T x, T y) {
    return static_cast<T>(wrapping(x) - wrapping(y));
  }
  static auto by_x(const auto& g, const auto&) { return g; }
  static auto by_y(const auto& g, const auto&) { return -g; }
};

struct Multiply : Function<2> {
  static constexpr auto doc = "The product x1 * x2.";
  static constexpr Reads reads[] = {reads_y, reads_x};
  template <class T>
  static T compute(T x, T y) {
    if constexpr (Bool<T>) {
      return x & y;
    } else {
      return static_cast<T>(wrapping(x) * wrapping(y));
    }
  }
  static auto by_x(const auto& g, const auto& at) { return g * at.y(); }
  static auto by_y(const auto& g, const auto& at) { return g * at.x(); }
};

struct Divide : Function<2, DTypeRule::floating> {
  static constexpr auto doc = "The quotient x1 / x2. Integers give float32.";
  static constexpr Reads reads[] = {reads_y, reads_y | reads_output};
  template <Float T>
  static T compute(T x, T y) {
    return x / y;
  }
  static auto by_x(const auto& g, const auto& at) { return g / at.y(); }
  static auto by_y(const auto& g, const auto& at) { return -(g * at.output()) / at.y(); }
};

struct Remainder : Function<2, DTypeRule::numeric> {
  static constexpr auto doc =
      "The remainder x1 % x2, with the sign of x2. An integer remainder by zero is 0.";
  static constexpr Reads reads[] = {reads_nothing, reads_xy};
  template <Integer T>
  static T compute(T x, T y) {
    if (y == 0) return 0;
    if constexpr (std::is_signed_v<T>) {
      if (y == -1) return 0;  // The lowest integer over -1 would trap.
      const T rest = static_cast<T>(x % y);
      return static_cast<T>(rest != 0 && (rest ^ y) < 0 ? rest + y : rest);
    } else {
      return static_cast<T>(x % y);
    }
  }
  template <Float T>
  static T compute(T x, T y) {
    const T rest = JIFFY_BUILTIN(fmod, x, y);
    if (rest == 0) return JIFFY_BUILTIN(copysign, rest, y);
    return (rest < 0) != (y < 0) ? rest + y : rest;
  }
  static auto by_x(const auto& g, const auto&) { return g; }
  static auto by_y(const auto& g, const auto& at) { return -g * floor_divide(at.x(), at.y()); }
};

struct FloorDivide : Function<2, DTypeRule::numeric> {
  static constexpr auto doc =
      "The quotient x1 // x2, rounded down. An integer divided by zero gives 0.";
  template <Integer T>
  static T compute(T x, T y) {
    if (y == 0) return 0;
    if constexpr (std::is_signed_v<T>) {
      if (y == -1) return static_cast<T>(-wrapping(x));
      return static_cast<T>(x / y - (x % y != 0 && (x ^ y) < 0 ? 1 : 0));
    } else {
      return static_cast<T>(x / y);
    }
  }
  // floor(x / y) is wrong where the quotient rounds up to a whole number, as 2.0 / 0.2 does. The
  // exact remainder settles it.
  template <Float T>
  static T compute(T x, T y) {
    if (y == 0) return x / y;
    const T rest = JIFFY_BUILTIN(fmod, x, y);
    const T nearly_whole = (x - rest) / y - (rest != 0 && (rest < 0) != (y < 0) ? 1 : 0);
    if (nearly_whole == 0) return JIFFY_BUILTIN(copysign, nearly_whole, x / y);
    const T below = JIFFY_BUILTIN(floor, nearly_whole);
    return nearly_whole - below > T(0.5) ? below + 1 : below;
  }
};

struct Negative : Function<1> {
  static constexpr auto doc = "The negation -x.";
  template <Number T>
  static T compute(T x) {
    return static_cast<T>(-wrapping(x));
  }
  static auto by_x(const auto& g, const auto&) { return -g; }
};

struct Positive : Function<1> {
  static constexpr auto doc = "A copy, +x.";
  template <Number T>
  static T compute(T x) {
    return x;
  }
  static auto by_x(const auto& g, const auto&) { return g; }
};

struct Abs : Function<1> {
  static constexpr auto doc = "The absolute value. Its gradient at 0 is 0.";
  static constexpr Reads reads[] = {reads_x};
  template <class T>
  static T compute(T x) {
    if constexpr (Float<T>) {
      return JIFFY_BUILTIN(copysign, x, 1);
    } else if constexpr (std::is_signed_v<T>) {
      return x < 0 ? Negative::compute(x) : x;
    } else {
      return x;
    }
  }
  static auto by_x(const auto& g, const auto& at) { return g * sign(at.x()); }
};

struct Sign : Function<1> {
  static constexpr auto doc = "-1, 0 or 1, by the sign of x. NaN stays NaN.";
  template <Number T>
  static T compute(T x) {
    const T unless_positive = x == 0 ? T{0} : x != x ? x : static_cast<T>(-1);
    return x > 0 ? T{1} : unless_positive;
  }
};

struct Square : Function<1, DTypeRule::numeric> {
  static constexpr auto doc = "The square x * x.";
  static constexpr Reads reads[] = {reads_x};
  template <Number T>
  static T compute(T x) {
    return Multiply::compute(x, x);
  }
  static auto by_x(const auto& g, const auto& at) { return g * (at.x() * 2); }
};

struct Sqrt : Function<1, DTypeRule::floating> {
  static constexpr auto doc = "The square root.";
  static constexpr Reads reads[] = {reads_output};
  template <Float T>
  static T compute(T x) {
    return JIFFY_BUILTIN(sqrt, x);
  }
  static auto by_x(const auto& g, const auto& at) { return g / (at.output() * 2); }
};

struct Reciprocal : Function<1, DTypeRule::floating> {
  static constexpr auto doc = "The reciprocal 1 / x. Integers give float32.";
  static constexpr Reads reads[] = {reads_output};
  template <Float T>
  static T compute(T x) {
    return 1 / x;
  }
  static auto by_x(const auto& g, const auto& at) { return -g * square(at.output()); }
};

struct Floor : Function<1> {
  static constexpr auto doc = "Rounds down to a whole number.";
  static auto compute(std::integral auto x) { return x; }
  static auto compute(Float auto x) { return JIFFY_BUILTIN(floor, x); }
};

struct Ceil : Function<1> {
  static constexpr auto doc = "Rounds up to a whole number.";
  static auto compute(std::integral auto x) { return x; }
  static auto compute(Float auto x) { return JIFFY_BUILTIN(ceil, x); }
};

struct Trunc : Function<1> {
  static constexpr auto doc = "Rounds towards zero to a whole number.";
  static auto compute(std::integral auto x) { return x; }
  static auto compute(Float auto x) { return JIFFY_BUILTIN(trunc, x); }
};

struct Rint : Function<1, DTypeRule::floating> {
  static constexpr auto doc = "Rounds to the nearest whole number, and halves to the even one.";
  static auto compute(Float auto x) { return JIFFY_BUILTIN(nearbyint, x); }
};

#undef JIFFY_BUILTIN

}  // namespace jiffy::kernels::JIFFY_ISA
