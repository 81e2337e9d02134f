// Taking complex numbers apart, and putting them together.
//
// A cotangent g stands for the form t -> real(g * t), as in JAX, so a holomorphic function's rules
// are those of the real one. These functions are not holomorphic. Where one has a real side, the
// dtype of `g` tells forward mode from reverse.
#pragma once

#include "primitives/functions/function.h"

namespace jiffy::functions::inline JIFFY_ISA {

struct RealPart : Function<1> {
  static constexpr auto doc = "The real part, as a new array.";
  static constexpr Field field = Field::real;
  static auto compute(auto x) { return x; }
  static auto compute(ComplexNumber auto x) { return x.re; }
  static auto by_x(const auto& g, const auto&) { return g; }
};

struct ImaginaryPart : Function<1> {
  static constexpr auto doc = "The imaginary part, as a new array. It is 0 for real numbers.";
  static constexpr Field field = Field::real;
  static auto compute(auto x) { return decltype(x){}; }
  static auto compute(ComplexNumber auto x) { return x.im; }
  static auto by_x(const auto& g, const auto&) {
    return is_complex(g.dtype()) ? imag(g) : complex(0, -g);
  }
};

struct Conjugate : Function<1> {
  static constexpr auto doc = "The complex conjugate.";
  static auto compute(auto x) { return x; }
  static auto compute(ComplexNumber auto x) { return decltype(x){x.re, -x.im}; }
  static auto by_x(const auto& g, const auto&) { return conj(g); }
};

struct Angle : Function<1, DTypeRule::floating> {
  static constexpr auto doc = "The angle from the positive real axis, in radians from -pi to pi.";
  static constexpr Field field = Field::real;
  static constexpr Reads reads[] = {reads_x};
  template <ComplexNumber T>
  static auto compute(T x) {
    return static_cast<typename T::Part>(
        call<Routine::atan2>(cast<double>(x.im), cast<double>(x.re)));
  }
  static auto compute(Float auto x) { return compute(Complex<decltype(x)>{x, 0}); }
  static auto by_x(const auto& g, const auto& at) {
    const auto is_zero = at.x() == 0;
    return where(is_zero, 0, g * complex(0, -ones_like(real(g))) / where(is_zero, 1, at.x()));
  }
};

struct MakeComplex : Function<2, DTypeRule::floating> {
  static constexpr auto doc = "The complex number with real part x1 and imaginary part x2.";
  static constexpr Field field = Field::complex;
  static auto compute(Float auto x, auto y) { return Complex<decltype(x)>{x, y}; }
  static auto by_x(const auto& g, const auto&) { return g; }
  static auto by_y(const auto& g, const auto&) {
    return is_complex(g.dtype()) ? -imag(g) : complex(0, g);
  }
};

}  // namespace jiffy::functions::inline JIFFY_ISA
