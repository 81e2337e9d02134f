// Products of vectors, matrices and tensors. The result has the operands' common dtype.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "jiffy/array.h"

namespace jiffy {

/// NumPy's `x @ y`: leading axes are a batch and broadcast, and a vector acts as a row on the left
/// and as a column on the right.
Array matmul(const Array& x, const Array& y);

/// Sums over the last axis of `x` and the last but one of `y`, or its only one. A scalar
/// multiplies.
Array dot(const Operand& x, const Operand& y);

/// Sums over the last axis of both. A scalar multiplies.
Array inner(const Operand& x, const Operand& y);

/// The dot product of all the elements, with `x` conjugated.
Array vdot(const Array& x, const Array& y);

/// Dot products along an axis, with `x` conjugated. The other axes broadcast.
Array vecdot(const Array& x, const Array& y, int64_t axis = -1);

/// Matrices times vectors, and conjugated vectors times matrices. Leading axes broadcast.
Array matvec(const Array& matrices, const Array& vectors);
Array vecmat(const Array& vectors, const Array& matrices);

/// The matrix of each element of `x` times each element of `y`.
Array outer(const Array& x, const Array& y);

/// A block for each element of `x`, which is that element times `y`.
Array kron(const Operand& x, const Operand& y);

/// Sums over the last `count` axes of `x` and the first of `y`, or over pairs of named axes. The
/// result has the other axes of `x`, and then those of `y`.
Array tensordot(const Array& x, const Array& y, int64_t count = 2);
Array tensordot(const Array& x, const Array& y, Dims x_axes, Dims y_axes);

/// Cross products of vectors of length 3, which lie along one axis of each operand and of the
/// result. The other axes broadcast.
Array cross(const Array& x, const Array& y, int64_t axis = -1);
Array cross(const Array& x, const Array& y, int64_t x_axis, int64_t y_axis, int64_t result_axis);

/// NumPy's Einstein summation, as in `einsum("ij,jk->ik", {x, y})`. One operand with nothing to sum
/// gives a view.
Array einsum(std::string_view subscripts, std::span<const Array> operands);
inline Array einsum(std::string_view subscripts, std::initializer_list<Array> operands) {
  return einsum(subscripts, std::span(operands));
}

/// The shifts at which two vectors are compared: wherever they meet, as many central ones as the
/// longer has elements, or only where the shorter lies within the longer.
enum class Overlap : uint8_t { full, same, valid };

/// Element k of the full result is the sum of `x[n] * y[k - n]`.
Array convolve(const Array& x, const Array& y, Overlap overlap = Overlap::full);

/// The sums of `x[n + k] * conj(y[n])`, for rising k.
Array correlate(const Array& x, const Array& y, Overlap overlap = Overlap::valid);

}  // namespace jiffy
