#include "core/promotion.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/element_types.h"
#include "core/fail.h"

namespace jiffy {
namespace {

using detail::Kind;
using detail::kind_of;

[[noreturn]] void refuse_scalar(const char* operation, const Scalar& value, DType dtype) {
  const auto real = value.as<double>();
  if (std::isnan(real)) fail<ValueError>(operation, ": cannot convert nan to ", dtype);
  const bool is_exact = !is_floating(value.dtype()) && value.fits<int64_t>();
  const MessagePart shown = is_exact ? MessagePart(value.as<int64_t>()) : MessagePart(real);
  fail<OverflowError>(operation, ": ", shown, " is out of bounds for ", dtype);
}

}  // namespace

DType promote_types(DType a, DType b) {
  if (identical(a, b)) return a;
  if (is_complex(a) || is_complex(b))
    return complex_dtype_of(promote_types(real_dtype_of(a), real_dtype_of(b)));
  if (category_of(a) != category_of(b)) return category_of(a) > category_of(b) ? a : b;
  if (is_weak(a) || is_weak(b)) return is_weak(a) ? b : a;
  if (is_floating(a)) return std::max({a, b, float32});
  if (kind_of(a) == kind_of(b)) return std::max(a, b);
  const DType with_sign = std::min(a, b);
  const DType without_sign = std::max(a, b);
  if (without_sign == uint64) return weak_float64;
  return std::max(with_sign, without_sign == uint8    ? int16
                             : without_sign == uint16 ? int32
                                                      : int64);
}

DType promote_with_scalar(DType array, DType scalar) {
  if (category_of(scalar) <= category_of(array)) return array;
  return is_complex(scalar) ? complex_dtype_of(array) : is_floating(scalar) ? weak_float64 : int64;
}

DType generated_dtype(std::initializer_list<Operand> arguments) {
  DType of_arrays = weak_float64;
  bool has_double = false;
  for (const Operand& argument : arguments) {
    const DType real = real_dtype_of(argument.dtype());
    if (argument.is_array()) of_arrays = promote_types(of_arrays, real);
    const bool is_plain = !argument.is_array() && !argument.scalar().has_own_width();
    has_double |= identical(real, float64) || (!is_plain && (real == int64 || real == uint64));
  }
  return has_double ? computed_as(of_arrays) : float32;
}

DType result_type(const Operand& x, const Operand& y) {
  if (x.is_array() == y.is_array()) return promote_types(x.dtype(), y.dtype());
  const DType array = (x.is_array() ? x : y).dtype();
  const Scalar& scalar = (x.is_array() ? y : x).scalar();
  if (scalar.has_own_width()) {
    if (const DType both = promote_types(array, scalar.dtype()); is_integer(both)) return both;
  }
  return promote_with_scalar(array, scalar.dtype());
}

void check_real(const char* operation, DType dtype) {
  if (is_complex(dtype)) fail<TypeError>(operation, ": not defined for dtype ", dtype);
}

bool is_same_kind(DType from, DType to) {
  const bool drops_sign =
      kind_of(from) == Kind::signed_integer && kind_of(to) == Kind::unsigned_integer;
  return category_of(from) <= category_of(to) && !drops_sign;
}

void check_same_kind(const char* operation, DType from, DType to) {
  if (!is_same_kind(from, to)) {
    fail<TypeError>(operation, ": cannot write ", from, " values into an array of dtype ", to,
                    "; convert them with astype first");
  }
}

bool fits(const Scalar& value, DType dtype) {
  if (is_complex(value.dtype())) return is_complex(dtype) || dtype == bool_;
  return visit_dtype(dtype, [&]<class T>() {
    if constexpr (is_integer(dtype_of<T>)) {
      return value.fits<T>();
    } else {
      return true;
    }
  });
}

void store_scalar(const char* operation, const Scalar& value, DType dtype, void* element) {
  if (is_complex(value.dtype()) && !fits(value, dtype)) {
    fail<TypeError>(operation, ": cannot convert a complex number to ", dtype);
  }
  visit_dtype(dtype, [&]<class T>() {
    T result;
    if constexpr (ComplexNumber<T>) {
      result = {value.as<typename T::Part>(), static_cast<typename T::Part>(value.imag())};
    } else if constexpr (Half<T>) {
      const bool is_whole = is_integer(value.dtype());
      result = is_whole && value.fits<int64_t>()    ? convert<T>(value.as<int64_t>())
               : is_whole && value.fits<uint64_t>() ? convert<T>(value.as<uint64_t>())
                                                    : convert<T>(value.as<double>());
    } else {
      if constexpr (is_integer(dtype_of<T>)) {
        if (!value.fits<T>()) refuse_scalar(operation, value, dtype);
      }
      result = value.as<T>();
    }
    std::memcpy(element, &result, sizeof result);
  });
}

Scalar load_scalar(DType dtype, const void* element) {
  return visit_dtype(dtype, [&]<class T>() {
    Stored<T> value;
    std::memcpy(&value, element, sizeof value);
    if constexpr (ComplexNumber<T>) {
      return Scalar::complex(value.re, value.im).with_dtype(dtype);
    } else if constexpr (Half<T>) {
      return Scalar(value.widen()).with_dtype(dtype);
    } else {
      return Scalar(static_cast<T>(value)).with_dtype(dtype);
    }
  });
}

}  // namespace jiffy
