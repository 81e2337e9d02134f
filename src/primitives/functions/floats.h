// Rounding, signs and neighbours of floats.
#pragma once

#include "primitives/functions/function.h"

namespace jiffy::functions::inline JIFFY_ISA {

struct Floor : Function<1> {
  static constexpr auto doc = "Rounds down to a whole number.";
  static auto compute(Integral auto x) { return x; }
  static auto compute(Float auto x) { return round_down(x); }
};

struct Ceil : Function<1> {
  static constexpr auto doc = "Rounds up to a whole number.";
  static auto compute(Integral auto x) { return x; }
  static auto compute(Float auto x) { return round_up(x); }
};

struct Trunc : Function<1> {
  static constexpr auto doc = "Rounds towards zero to a whole number.";
  static auto compute(Integral auto x) { return x; }
  static auto compute(Float auto x) { return round_to_zero(x); }
};

struct Rint : Function<1, DTypeRule::floating> {
  static constexpr auto doc = "Rounds to the nearest whole number, and halves to the even one.";
  static auto compute(Float auto x) { return round_to_even(x); }
  template <ComplexNumber T>
  static T compute(T x) {
    return {compute(x.re), compute(x.im)};
  }
};

struct CopySign : Function<2, DTypeRule::floating> {
  static constexpr auto doc = "The size of x1 with the sign of x2.";
  static constexpr Reads reads[] = {reads_xy};
  static auto compute(Float auto x, auto y) { return copy_sign(x, y); }
  static auto by_x(const auto& g, const auto& at) {
    return where(signbit(at.y()), -g, g) * sign(at.x());
  }
};

struct SignBit : Function<1, DTypeRule::comparison> {
  static constexpr auto doc = "Whether the sign bit is set, as it is in -0.0.";
  template <class T>
  requires Integral<T> || Float<T>
  static Mask<T> compute(T x) {
    if constexpr (Float<T>) {
      return copy_sign(T{1}, x) < 0;
    } else if constexpr (Signed<T>) {
      return x < 0;
    } else {
      return false;
    }
  }
};

struct NextAfter : Function<2, DTypeRule::floating> {
  static constexpr auto doc = "The float next to x1, in the direction of x2.";
  static auto compute(Float auto x, auto y) { return call<Routine::nextafter>(x, y); }
  static auto by_x(const auto& g, const auto&) { return g; }
};

/// Half precision reaches a kernel as float32, whose neighbours are too near.
template <Half Narrow>
struct NextHalfAfter : Function<2> {
  template <Float32 T>
  static T compute(T x, T y) {
    const auto from_zero = [&] { return copy_sign(T{Narrow{1}.widen()}, y); };
    const auto stepped = [&] {
      const auto step = where((y > x) == (x > 0), 1, -1);
      const auto bits = cast<uint16_t>(reinterpret<uint16_t>(cast<Narrow>(x)) + step);
      return cast<float>(reinterpret<Narrow>(bits));
    };
    const auto next = [&] { return branch(x == 0, from_zero, stepped); };
    return branch(x < y || x > y, next, [&] { return where(x == y, y, x + y); });
  }
  static auto by_x(const auto& g, const auto&) { return g; }
};

}  // namespace jiffy::functions::inline JIFFY_ISA
