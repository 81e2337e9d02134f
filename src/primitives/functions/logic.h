// Comparisons, logic, bits and selection.
#pragma once

#include "primitives/functions/arithmetic.h"

namespace jiffy::functions::inline JIFFY_ISA {

struct Equal : Function<2, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x1 == x2.";
  static auto compute(auto x, auto y) { return x == y; }
};

struct NotEqual : Function<2, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x1 != x2.";
  static auto compute(auto x, auto y) { return x != y; }
};

struct Less : Function<2, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x1 < x2.";
  static auto compute(auto x, auto y) { return x < y; }
};

struct LessEqual : Function<2, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x1 <= x2.";
  static auto compute(auto x, auto y) { return x <= y; }
};

struct Greater : Function<2, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x1 > x2.";
  static auto compute(auto x, auto y) { return x > y; }
};

struct GreaterEqual : Function<2, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x1 >= x2.";
  static auto compute(auto x, auto y) { return x >= y; }
};

struct IsNan : Function<1, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x is NaN.";
  static auto compute(auto x) { return x != x; }
};

struct IsInf : Function<1, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x is positive or negative infinity.";
  static auto compute(Integral auto x) { return Mask<decltype(x)>(false); }
  static auto compute(Float auto x) { return absolute(x) == infinity<ElementOf<decltype(x)>>; }
  static auto compute(ComplexNumber auto x) { return compute(x.re) || compute(x.im); }
};

struct IsFinite : Function<1, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x is neither infinite nor NaN.";
  static auto compute(Integral auto x) { return Mask<decltype(x)>(true); }
  static auto compute(Float auto x) { return absolute(x) < infinity<ElementOf<decltype(x)>>; }
  static auto compute(ComplexNumber auto x) { return compute(x.re) && compute(x.im); }
};

struct LogicalNot : Function<1, DTypeRule::logical> {
  static constexpr auto doc = "Whether x is zero or false.";
  static auto compute(Bool auto x) { return !x; }
};

struct LogicalAnd : Function<2, DTypeRule::logical> {
  static constexpr auto doc = "Whether both are true or nonzero.";
  static auto compute(Bool auto x, Bool auto y) { return both(x, y); }
};

struct LogicalOr : Function<2, DTypeRule::logical> {
  static constexpr auto doc = "Whether either is true or nonzero.";
  static auto compute(Bool auto x, Bool auto y) { return either(x, y); }
};

struct LogicalXor : Function<2, DTypeRule::logical> {
  static constexpr auto doc = "Whether exactly one is true or nonzero.";
  static auto compute(Bool auto x, Bool auto y) { return x != y; }
};

struct Invert : Function<1> {
  static constexpr auto doc = "The bitwise complement ~x, of integers or bools.";
  static auto compute(Bool auto x) { return !x; }
  static auto compute(Integer auto x) { return static_cast<decltype(x)>(~x); }
};

struct BitwiseAnd : Function<2> {
  static constexpr auto doc = "The bitwise x1 & x2, of integers or bools.";
  static auto compute(Integral auto x, auto y) { return static_cast<decltype(x)>(x & y); }
};

struct BitwiseOr : Function<2> {
  static constexpr auto doc = "The bitwise x1 | x2, of integers or bools.";
  static auto compute(Integral auto x, auto y) { return static_cast<decltype(x)>(x | y); }
};

struct BitwiseXor : Function<2> {
  static constexpr auto doc = "The bitwise x1 ^ x2, of integers or bools.";
  static auto compute(Integral auto x, auto y) { return static_cast<decltype(x)>(x ^ y); }
};

struct LeftShift : Function<2, DTypeRule::numeric> {
  static constexpr auto doc = "The shift x1 << x2. Shifting by the width or more gives 0.";
  template <Integer T>
  static T compute(T x, T y) {
    const auto shifted = [&] { return static_cast<T>(wrapping(x) << wrapping(y)); };
    return branch(wrapping(y) < width_of<T>, shifted, [] { return T{0}; });
  }
};

struct RightShift : Function<2, DTypeRule::numeric> {
  static constexpr auto doc = "The shift x1 >> x2, which keeps the sign.";
  template <Integer T>
  static T compute(T x, T y) {
    const auto beyond = [&] { return Signed<T> ? static_cast<T>(x >> (width_of<T> - 1)) : T{0}; };
    return branch(
        wrapping(y) < width_of<T>, [&] { return static_cast<T>(x >> y); }, beyond);
  }
};

/// The share of `g` that goes to the operand that `wins`: all of it, or half in a `tie`.
auto winners_share(const auto& g, const auto& wins, const auto& tie) {
  return where(tie, g * 0.5, where(wins, g, 0));
}

struct Maximum : Function<2> {
  static constexpr auto doc = "The larger of x1 and x2. NaN wins, and a tie splits the gradient.";
  static constexpr Reads reads[] = {reads_xy, reads_xy};
  static auto compute(auto x, auto y) { return where(either(x > y, x != x), x, y); }
  static auto by_x(const auto& g, const auto& at) {
    return winners_share(g, at.x() > at.y(), at.x() == at.y());
  }
  static auto by_y(const auto& g, const auto& at) {
    return winners_share(g, at.y() > at.x(), at.x() == at.y());
  }
};

struct Minimum : Function<2> {
  static constexpr auto doc = "The smaller of x1 and x2. NaN wins, and a tie splits the gradient.";
  static constexpr Reads reads[] = {reads_xy, reads_xy};
  static auto compute(auto x, auto y) { return where(either(x < y, x != x), x, y); }
  static auto by_x(const auto& g, const auto& at) { return Maximum::by_y(g, at); }
  static auto by_y(const auto& g, const auto& at) { return Maximum::by_x(g, at); }
};

struct Fmax : Function<2> {
  static constexpr auto doc = "The larger of x1 and x2, ignoring a NaN.";
  static constexpr Reads reads[] = {reads_xy, reads_xy};
  static auto compute(auto x, auto y) { return where(either(x >= y, y != y), x, y); }
  static auto by_x(const auto& g, const auto& at) {
    return where(isnan(at.y()), g, Maximum::by_x(g, at));
  }
  static auto by_y(const auto& g, const auto& at) {
    return where(isnan(at.x()), g, Maximum::by_y(g, at));
  }
};

struct Fmin : Function<2> {
  static constexpr auto doc = "The smaller of x1 and x2, ignoring a NaN.";
  static constexpr Reads reads[] = {reads_xy, reads_xy};
  static auto compute(auto x, auto y) { return where(either(x <= y, y != y), x, y); }
  static auto by_x(const auto& g, const auto& at) {
    return where(isnan(at.y()), g, Minimum::by_x(g, at));
  }
  static auto by_y(const auto& g, const auto& at) {
    return where(isnan(at.x()), g, Minimum::by_y(g, at));
  }
};

struct Where : Function<3, DTypeRule::selection> {
  static constexpr Reads reads[] = {reads_nothing, reads_x, reads_x};
  static auto compute(Bool auto condition, auto y, auto z) { return where(condition, y, z); }
  static auto by_y(const auto& g, const auto& at) { return where(at.x(), g, 0); }
  static auto by_z(const auto& g, const auto& at) { return where(at.x(), 0, g); }
};

}  // namespace jiffy::functions::inline JIFFY_ISA
