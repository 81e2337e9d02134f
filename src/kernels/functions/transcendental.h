// Exponentials, logarithms, powers and trigonometry. The approximations are in kernels/math.h.
#pragma once

#include <numbers>

#include "kernels/functions/function.h"
#include "kernels/math.h"

namespace jiffy::kernels::JIFFY_ISA {

struct Exp : VectorFunction<1> {
  static constexpr auto doc = "The exponential e ** x.";
  static constexpr Reads reads[] = {reads_output};
  static auto compute(auto x) { return math::exp(x); }
  static auto by_x(const auto& g, const auto& at) { return g * at.output(); }
};

struct Expm1 : VectorFunction<1> {
  static constexpr auto doc = "exp(x) - 1, accurate near zero.";
  static constexpr Reads reads[] = {reads_x};
  static auto compute(auto x) { return math::expm1(x); }
  static auto by_x(const auto& g, const auto& at) { return g * exp(at.x()); }
};

struct Log : VectorFunction<1> {
  static constexpr auto doc = "The natural logarithm.";
  static constexpr Reads reads[] = {reads_x};
  static auto compute(auto x) { return math::log(x); }
  static auto by_x(const auto& g, const auto& at) { return g / at.x(); }
};

struct Log1p : VectorFunction<1> {
  static constexpr auto doc = "log(1 + x), accurate near zero.";
  static constexpr Reads reads[] = {reads_x};
  static auto compute(auto x) { return math::log1p(x); }
  static auto by_x(const auto& g, const auto& at) { return g / (at.x() + 1); }
};

struct Log2 : VectorFunction<1> {
  static constexpr auto doc = "The logarithm to base 2.";
  static constexpr Reads reads[] = {reads_x};
  static auto compute(auto x) { return math::log2(x); }
  static auto by_x(const auto& g, const auto& at) { return g * std::numbers::log2e / at.x(); }
};

struct Log10 : VectorFunction<1> {
  static constexpr auto doc = "The logarithm to base 10.";
  static constexpr Reads reads[] = {reads_x};
  static auto compute(auto x) { return math::log10(x); }
  static auto by_x(const auto& g, const auto& at) { return g * std::numbers::log10e / at.x(); }
};

struct LogAddExp : VectorFunction<2> {
  static constexpr auto doc = "log(exp(x1) + exp(x2)), without overflow.";
  static constexpr Reads reads[] = {reads_xy, reads_xy};
  static auto compute(auto x, auto y) { return math::logaddexp(x, y); }
  static auto weight(const auto& x, const auto& y) {
    const auto same_infinity = isinf(x) & (x == y);  // whose difference is NaN
    return sigmoid(where(same_infinity, 0, x - y));
  }
  static auto by_x(const auto& g, const auto& at) { return g * weight(at.x(), at.y()); }
  static auto by_y(const auto& g, const auto& at) { return g * weight(at.y(), at.x()); }
};

struct Power : Function<2, DTypeRule::numeric> {
  static constexpr bool on_vectors = true;
  static constexpr Reads reads[] = {reads_xy, reads_x | reads_output};
  template <Float T>
  static auto compute(Vector<T> x, Vector<T> y) {
    return math::pow(x, y);
  }
  template <Integer T>
  static T compute(T x, T y) {
    if constexpr (std::is_signed_v<T>) {
      if (y < 0) refuse_negative_power();
    }
    auto result = wrapping(T{1});
    for (auto base = wrapping(x), rest = wrapping(y); rest != 0; rest >>= 1, base *= base) {
      if ((rest & 1) != 0) result *= base;
    }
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

struct Sin : VectorFunction<1> {
  static constexpr auto doc = "The sine of an angle in radians.";
  static constexpr Reads reads[] = {reads_x};
  static auto compute(auto x) { return math::sin(x); }
  static auto by_x(const auto& g, const auto& at) { return g * cos(at.x()); }
};

struct Cos : VectorFunction<1> {
  static constexpr auto doc = "The cosine of an angle in radians.";
  static constexpr Reads reads[] = {reads_x};
  static auto compute(auto x) { return math::cos(x); }
  static auto by_x(const auto& g, const auto& at) { return -g * sin(at.x()); }
};

struct Tan : VectorFunction<1> {
  static constexpr auto doc = "The tangent of an angle in radians.";
  static constexpr Reads reads[] = {reads_output};
  static auto compute(auto x) { return math::tan(x); }
  static auto by_x(const auto& g, const auto& at) { return g * (square(at.output()) + 1); }
};

struct Asin : VectorFunction<1> {
  static constexpr auto doc = "The inverse sine, in radians.";
  static constexpr Reads reads[] = {reads_x};
  static auto compute(auto x) { return math::asin(x); }
  static auto by_x(const auto& g, const auto& at) { return g / sqrt((1 - at.x()) * (1 + at.x())); }
};

struct Acos : VectorFunction<1> {
  static constexpr auto doc = "The inverse cosine, in radians.";
  static constexpr Reads reads[] = {reads_x};
  static auto compute(auto x) { return math::acos(x); }
  static auto by_x(const auto& g, const auto& at) { return -Asin::by_x(g, at); }
};

struct Atan : VectorFunction<1> {
  static constexpr auto doc = "The inverse tangent, in radians.";
  static constexpr Reads reads[] = {reads_x};
  static auto compute(auto x) { return math::atan(x); }
  static auto by_x(const auto& g, const auto& at) { return g / (square(at.x()) + 1); }
};

struct Atan2 : VectorFunction<2> {
  static constexpr auto doc = "The angle of the point (x2, x1), in radians from -pi to pi.";
  static constexpr Reads reads[] = {reads_xy, reads_xy};
  static auto compute(auto x, auto y) { return math::atan2(x, y); }
  // g * side / (x^2 + y^2), scaled so that the squares neither overflow nor vanish.
  static auto over_radius_squared(const auto& g, const auto& side, const auto& at) {
    const auto x = astype(at.x(), g.dtype(), false);
    const auto y = astype(at.y(), g.dtype(), false);
    const auto scale = stop_gradient(maximum(abs(x), abs(y)));
    return g * (side / scale) / (square(x / scale) + square(y / scale)) / scale;
  }
  static auto by_x(const auto& g, const auto& at) { return over_radius_squared(g, at.y(), at); }
  static auto by_y(const auto& g, const auto& at) { return -over_radius_squared(g, at.x(), at); }
};

struct Sinh : VectorFunction<1> {
  static constexpr auto doc = "The hyperbolic sine.";
  static constexpr Reads reads[] = {reads_x};
  static auto compute(auto x) { return math::sinh(x); }
  static auto by_x(const auto& g, const auto& at) { return g * cosh(at.x()); }
};

struct Cosh : VectorFunction<1> {
  static constexpr auto doc = "The hyperbolic cosine.";
  static constexpr Reads reads[] = {reads_x};
  static auto compute(auto x) { return math::cosh(x); }
  static auto by_x(const auto& g, const auto& at) { return g * sinh(at.x()); }
};

struct Tanh : VectorFunction<1> {
  static constexpr auto doc = "The hyperbolic tangent.";
  static constexpr Reads reads[] = {reads_output};
  static auto compute(auto x) { return math::tanh(x); }
  static auto by_x(const auto& g, const auto& at) { return g * (1 - square(at.output())); }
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

}  // namespace jiffy::kernels::JIFFY_ISA
