// The C++ type behind each dtype, and conversion between them.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/complex.h"
#include "core/half.h"
#include "jiffy/dtype.h"

namespace jiffy {

template <>
inline constexpr DType dtype_of<Float16> = float16;
template <>
inline constexpr DType dtype_of<BFloat16> = bfloat16;
template <>
inline constexpr DType dtype_of<Complex<float>> = complex64;
template <>
inline constexpr DType dtype_of<Complex<double>> = complex128;

template <class T>
concept Half = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// How an element lies in memory. A bool is a byte, since another library's may hold any value.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

/// The dtype in which arithmetic on `dtype` is done.
constexpr DType computed_as(DType dtype) {
  return dtype == float16 || dtype == bfloat16 ? float32 : dtype;
}

/// Calls `visitor.template operator()<T>()` with the dtype's type, which is not complex.
template <class Visitor>
[[gnu::always_inline]] inline decltype(auto) visit_real_dtype(DType dtype, const Visitor& visitor) {
  // clang-format off
  switch (strong_dtype_of(dtype)) {
    case bool_: return visitor.template operator()<bool>();
    case int8: return visitor.template operator()<int8_t>();
    case int16: return visitor.template operator()<int16_t>();
    case int32: return visitor.template operator()<int32_t>();
    case int64: return visitor.template operator()<int64_t>();
    case uint8: return visitor.template operator()<uint8_t>();
    case uint16: return visitor.template operator()<uint16_t>();
    case uint32: return visitor.template operator()<uint32_t>();
    case uint64: return visitor.template operator()<uint64_t>();
    case float16: return visitor.template operator()<Float16>();
    case bfloat16: return visitor.template operator()<BFloat16>();
    case float32: return visitor.template operator()<float>();
    case float64: return visitor.template operator()<double>();
    case complex64: case complex128: case weak_float64: case weak_complex128: break;
  }
  // clang-format on
  __builtin_unreachable();
}

/// The same for any dtype.
template <class Visitor>
[[gnu::always_inline]] inline decltype(auto) visit_dtype(DType dtype, const Visitor& visitor) {
  if (dtype == complex64) return visitor.template operator()<Complex<float>>();
  if (dtype == complex128) return visitor.template operator()<Complex<double>>();
  return visit_real_dtype(dtype, visitor);
}

template <class Visitor>
[[gnu::always_inline]] inline void for_each_dtype(const Visitor& visitor) {
  for (int i = 0; i < detail::dtype_count; ++i) visit_dtype(static_cast<DType>(i), visitor);
}

/// Drops the fraction. C++ leaves a float out of range undefined; here it gives the lowest value
/// of a 32- or 64-bit integer, wrapped to `To`, on every processor.
template <class To, class From>
[[gnu::always_inline]] inline To truncate(From value) {
  using Wide =
      std::conditional_t<(sizeof(To) < 4 || std::is_same_v<To, int32_t>), int32_t, int64_t>;
  constexpr auto lowest = static_cast<From>(std::numeric_limits<Wide>::min());
  if constexpr (std::is_same_v<To, uint64_t>) {
    if (value >= -lowest && value < -2 * lowest) return static_cast<To>(value);
  }
  return static_cast<To>(static_cast<Wide>(value >= lowest && value < -lowest ? value : lowest));
}

/// A float32 from which a half is rounded as if straight from `value`.
template <class From>
[[gnu::always_inline]] inline float before_narrowing(From value) {
  if constexpr (ComplexNumber<From>) {
    return before_narrowing(value.re);
  } else if constexpr (sizeof(From) <= 2 || std::is_same_v<From, float>) {
    return static_cast<float>(value);
  } else {
    if constexpr (std::is_integral_v<From> && sizeof(From) == 8) {
      // A double would round these itself, so the bits that it cannot hold are rounded to odd.
      constexpr From lost = 0x7ff;
      const From high = value >> 53;
      if (high != 0 && high + 1 != 0) value = (value | ((value & lost) + lost)) & ~lost;
    }
    return narrow_to_odd(static_cast<double>(value));
  }
}

/// `astype` for one element.
template <class To, class From>
[[gnu::always_inline]] inline To convert(From value) {
  if constexpr (std::is_same_v<To, From> || (ComplexNumber<From> && ComplexNumber<To>)) {
    return To(value);
  } else if constexpr (ComplexNumber<To>) {
    return {convert<typename To::Part>(value), 0};
  } else if constexpr (ComplexNumber<From>) {
    if constexpr (std::is_same_v<To, bool>) return value != From{};
    return convert<To>(value.re);
  } else if constexpr (Half<From>) {
    return convert<To>(value.widen());
  } else if constexpr (Half<To>) {
    return To::from(before_narrowing(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return truncate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace jiffy
