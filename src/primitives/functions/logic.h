// Comparisons, logic, bits and selection.
#pragma once

#include "primitives/functions/arithmetic.h"

namespace jiffy::functions::inline JIFFY_ISA {

struct Equal : Function<2, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x1 == x2.";
  static bool compute(auto x, auto y) { return x == y; }
};

struct NotEqual : Function<2, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x1 != x2.";
  static bool compute(auto x, auto y) { return x != y; }
};

struct Less : Function<2, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x1 < x2.";
  static bool compute(auto x, auto y) { return x < y; }
};

struct LessEqual : Function<2, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x1 <= x2.";
  static bool compute(auto x, auto y) { return x <= y; }
};

struct Greater : Function<2, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x1 > x2.";
  static bool compute(auto x, auto y) { return x > y; }
};

struct GreaterEqual : Function<2, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x1 >= x2.";
  static bool compute(auto x, auto y) { return x >= y; }
};

struct IsNan : Function<1, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x is NaN.";
  static bool compute(auto x) { return x != x; }
};

struct IsInf : Function<1, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x is positive or negative infinity.";
  static bool compute(std::integral auto) { return false; }
  static bool compute(Float auto x) { return Abs::compute(x) == __builtin_inff(); }
  static bool compute(ComplexNumber auto x) { return compute(x.re) || compute(x.im); }
};

struct IsFinite : Function<1, DTypeRule::comparison> {
  static constexpr auto doc = "Whether x is neither infinite nor NaN.";
  static bool compute(std::integral auto) { return true; }
  static bool compute(Float auto x) { return Abs::compute(x) < __builtin_inff(); }
  static bool compute(ComplexNumber auto x) { return compute(x.re) && compute(x.im); }
};

struct LogicalNot : Function<1, DTypeRule::logical> {
  static constexpr auto doc = "Whether x is zero or false.";
  static bool compute(Bool auto x) { return !x; }
};

struct LogicalAnd : Function<2, DTypeRule::logical> {
  static constexpr auto doc = "Whether both are true or nonzero.";
  static bool compute(Bool auto x, Bool auto y) { return x & y; }
};

struct LogicalOr : Function<2, DTypeRule::logical> {
  static constexpr auto doc = "Whether either is true or nonzero.";
  static bool compute(Bool auto x, Bool auto y) { return x | y; }
};

struct LogicalXor : Function<2, DTypeRule::logical> {
  static constexpr auto doc = "Whether exactly one is true or nonzero.";
  static bool compute(Bool auto x, Bool auto y) { return x != y; }
};

struct Invert : Function<1> {
  static constexpr auto doc = "The bitwise complement ~x, of integers or bools.";
  static bool compute(Bool auto x) { return !x; }
  static auto compute(Integer auto x) { return static_cast<decltype(x)>(~x); }
};

struct BitwiseAnd : Function<2> {
  static constexpr auto doc = "The bitwise x1 & x2, of integers or bools.";
  static auto compute(std::integral auto x, auto y) { return static_cast<decltype(x)>(x & y); }
};

struct BitwiseOr : Function<2> {
  static constexpr auto doc = "The bitwise x1 | x2, of integers or bools.";
  static auto compute(std::integral auto x, auto y) { return static_cast<decltype(x)>(x | y); }
};

struct BitwiseXor : Function<2> {
  static constexpr auto doc = "The bitwise x1 ^ x2, of integers or bools.";
  static auto compute(std::integral auto x, auto y) { return static_cast<decltype(x)>(x ^ y); }
};

struct LeftShift : Function<2, DTypeRule::numeric> {
  static constexpr auto doc = "The shift x1 << x2. Shifting by the width or more gives 0.";
  template <Integer T>
  static T compute(T x, T y) {
    return wrapping(y) < 8 * sizeof(T) ? static_cast<T>(wrapping(x) << wrapping(y)) : T{0};
  }
};

struct RightShift : Function<2, DTypeRule::numeric> {
  static constexpr auto doc = "The shift x1 >> x2, which keeps the sign.";
  template <Integer T>
  static T compute(T x, T y) {
    if (wrapping(y) < 8 * sizeof(T)) return static_cast<T>(x >> y);
    return static_cast<T>(std::is_signed_v<T> ? x >> (8 * sizeof(T) - 1) : 0);
  }
};

/// Unlike `||`, it has no branch to keep a loop from being vectorised.
[[gnu::always_inline]] inline bool either(bool a, bool b) { return a | b; }

/// The share of `g` that goes to the operand that `wins`: all of it, or half in a `tie`.
auto winners_share(const auto& g, const auto& wins, const auto& tie) {
  return where(tie, g * 0.5, where(wins, g, 0));
}

struct Maximum : Function<2> {
  static constexpr auto doc = "The larger of x1 and x2. NaN wins, and a tie splits the gradient.";
  static constexpr Reads reads[] = {reads_xy, reads_xy};
  static auto compute(auto x, auto y) { return either(x > y, x != x) ? x : y; }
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
  static auto compute(auto x, auto y) { return either(x < y, x != x) ? x : y; }
  static auto by_x(const auto& g, const auto& at) { return Maximum::by_y(g, at); }
  static auto by_y(const auto& g, const auto& at) { return Maximum::by_x(g, at); }
};

struct Fmax : Function<2> {
  static constexpr auto doc = "The larger of x1 and x2, ignoring a NaN.";
  static constexpr Reads reads[] = {reads_xy, reads_xy};
  static auto compute(auto x, auto y) { return either(x >= y, y != y) ? x : y; }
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
  static auto compute(auto x, auto y) { return either(x <= y, y != y) ? x : y; }
  static auto by_x(const auto& g, const auto& at) {
    return where(isnan(at.y()), g, Minimum::by_x(g, at));
  }
  static auto by_y(const auto& g, const auto& at) {
    return where(isnan(at.x()), g, Minimum::by_y(g, at));
  }
};

struct Where : Function<3, DTypeRule::selection> {
  static constexpr Reads reads[] = {reads_nothing, reads_x, reads_x};
  static auto compute(bool condition, auto y, auto z) { return condition ? y : z; }
  static auto by_y(const auto& g, const auto& at) { return where(at.x(), g, 0); }
  static auto by_z(const auto& g, const auto& at) { return where(at.x(), 0, g); }
};

}  // namespace jiffy::functions::inline JIFFY_ISA
