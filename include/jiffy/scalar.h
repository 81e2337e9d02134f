// A number that is not an array.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "jiffy/dtype.h"

namespace jiffy {

/// A bool, an integer, a float or a complex number. Beside an array it adopts the array's dtype
/// within its kind: `x * 2.0` does not widen a float32 `x`.
class Scalar {
 public:
  Scalar() : Scalar(0) {}

  template <std::integral T>
  Scalar(T value) : integer_(static_cast<int64_t>(value)), form_(Form::integer) {
    dtype_ = std::is_same_v<T, bool> ? bool_ : int64;
    if (std::is_unsigned_v<T> && integer_ < 0) {
      form_ = Form::above_int64;
      dtype_ = uint64;
    }
  }

  template <std::floating_point T>
  Scalar(T value) : real_(static_cast<double>(value)), form_(Form::real), dtype_(weak_float64) {}

  template <detail::StandardComplex T>
  Scalar(T value)
      : Scalar(complex(static_cast<double>(value.real()), static_cast<double>(value.imag()))) {}

  static Scalar complex(double real, double imaginary) {
    Scalar result(real);
    result.imaginary_ = imaginary;
    result.dtype_ = weak_complex128;
    return result;
  }

  /// The dtype it takes when no array is involved: by default bool, int64 or a weak one.
  DType dtype() const { return dtype_; }

  /// The same value with another default dtype. A float given an integer dtype stands for an
  /// integer too large for 64 bits.
  Scalar with_dtype(DType dtype) const {
    Scalar result = *this;
    result.dtype_ = dtype;
    return result;
  }

  /// The same integer, with a width of its own, as NumPy's have: it widens a narrower array.
  Scalar with_own_width() const {
    Scalar result = *this;
    result.has_own_width_ = true;
    return result;
  }
  bool has_own_width() const { return has_own_width_; }

  /// The value, converted as `static_cast` would. A real type gets the real part.
  template <class T>
  T as() const {
    if constexpr (detail::StandardComplex<T>) {
      using Part = typename T::value_type;
      return T(as<Part>(), static_cast<Part>(imaginary_));
    } else {
      if (std::is_same_v<T, bool> && imaginary_ != 0) return static_cast<T>(true);
      if (form_ == Form::real) return static_cast<T>(real_);
      if (form_ == Form::integer) return static_cast<T>(integer_);
      return static_cast<T>(static_cast<uint64_t>(integer_));
    }
  }

  double imag() const { return imaginary_; }

  /// Whether the integer type `T` holds the value, once any fraction is dropped.
  template <std::integral T>
  bool fits() const {
    using Limits = std::numeric_limits<T>;
    if (form_ == Form::above_int64) return std::is_unsigned_v<T> && sizeof(T) == 8;
    if (form_ == Form::integer) {
      if (integer_ < 0) return integer_ >= static_cast<int64_t>(Limits::min());
      return static_cast<uint64_t>(integer_) <= static_cast<uint64_t>(Limits::max());
    }
    const double whole = __builtin_trunc(real_);
    return is_floating(dtype_) && whole >= static_cast<double>(Limits::min()) &&
           whole < static_cast<double>(Limits::max()) + 1.0;
  }

 private:
  enum class Form : uint8_t { integer, above_int64, real };

  union {
    int64_t integer_;
    double real_;
  };
  double imaginary_ = 0;
  Form form_;
  DType dtype_;
  bool has_own_width_ = false;
};

}  // namespace jiffy
