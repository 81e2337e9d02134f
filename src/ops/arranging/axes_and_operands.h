// Small steps that the functions which arrange arrays have in common.
#pragma once

#include <optional>
#include <span>

#include "core/device.h"
#include "core/shape.h"
#include "core/storage.h"
#include "jiffy/array.h"

namespace jiffy::arranging {

using ArrayList = detail::SmallVector<Array, 6>;

/// The view of `length` entries from `start` along an axis. Nothing is checked.
Array part_of(const Array& x, int axis, int64_t start, int64_t length);

Shape with_extent(Dims shape, int axis, int64_t extent);

/// `dims` after as many `filler`s as make `count` entries.
Shape left_padded(Dims dims, int count, int64_t filler);

/// A vector as axis `axis` of `ndim`, the others having length 1.
Array along_axis(const Array& vector, int axis, int ndim);

/// The elements as a vector: a view if the strides allow.
Array flattened(const Array& x);

/// An array and a checked axis of it. With no axis, the flattened array and 0.
struct ArrayAndAxis {
  ArrayAndAxis(const char* operation, const Array& x, std::optional<int64_t> given);
  int64_t length() const { return array.shape()[axis]; }

  Array array;
  int axis;
};

/// The dtype for a result of `dtype` in which a scalar counts as an array, as it does in NumPy's
/// functions other than the elementwise ones: it makes small integers int64, and so keeps them from
/// wrapping. Floats are not widened.
constexpr DType with_scalar_as_array(DType dtype, DType scalar) {
  return is_integer(dtype) && is_integer(scalar) && dtype != uint64 ? int64 : dtype;
}

/// `value` itself, or a scalar as a 0-d array in the dtype that it takes beside `other`, by that
/// rule.
Array array_beside(const char* operation, const Operand& value, const Operand& other);

/// The dtype of a sum of them all, of which there must be at least one.
DType common_dtype(std::span<const Operand> operands);

/// `value` as an array of that dtype: itself, if it is one.
Array array_of(const char* operation, const Operand& value, DType dtype);

/// Something to write to a vector of `count` elements: the first elements of `values`, starting
/// again when they run out. No array if there are none.
Array cycled(const char* operation, const Operand& values, int64_t count, DType dtype);

/// The first device but the host that one of them is on, or else the host.
Device device_among(std::span<const Operand> operands);

void check_least_ndim(const char* operation, const Array& x, int ndim);

/// Throws if the sum or product does not fit.
int64_t extent_sum(const char* operation, int64_t a, int64_t b);
int64_t extent_product(const char* operation, int64_t a, int64_t b);

}  // namespace jiffy::arranging
