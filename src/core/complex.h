// The element of the complex dtypes, with NumPy's arithmetic and order.
#pragma once

#include <type_traits>

namespace jiffy {

/// Not `std::complex`, which has no order and calls a library for each product. Everything is
/// inlined, because every instruction set's kernels see it.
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
    if (b.re == 0 && b.im == 0) return {a.re / T{0}, a.im / T{0}};
    if (__builtin_fabs(b.re) >= __builtin_fabs(b.im)) {
      const T ratio = b.im / b.re;
      const T scale = b.re + b.im * ratio;
      return {(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale};
    }
    const T ratio = b.re / b.im;
    const T scale = b.re * ratio + b.im;
    return {(a.re * ratio + a.im) / scale, (a.im * ratio - a.re) / scale};
  }

  // By real part and then by imaginary part. A NaN in either makes a number unordered.
  [[gnu::always_inline]] friend bool operator==(Complex a, Complex b) {
    return a.re == b.re && a.im == b.im;
  }
  [[gnu::always_inline]] friend bool operator<(Complex a, Complex b) {
    return a.re == b.re ? a.im < b.im : a.re < b.re && !__builtin_isunordered(a.im, b.im);
  }
  [[gnu::always_inline]] friend bool operator>(Complex a, Complex b) { return b < a; }
  [[gnu::always_inline]] friend bool operator<=(Complex a, Complex b) { return a < b || a == b; }
  [[gnu::always_inline]] friend bool operator>=(Complex a, Complex b) { return b <= a; }

  T re;
  T im;
};

template <class T>
concept ComplexNumber = std::is_same_v<T, Complex<float>> || std::is_same_v<T, Complex<double>>;

}  // namespace jiffy
