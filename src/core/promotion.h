// Which dtype mixed operands take, and scalars going into and out of array memory.
#pragma once

#include <initializer_list>

#include "jiffy/array.h"

namespace jiffy {

/// Orders the kinds: bool, then integer, then float, then complex.
constexpr int category_of(DType dtype) {
  return (dtype != bool_ ? 1 : 0) + (is_inexact(dtype) ? 1 : 0) + (is_complex(dtype) ? 1 : 0);
}

/// The dtype of an array after it meets a scalar.
DType promote_with_scalar(DType array, DType scalar);

/// The dtype of `x + y`. A scalar counts only when it is of a higher kind than the array.
DType result_type(const Operand& x, const Operand& y);

/// The dtype of a float result made from `dtype`.
constexpr DType floating(DType dtype) { return is_inexact(dtype) ? dtype : weak_float64; }

/// The dtype of a new array made from numbers of `dtype`, as by `full`: single precision if weak.
constexpr DType settled(DType dtype) {
  return !is_weak(dtype) ? dtype : is_complex(dtype) ? complex64 : float32;
}

/// The dtype of draws or of a range made from these arguments: float32, unless one of them is
/// float64 and not weak, or a 64-bit integer that is no plain number. Unless that is a float64
/// array, the result is weak, and so widens nothing.
DType generated_dtype(std::initializer_list<Operand> arguments);

/// Whether `dtype` is weak, and would be rounded on meeting `other`.
inline bool gives_way(DType dtype, DType other) {
  return is_weak(dtype) && real_dtype_of(promote_types(dtype, other)) != float64;
}

/// Whether a result of dtype `from` may be written to `to` by NumPy's "same_kind" rule.
bool is_same_kind(DType from, DType to);
void check_same_kind(const char* operation, DType from, DType to);

/// Throws if `dtype` is complex.
void check_real(const char* operation, DType dtype);

/// Whether `store_scalar` would succeed.
bool fits(const Scalar& value, DType dtype);

/// Writes one element. Throws if an integer dtype cannot hold the value, or a real one is given a
/// complex value.
void store_scalar(const char* operation, const Scalar& value, DType dtype, void* element);

Scalar load_scalar(DType dtype, const void* element);

}  // namespace jiffy
