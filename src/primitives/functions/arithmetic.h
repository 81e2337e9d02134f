// Arithmetic.
#pragma once

#include "primitives/functions/function.h"

namespace jiffy::functions::inline JIFFY_ISA {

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
  static constexpr auto doc = "The quotient x1 / x2. Integers give weak float64.";
  static constexpr Reads reads[] = {reads_y, reads_y | reads_output};
  template <Inexact T>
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
    if (y == 0 || __builtin_isinf(x)) return x / y;
    const T rest = JIFFY_BUILTIN(fmod, x, y);
    const T nearly_whole = (x - rest) / y - (rest != 0 && (rest < 0) != (y < 0) ? 1 : 0);
    if (nearly_whole == 0) return JIFFY_BUILTIN(copysign, nearly_whole, x / y);
    const T below = JIFFY_BUILTIN(floor, nearly_whole);
    return nearly_whole - below > T(0.5) ? below + 1 : below;
  }
};

struct Fmod : Function<2, DTypeRule::numeric> {
  static constexpr auto doc = "The remainder of x1 / x2 with the sign of x1, as in C.";
  static constexpr Reads reads[] = {reads_nothing, reads_xy | reads_output};
  template <Integer T>
  static T compute(T x, T y) {
    return y == 0 || (std::is_signed_v<T> && y == static_cast<T>(-1)) ? T{0}
                                                                      : static_cast<T>(x % y);
  }
  static auto compute(Float auto x, auto y) { return JIFFY_BUILTIN(fmod, x, y); }
  static auto by_x(const auto& g, const auto&) { return g; }
  static auto by_y(const auto& g, const auto& at) {
    return g * rint((at.output() - at.x()) / at.y());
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

struct Hypot : Function<2, DTypeRule::floating> {
  static constexpr auto doc = "sqrt(x1 ** 2 + x2 ** 2), without overflow. Its gradient at 0 is 0.";
  static constexpr Reads reads[] = {reads_x | reads_output, reads_y | reads_output};
  template <Float T>
  static T compute(T x, T y) {
    const double a = __builtin_fabs(x);
    const double b = __builtin_fabs(y);
    double scale = 1;  // A power of two that keeps the squares in range.
    if constexpr (sizeof(T) == 8)
      scale = a + b > 0x1p500 ? 0x1p-600 : a + b < 0x1p-500 ? 0x1p600 : 1;
    const double length = __builtin_sqrt(a * scale * (a * scale) + b * scale * (b * scale)) / scale;
    const bool is_infinite = (a == __builtin_inf()) | (b == __builtin_inf());  // even beside NaN
    return static_cast<T>(is_infinite ? __builtin_inf() : length);
  }
  static auto share(const auto& side, const auto& at) {
    return side / where(at.output() == 0, 1, at.output());
  }
  static auto by_x(const auto& g, const auto& at) { return g * share(at.x(), at); }
  static auto by_y(const auto& g, const auto& at) { return g * share(at.y(), at); }
};

struct Abs : Function<1> {
  static constexpr auto doc = "The absolute value. Its gradient at 0 is 0.";
  static constexpr Field field = Field::real;
  static constexpr Reads reads[] = {reads_x};
  template <class T>
  static auto compute(T x) {
    if constexpr (ComplexNumber<T>) {
      return Hypot::compute(x.re, x.im);
    } else if constexpr (Float<T>) {
      return JIFFY_BUILTIN(copysign, x, 1);
    } else if constexpr (std::is_signed_v<T>) {
      return x < 0 ? Negative::compute(x) : x;
    } else {
      return x;
    }
  }
  static auto by_x(const auto& g, const auto& at) {
    return g * (is_complex(at.x().dtype()) ? conj(sign(at.x())) : sign(at.x()));
  }
};

struct Sign : Function<1> {
  static constexpr auto doc =
      "-1, 0 or 1, by the sign of x, or x / abs(x) if it is complex. NaN stays NaN.";
  template <Real T>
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
  static constexpr auto on_complex = complex_math::sqrt;
  static constexpr Reads reads[] = {reads_output};
  template <Float T>
  static T compute(T x) {
    return JIFFY_BUILTIN(sqrt, x);
  }
  static auto by_x(const auto& g, const auto& at) { return g / (at.output() * 2); }
};

struct Reciprocal : Function<1, DTypeRule::floating> {
  static constexpr auto doc = "The reciprocal 1 / x. Integers give weak float64.";
  static constexpr Reads reads[] = {reads_output};
  template <Inexact T>
  static T compute(T x) {
    return convert<T>(1) / x;
  }
  static auto by_x(const auto& g, const auto& at) { return -g * square(at.output()); }
};

struct Gcd : Function<2> {
  static constexpr auto doc = "The greatest common divisor of integers.";
  template <Integer T>
  static auto size_of(T x) {
    return static_cast<std::make_unsigned_t<T>>(Abs::compute(x));
  }
  template <Integer T>
  static T compute(T x, T y) {
    auto a = size_of(x);
    for (auto b = size_of(y); b != 0;) {
      const auto rest = static_cast<decltype(a)>(a % b);
      a = b;
      b = rest;
    }
    return static_cast<T>(a);
  }
};

struct Lcm : Function<2> {
  static constexpr auto doc = "The least common multiple of integers.";
  template <Integer T>
  static T compute(T x, T y) {
    const auto divisor = Gcd::size_of(Gcd::compute(x, y));
    if (divisor == 0) return 0;
    return static_cast<T>(wrapping(Gcd::size_of(x) / divisor) * wrapping(Gcd::size_of(y)));
  }
};

}  // namespace jiffy::functions::inline JIFFY_ISA
