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
    return divide(x, y);
  }
  static auto by_x(const auto& g, const auto& at) { return g / at.y(); }
  static auto by_y(const auto& g, const auto& at) { return -(g * at.output()) / at.y(); }
};

/// An integer divisor, with 1 in place of those that could trap: 0, and -1 under the lowest
/// integer.
template <Integer T>
T safe_divisor(T y) {
  if constexpr (Signed<T>) {
    return where(either(y == 0, y == -1), T{1}, y);
  } else {
    return where(y == 0, T{1}, y);
  }
}

/// Whether a quotient that was rounded towards zero, and left `rest`, lies above its floor.
template <Real T>
Mask<T> was_rounded_up(T rest, T y) {
  if constexpr (Float<T>) {
    return rest != 0 && (rest < 0) != (y < 0);
  } else if constexpr (Signed<T>) {
    return rest != 0 && (rest ^ y) < 0;
  } else {
    return false;
  }
}

struct Remainder : Function<2, DTypeRule::numeric> {
  static constexpr auto doc =
      "The remainder x1 % x2, with the sign of x2. An integer remainder by zero is 0.";
  static constexpr Reads reads[] = {reads_nothing, reads_xy};
  template <Integer T>
  static T compute(T x, T y) {
    const T rest = static_cast<T>(x % safe_divisor(y));
    return static_cast<T>(rest + where(was_rounded_up(rest, y), y, T{0}));
  }
  template <Float T>
  static T compute(T x, T y) {
    const T rest = call<Routine::fmod>(x, y);
    return where(rest == 0, copy_sign(rest, y), where(was_rounded_up(rest, y), rest + y, rest));
  }
  static auto by_x(const auto& g, const auto&) { return g; }
  static auto by_y(const auto& g, const auto& at) { return -g * floor_divide(at.x(), at.y()); }
};

struct FloorDivide : Function<2, DTypeRule::numeric> {
  static constexpr auto doc =
      "The quotient x1 // x2, rounded down. An integer divided by zero gives 0.";
  template <Integer T>
  static T compute(T x, T y) {
    const T divisor = safe_divisor(y);
    const auto excess = was_rounded_up(static_cast<T>(x % divisor), y);
    T quotient = static_cast<T>(x / divisor - static_cast<T>(excess));
    if constexpr (Signed<T>) quotient = where(y == -1, negate(x), quotient);
    return where(y == 0, T{0}, quotient);
  }
  // floor(x / y) is wrong where the quotient rounds up to a whole number, as 2.0 / 0.2 does. The
  // exact remainder settles it.
  template <Float T>
  static T compute(T x, T y) {
    const auto by_remainder = [&] {
      const T rest = call<Routine::fmod>(x, y);
      const T nearly_whole = (x - rest) / y - where(was_rounded_up(rest, y), T{1}, T{0});
      const T below = round_down(nearly_whole);
      const T whole = where(nearly_whole - below > T(0.5), below + 1, below);
      return branch(
          nearly_whole == 0, [&] { return copy_sign(T{0}, x / y); }, [&] { return whole; });
    };
    const auto is_unbounded = y == 0 || absolute(x) == infinity<ElementOf<T>>;
    return branch(
        is_unbounded, [&] { return x / y; }, by_remainder);
  }
};

struct Fmod : Function<2, DTypeRule::numeric> {
  static constexpr auto doc = "The remainder of x1 / x2 with the sign of x1, as in C.";
  static constexpr Reads reads[] = {reads_nothing, reads_xy | reads_output};
  template <Integer T>
  static T compute(T x, T y) {
    return static_cast<T>(x % safe_divisor(y));
  }
  static auto compute(Float auto x, auto y) { return call<Routine::fmod>(x, y); }
  static auto by_x(const auto& g, const auto&) { return g; }
  static auto by_y(const auto& g, const auto& at) {
    return g * rint((at.output() - at.x()) / at.y());
  }
};

struct Negative : Function<1> {
  static constexpr auto doc = "The negation -x.";
  template <Number T>
  static T compute(T x) {
    return negate(x);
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
    using Wide = Like<T, double>;
    const Wide a = cast<double>(absolute(x));
    const Wide b = cast<double>(absolute(y));
    Wide scale = 1;  // A power of two that keeps the squares in range.
    if constexpr (!Float32<T>) {
      scale = where(a + b > 0x1p500, 0x1p-600, where(a + b < 0x1p-500, 0x1p600, 1.0));
    }
    const Wide length = square_root(a * scale * (a * scale) + b * scale * (b * scale)) / scale;
    const auto is_infinite = either(a == infinity<double>, b == infinity<double>);  // even by NaN
    return static_cast<T>(where(is_infinite, infinity<double>, length));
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
      return absolute(x);
    } else if constexpr (Signed<T>) {
      return where(x < 0, negate(x), x);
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
    const T unless_positive = where(x == 0, T{0}, where(x != x, x, static_cast<T>(-1)));
    return where(x > 0, T{1}, unless_positive);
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
  static auto on_complex(auto z) { return call<Routine::csqrt>(z); }
  template <Float T>
  static T compute(T x) {
    return square_root(x);
  }
  static auto by_x(const auto& g, const auto& at) { return g / (at.output() * 2); }
};

struct Reciprocal : Function<1, DTypeRule::floating> {
  static constexpr auto doc = "The reciprocal 1 / x. Integers give weak float64.";
  static constexpr Reads reads[] = {reads_output};
  template <Inexact T>
  static T compute(T x) {
    return divide(convert<T>(1), x);
  }
  static auto by_x(const auto& g, const auto& at) { return -g * square(at.output()); }
};

struct Gcd : Function<2> {
  static constexpr auto doc = "The greatest common divisor of integers.";
  template <Integer T>
  static auto size_of(T x) {
    return cast<std::make_unsigned_t<ElementOf<T>>>(Abs::compute(x));
  }
  template <Integer T>
  static T compute(T x, T y) {
    auto a = size_of(x);
    auto b = size_of(y);
    const auto step = [&] {
      const auto rest = static_cast<decltype(a)>(a % b);
      a = b;
      b = rest;
    };
    repeat_while([&] { return b != 0; }, step, a, b);
    return static_cast<T>(a);
  }
};

struct Lcm : Function<2> {
  static constexpr auto doc = "The least common multiple of integers.";
  template <Integer T>
  static T compute(T x, T y) {
    const auto divisor = safe_divisor(Gcd::size_of(Gcd::compute(x, y)));
    return static_cast<T>(wrapping(Gcd::size_of(x) / divisor) * wrapping(Gcd::size_of(y)));
  }
};

}  // namespace jiffy::functions::inline JIFFY_ISA
