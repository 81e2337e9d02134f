// Rounding, signs and neighbours of floats.
#pragma once

#include "primitives/functions/function.h"

namespace jiffy::functions::inline JIFFY_ISA {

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
  template <ComplexNumber T>
  static T compute(T x) {
    return {compute(x.re), compute(x.im)};
  }
};

struct CopySign : Function<2, DTypeRule::floating> {
  static constexpr auto doc = "The size of x1 with the sign of x2.";
  static constexpr Reads reads[] = {reads_xy};
  static auto compute(Float auto x, auto y) { return JIFFY_BUILTIN(copysign, x, y); }
  static auto by_x(const auto& g, const auto& at) {
    return where(signbit(at.y()), -g, g) * sign(at.x());
  }
};

struct SignBit : Function<1, DTypeRule::comparison> {
  static constexpr auto doc = "Whether the sign bit is set, as it is in -0.0.";
  template <std::integral T>
  static bool compute(T x) {
    return std::is_signed_v<T> && static_cast<int64_t>(x) < 0;
  }
  static bool compute(Float auto x) { return CopySign::compute(decltype(x){1}, x) < 0; }
};

struct NextAfter : Function<2, DTypeRule::floating> {
  static constexpr auto doc = "The float next to x1, in the direction of x2.";
  static auto compute(Float auto x, auto y) { return JIFFY_BUILTIN(nextafter, x, y); }
  static auto by_x(const auto& g, const auto&) { return g; }
};

/// Half precision reaches a kernel as float32, whose neighbours are too near.
template <Half Narrow>
struct NextHalfAfter : Function<2> {
  static float compute(std::same_as<float> auto x, float y) {
    if (!(x < y || x > y)) return x == y ? y : x + y;
    if (x == 0) return __builtin_copysignf(Narrow{1}.widen(), y);
    const int step = (y > x) == (x > 0) ? 1 : -1;
    return Narrow{static_cast<uint16_t>(Narrow::from(x).bits + step)}.widen();
  }
  static auto by_x(const auto& g, const auto&) { return g; }
};

}  // namespace jiffy::functions::inline JIFFY_ISA
