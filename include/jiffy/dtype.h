// Element types and the rules that combine them.
#pragma once

#include <cstdint>
#include <type_traits>

namespace jiffy {

/// The type of an array's elements.
///
/// The weak dtypes are those of numbers, and of float results that no float array went into. They
/// are stored as float64 and complex128, and compare equal to those. They differ only in promotion,
/// where they take the precision of any other float.
enum class DType : uint8_t {
  bool_,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
  weak_float64 = float64 + 16,
  weak_complex128 = complex128 + 16,
};

inline constexpr DType bool_ = DType::bool_;
inline constexpr DType int8 = DType::int8;
inline constexpr DType int16 = DType::int16;
inline constexpr DType int32 = DType::int32;
inline constexpr DType int64 = DType::int64;
inline constexpr DType uint8 = DType::uint8;
inline constexpr DType uint16 = DType::uint16;
inline constexpr DType uint32 = DType::uint32;
inline constexpr DType uint64 = DType::uint64;
inline constexpr DType float16 = DType::float16;
inline constexpr DType bfloat16 = DType::bfloat16;
inline constexpr DType float32 = DType::float32;
inline constexpr DType float64 = DType::float64;
inline constexpr DType complex64 = DType::complex64;
inline constexpr DType complex128 = DType::complex128;
inline constexpr DType weak_float64 = DType::weak_float64;
inline constexpr DType weak_complex128 = DType::weak_complex128;

namespace detail {

enum class Kind : uint8_t { boolean, signed_integer, unsigned_integer, floating, complex };

/// Matches `std::complex`, without the cost of its header.
template <class T>
concept StandardComplex = std::is_floating_point_v<typename T::value_type> && requires(T z) {
  T(z.real(), z.imag());
};

struct DTypeInfo {
  const char* name;
  uint8_t itemsize;
  Kind kind;
};

inline constexpr int dtype_count = 15;
inline constexpr DTypeInfo dtype_infos[dtype_count] = {
    {"bool", 1, Kind::boolean},
    {"int8", 1, Kind::signed_integer},
    {"int16", 2, Kind::signed_integer},
    {"int32", 4, Kind::signed_integer},
    {"int64", 8, Kind::signed_integer},
    {"uint8", 1, Kind::unsigned_integer},
    {"uint16", 2, Kind::unsigned_integer},
    {"uint32", 4, Kind::unsigned_integer},
    {"uint64", 8, Kind::unsigned_integer},
    {"float16", 2, Kind::floating},
    {"bfloat16", 2, Kind::floating},
    {"float32", 4, Kind::floating},
    {"float64", 8, Kind::floating},
    {"complex64", 8, Kind::complex},
    {"complex128", 16, Kind::complex},
};

inline constexpr int weak_bit = 16;
static_assert(dtype_count <= weak_bit);

/// Tells every dtype from every other, and is below `2 * weak_bit`.
[[gnu::always_inline]] constexpr int code_of(DType dtype) { return static_cast<int>(dtype); }

/// Numbers the ways to store an element, so a weak dtype has that of its strong twin.
[[gnu::always_inline]] constexpr int ordinal(DType dtype) { return code_of(dtype) & ~weak_bit; }
constexpr Kind kind_of(DType dtype) { return dtype_infos[ordinal(dtype)].kind; }

template <class T>
constexpr DType find_dtype() {
  static_assert(StandardComplex<T> ? sizeof(T) <= 16 : std::is_arithmetic_v<T> && sizeof(T) <= 8,
                "no dtype holds this type");
  if constexpr (StandardComplex<T>) {
    return sizeof(T) == 8 ? complex64 : complex128;
  } else if constexpr (std::is_same_v<T, bool>) {
    return bool_;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? float32 : float64;
  } else {
    const int doublings = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
    return static_cast<DType>(ordinal(std::is_signed_v<T> ? int8 : uint8) + doublings);
  }
}

}  // namespace detail

// Comparisons ask how elements are stored. Each is spelled out, or the built-in one would be used.
#define JIFFY_COMPARE(symbol)                                               \
  [[gnu::always_inline]] constexpr bool operator symbol(DType a, DType b) { \
    return detail::ordinal(a) symbol detail::ordinal(b);                    \
  }
JIFFY_COMPARE(==)
JIFFY_COMPARE(!=)
JIFFY_COMPARE(<)
JIFFY_COMPARE(<=)
JIFFY_COMPARE(>)
JIFFY_COMPARE(>=)
#undef JIFFY_COMPARE

/// Equal, and equally weak.
[[gnu::always_inline]] constexpr bool identical(DType a, DType b) {
  return detail::code_of(a) == detail::code_of(b);
}

constexpr bool is_weak(DType dtype) { return (detail::code_of(dtype) & detail::weak_bit) != 0; }

/// The dtype that is stored as `dtype` is, and is not weak.
constexpr DType strong_dtype_of(DType dtype) { return static_cast<DType>(detail::ordinal(dtype)); }

/// The dtype that stores the C++ type `T`.
template <class T>
inline constexpr DType dtype_of = detail::find_dtype<T>();

/// NumPy's name for the dtype, such as "float32".
constexpr const char* name_of(DType dtype) {
  return detail::dtype_infos[detail::ordinal(dtype)].name;
}

/// Bytes per element.
constexpr int64_t itemsize_of(DType dtype) {
  return detail::dtype_infos[detail::ordinal(dtype)].itemsize;
}

/// A real float. `is_inexact` takes in the complex dtypes too.
constexpr bool is_floating(DType dtype) { return dtype >= float16 && dtype <= float64; }
constexpr bool is_integer(DType dtype) { return dtype >= int8 && dtype <= uint64; }
constexpr bool is_complex(DType dtype) { return dtype >= complex64; }
constexpr bool is_inexact(DType dtype) { return dtype >= float16; }

/// The dtype of an element's real part.
constexpr DType real_dtype_of(DType dtype) {
  if (is_weak(dtype)) return weak_float64;
  return dtype == complex64 ? float32 : dtype == complex128 ? float64 : dtype;
}

/// What `dtype` becomes on meeting a complex scalar.
constexpr DType complex_dtype_of(DType dtype) {
  if (is_weak(dtype) || !is_inexact(dtype)) return weak_complex128;
  return dtype == float64 || dtype == complex128 ? complex128 : complex64;
}

/// The dtype of arithmetic on two arrays. NumPy's rules, except that an integer, bool or weak
/// array takes the precision of a float array instead of widening it.
DType promote_types(DType a, DType b);

}  // namespace jiffy
