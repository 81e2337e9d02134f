// Circular and hyperbolic functions. The approximations are in math/.
#pragma once

#include "primitives/functions/function.h"
#include "primitives/functions/math/all.h"
#include "primitives/functions/math/complex.h"

namespace jiffy::functions::inline JIFFY_ISA {

struct Sin : VectorFunction<1> {
  static constexpr auto doc = "The sine of an angle in radians.";
  static constexpr Reads reads[] = {reads_x};
  static auto on_complex(auto z) { return call<Routine::csin>(z); }
  static auto compute(auto x) { return math::sin(x); }
  static auto by_x(const auto& g, const auto& at) { return g * cos(at.x()); }
};

struct Cos : VectorFunction<1> {
  static constexpr auto doc = "The cosine of an angle in radians.";
  static constexpr Reads reads[] = {reads_x};
  static auto on_complex(auto z) { return call<Routine::ccos>(z); }
  static auto compute(auto x) { return math::cos(x); }
  static auto by_x(const auto& g, const auto& at) { return -g * sin(at.x()); }
};

struct Tan : VectorFunction<1> {
  static constexpr auto doc = "The tangent of an angle in radians.";
  static constexpr Reads reads[] = {reads_output};
  static auto on_complex(auto z) { return call<Routine::ctan>(z); }
  static auto compute(auto x) { return math::tan(x); }
  static auto by_x(const auto& g, const auto& at) { return g * (square(at.output()) + 1); }
};

struct Asin : VectorFunction<1> {
  static constexpr auto doc = "The inverse sine, in radians.";
  static constexpr Reads reads[] = {reads_x};
  static auto on_complex(auto z) { return call<Routine::casin>(z); }
  static auto compute(auto x) { return math::asin(x); }
  static auto by_x(const auto& g, const auto& at) { return g / sqrt((1 - at.x()) * (1 + at.x())); }
};

struct Acos : VectorFunction<1> {
  static constexpr auto doc = "The inverse cosine, in radians.";
  static constexpr Reads reads[] = {reads_x};
  static auto on_complex(auto z) { return call<Routine::cacos>(z); }
  static auto compute(auto x) { return math::acos(x); }
  static auto by_x(const auto& g, const auto& at) { return -Asin::by_x(g, at); }
};

struct Atan : VectorFunction<1> {
  static constexpr auto doc = "The inverse tangent, in radians.";
  static constexpr Reads reads[] = {reads_x};
  static auto on_complex(auto z) { return call<Routine::catan>(z); }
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
  static auto on_complex(auto z) { return call<Routine::csinh>(z); }
  static auto compute(auto x) { return math::sinh(x); }
  static auto by_x(const auto& g, const auto& at) { return g * cosh(at.x()); }
};

struct Cosh : VectorFunction<1> {
  static constexpr auto doc = "The hyperbolic cosine.";
  static constexpr Reads reads[] = {reads_x};
  static auto on_complex(auto z) { return call<Routine::ccosh>(z); }
  static auto compute(auto x) { return math::cosh(x); }
  static auto by_x(const auto& g, const auto& at) { return g * sinh(at.x()); }
};

struct Tanh : VectorFunction<1> {
  static constexpr auto doc = "The hyperbolic tangent.";
  static constexpr Reads reads[] = {reads_output};
  static auto on_complex(auto z) { return complex_math::tanh(z); }
  static auto compute(auto x) { return math::tanh(x); }
  static auto by_x(const auto& g, const auto& at) { return through_tanh(at.output(), g); }
};

/// y times the slope of tanh, at the point where tanh is x. It takes one pass, and not three.
struct ThroughTanh : Function<2, DTypeRule::floating> {
  static constexpr Reads reads[] = {reads_xy, reads_x};
  template <Inexact T>
  static T compute(T x, T y) {
    return y * (convert<T>(1.0F) - x * x);
  }
  static auto by_x(const auto& g, const auto& at) { return g * at.y() * (at.x() * -2); }
  static auto by_y(const auto& g, const auto& at) { return through_tanh(at.x(), g); }
};

struct Asinh : VectorFunction<1> {
  static constexpr auto doc = "The inverse hyperbolic sine.";
  static constexpr Reads reads[] = {reads_x};
  static auto on_complex(auto z) { return call<Routine::casinh>(z); }
  static auto compute(auto x) { return math::asinh(x); }
  static auto by_x(const auto& g, const auto& at) {
    return g / (is_complex(at.x().dtype()) ? sqrt(square(at.x()) + 1) : hypot(at.x(), 1));
  }
};

struct Acosh : VectorFunction<1> {
  static constexpr auto doc = "The inverse hyperbolic cosine.";
  static constexpr Reads reads[] = {reads_x};
  static auto on_complex(auto z) { return call<Routine::cacosh>(z); }
  static auto compute(auto x) { return math::acosh(x); }
  static auto by_x(const auto& g, const auto& at) {
    return g / (sqrt(at.x() - 1) * sqrt(at.x() + 1));
  }
};

struct Atanh : VectorFunction<1> {
  static constexpr auto doc = "The inverse hyperbolic tangent.";
  static constexpr Reads reads[] = {reads_x};
  static auto on_complex(auto z) { return call<Routine::catanh>(z); }
  static auto compute(auto x) { return math::atanh(x); }
  static auto by_x(const auto& g, const auto& at) { return g / ((1 - at.x()) * (1 + at.x())); }
};

}  // namespace jiffy::functions::inline JIFFY_ISA
