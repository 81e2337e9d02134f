// Steps of training that are worth a single pass.
#pragma once

#include "primitives/functions/arithmetic.h"

namespace jiffy::functions::inline JIFFY_ISA {

struct Relu : Function<1, DTypeRule::numeric> {
  static constexpr auto doc = "maximum(x, 0), except that the gradient at 0 is 0.";
  static constexpr Reads reads[] = {reads_output};
  template <Real T>
  static T compute(T x) {
    return where(x <= 0, T{0}, x);
  }
  static auto by_x(const auto& g, const auto& at) { return where_positive(at.output(), g); }
};

/// y where x is positive or NaN, and 0 elsewhere.
struct WherePositive : Function<2, DTypeRule::floating> {
  static constexpr Reads reads[] = {reads_nothing, reads_x};
  template <Float T>
  static T compute(T x, T y) {
    return where(x <= 0, T{0}, y);
  }
  static auto by_y(const auto& g, const auto& at) { return where_positive(at.x(), g); }
};

/// The Huber loss of an error x, quadratic up to y and linear beyond.
struct Huber : Function<2, DTypeRule::floating> {
  static constexpr Reads reads[] = {reads_xy};
  template <Float T>
  static T compute(T x, T y) {
    const T size = Abs::compute(x);
    const T capped = where(size < y, size, y);
    return capped * (size - capped / 2);
  }
  static auto by_x(const auto& g, const auto& at) { return g * clip(at.x(), -at.y(), at.y()); }
};

/// Moves x the fraction z of the way to y. Exact at both ends, and where x equals y.
struct Interpolate : Function<3, DTypeRule::floating> {
  static constexpr Reads reads[] = {reads_rest, reads_rest};
  template <Float T>
  static T compute(T x, T y, T z) {
    return where(either(z == 1, x == y), y, x + z * (y - x));
  }
  static auto by_x(const auto& g, const auto& at) { return g * (1 - at.input(2)); }
  static auto by_y(const auto& g, const auto& at) { return g * at.input(2); }
};

}  // namespace jiffy::functions::inline JIFFY_ISA
