// The element of the complex dtypes, with NumPy's arithmetic and order.
#pragma once

#include <type_traits>

namespace jiffy {

/// Not `std::complex`, which has no order and calls a library for each product. Everything is
/// inlined, because every instruction set's kernels see it. Nothing branches on a value, because
/// the parts may be the compiler's symbols.
template <class T>
struct Complex {
  using Part = T;

  template <class U>
  [[gnu::always_inline]] explicit operator Complex<U>() const {
    return {static_cast<U>(re), static_cast<U>(im)};
  }

  [[gnu::always_inline]] friend Complex operator-(Complex a) { return {-a.re, -a.im}; }
  [[gnu::always_inline]] friend Complex operator+(Complex a, Complex b) {
    return {a.re + b.re, a.im + b.im};
  }
  [[gnu::always_inline]] friend Complex operator-(Complex a, Complex b) {
    return {a.re - b.re, a.im - b.im};
  }
  [[gnu::always_inline]] friend Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }

  /// Smith's method: dividing through by the divisor's larger part avoids squaring it.
  [[gnu::always_inline]] friend Complex operator/(Complex a, Complex b) {
    const auto is_flat = absolute(b.re) >= absolute(b.im);
    const T ratio = where(is_flat, b.im, b.re) / where(is_flat, b.re, b.im);
    const T scale = where(is_flat, b.re + b.im * ratio, b.re * ratio + b.im);
    const T real = where(is_flat, a.re + a.im * ratio, a.re * ratio + a.im);
    const T imaginary = where(is_flat, a.im - a.re * ratio, a.im * ratio - a.re);
    const auto by_zero = b.re == 0 && b.im == 0;
    const T divisor = where(by_zero, T{0}, scale);
    return {where(by_zero, a.re, real) / divisor, where(by_zero, a.im, imaginary) / divisor};
  }

  // By real part and then by imaginary part. A NaN in either makes a number unordered.
  [[gnu::always_inline]] friend auto operator==(Complex a, Complex b) {
    return a.re == b.re && a.im == b.im;
  }
  [[gnu::always_inline]] friend auto operator!=(Complex a, Complex b) { return !(a == b); }
  [[gnu::always_inline]] friend auto operator<(Complex a, Complex b) {
    const auto by_real = (a.re < b.re) & are_ordered(a.im, b.im);  // `&&` would be mispredicted
    return static_cast<decltype(a == b)>(by_real | ((a.re == b.re) & (a.im < b.im)));
  }
  [[gnu::always_inline]] friend auto operator>(Complex a, Complex b) { return b < a; }
  [[gnu::always_inline]] friend auto operator<=(Complex a, Complex b) { return a < b || a == b; }
  [[gnu::always_inline]] friend auto operator>=(Complex a, Complex b) { return b <= a; }

  T re;
  T im;

 private:
  [[gnu::always_inline]] static T where(auto condition, T a, T b) {
    if constexpr (std::is_floating_point_v<T>) {
      return condition ? a : b;
    } else {
      return T::Kind::where(condition, a, b);
    }
  }

  [[gnu::always_inline]] static T absolute(T x) {
    if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(__builtin_fabs(x));
    } else {
      return T::Kind::absolute(x);
    }
  }

  [[gnu::always_inline]] static auto are_ordered(T a, T b) {
    if constexpr (std::is_floating_point_v<T>) {
      return !__builtin_isunordered(a, b);
    } else {
      return a == a && b == b;
    }
  }
};

template <class T>
concept ComplexNumber = std::is_same_v<T, Complex<typename T::Part>>;

}  // namespace jiffy
