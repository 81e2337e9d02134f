// Exponentials, logarithms and powers. The approximations are in math/.
#pragma once

#include <numbers>

#include "primitives/functions/function.h"
#include "primitives/functions/math/all.h"
#include "primitives/functions/math/complex.h"

namespace jiffy::functions::inline JIFFY_ISA {

struct Exp : VectorFunction<1> {
  static constexpr auto doc = "The exponential e ** x.";
  static constexpr Reads reads[] = {reads_output};
  static auto on_complex(auto z) { return call<Routine::cexp>(z); }
  static auto compute(auto x) { return math::exp(x); }
  static auto by_x(const auto& g, const auto& at) { return g * at.output(); }
};

struct Exp2 : VectorFunction<1> {
  static constexpr auto doc = "The power 2 ** x.";
  static constexpr Reads reads[] = {reads_output};
  static auto on_complex(auto z) { return complex_math::exp2(z); }
  static auto compute(auto x) { return math::exp2(x); }
  static auto by_x(const auto& g, const auto& at) { return g * (at.output() * std::numbers::ln2); }
};

struct Expm1 : VectorFunction<1> {
  static constexpr auto doc = "exp(x) - 1, accurate near zero.";
  static constexpr Reads reads[] = {reads_x};
  static auto on_complex(auto z) { return complex_math::expm1(z); }
  static auto compute(auto x) { return math::expm1(x); }
  static auto by_x(const auto& g, const auto& at) { return g * exp(at.x()); }
};

struct Log : VectorFunction<1> {
  static constexpr auto doc = "The natural logarithm.";
  static constexpr Reads reads[] = {reads_x};
  static auto on_complex(auto z) { return call<Routine::clog>(z); }
  static auto compute(auto x) { return math::log(x); }
  static auto by_x(const auto& g, const auto& at) { return g / at.x(); }
};

struct Log1p : VectorFunction<1> {
  static constexpr auto doc = "log(1 + x), accurate near zero.";
  static constexpr Reads reads[] = {reads_x};
  static auto on_complex(auto z) { return complex_math::log1p(z); }
  static auto compute(auto x) { return math::log1p(x); }
  static auto by_x(const auto& g, const auto& at) { return g / (at.x() + 1); }
};

struct Log2 : VectorFunction<1> {
  static constexpr auto doc = "The logarithm to base 2.";
  static constexpr Reads reads[] = {reads_x};
  static auto on_complex(auto z) { return complex_math::log2(z); }
  static auto compute(auto x) { return math::log2(x); }
  static auto by_x(const auto& g, const auto& at) { return g * std::numbers::log2e / at.x(); }
};

struct Log10 : VectorFunction<1> {
  static constexpr auto doc = "The logarithm to base 10.";
  static constexpr Reads reads[] = {reads_x};
  static auto on_complex(auto z) { return complex_math::log10(z); }
  static auto compute(auto x) { return math::log10(x); }
  static auto by_x(const auto& g, const auto& at) { return g * std::numbers::log10e / at.x(); }
};

struct LogAddExp : VectorFunction<2> {
  static constexpr auto doc = "log(exp(x1) + exp(x2)), without overflow.";
  static constexpr Reads reads[] = {reads_xy, reads_xy};
  static auto compute(auto x, auto y) { return math::logaddexp(x, y); }
  static auto weight(const auto& x, const auto& y) {
    const auto same_infinity = isinf(x) & (x == y);              // whose difference is NaN
    return sigmoid(where(same_infinity, minimum(x, 0), x - y));  // Two of -inf both weigh 0.
  }
  static auto by_x(const auto& g, const auto& at) { return g * weight(at.x(), at.y()); }
  static auto by_y(const auto& g, const auto& at) { return g * weight(at.y(), at.x()); }
};

struct Power : Function<2, DTypeRule::numeric> {
  static constexpr bool on_vectors = true;
  static constexpr Reads reads[] = {reads_xy, reads_x | reads_output};
  static auto on_complex(auto x, auto y) { return complex_math::pow(x, y); }
  template <Float T>
  static T compute(T x, T y) {
    return math::pow(x, y);
  }
  template <Integer T>
  static T compute(T x, T y) {
    if constexpr (Signed<T>) fail_if(y < 0, Fault::negative_power);
    auto result = wrapping(T{1});
    auto base = wrapping(x);
    auto rest = wrapping(y);
    const auto take_next_bit = [&] {
      result = where((rest & 1U) != 0U, result * base, result);
      base = base * base;
      rest = rest >> 1;
    };
    repeat_while([&] { return rest != 0U; }, take_next_bit, result, base, rest);
    return static_cast<T>(result);
  }
  // The guards keep 0 * inf out of the slopes of x ** 0 and 0 ** y, which are 0.
  static auto by_x(const auto& g, const auto& at) {
    const auto y = astype(at.y(), g.dtype(), false);
    return g * y * pow(where((at.x() == 0) & (y == 0), 1, at.x()), y - 1);
  }
  static auto by_y(const auto& g, const auto& at) {
    const auto x = astype(at.x(), g.dtype(), false);
    return g * at.output() * log(where(x == 0, 1, x));
  }
};

struct Cbrt : Function<1, DTypeRule::floating> {
  static constexpr auto doc = "The cube root.";
  static constexpr Reads reads[] = {reads_output};
  template <Float T>
  static T compute(T x) {
    const auto wide = cast<double>(x);
    const auto root = call<Routine::cbrt>(wide);
    // The C library's is off by up to 4 ULP. One step of Newton's method removes that.
    const T refined = static_cast<T>(root - (root - wide / (root * root)) / 3);
    return where(either(root == 0, absolute(root) == infinity<double>), x, refined);
  }
  static auto by_x(const auto& g, const auto& at) { return g / (square(at.output()) * 3); }
};

struct Sigmoid : VectorFunction<1> {
  static constexpr auto doc = "The logistic function 1 / (1 + exp(-x)).";
  static constexpr Reads reads[] = {reads_output};
  static auto compute(auto x) { return math::sigmoid(x); }
  static auto by_x(const auto& g, const auto& at) { return g * at.output() * (1 - at.output()); }
};

struct Erf : VectorFunction<1> {
  static constexpr auto doc = "The error function.";
  static constexpr Reads reads[] = {reads_x};
  static auto compute(auto x) { return math::erf(x); }
  static auto by_x(const auto& g, const auto& at) {
    return g * (exp(-square(at.x())) * (2 * std::numbers::inv_sqrtpi));
  }
};

}  // namespace jiffy::functions::inline JIFFY_ISA
