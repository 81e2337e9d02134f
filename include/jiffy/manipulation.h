// Rearranging and joining arrays.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "jiffy/array.h"

namespace jiffy {

/// One extent may be -1. A view where the strides allow one, and otherwise a copy; `copy` demands
/// one or the other.
Array reshape(const Array& x, Dims shape, std::optional<bool> copy = {});

// The functions down to `broadcast_to` return views.

Array permute_dims(const Array& x, Dims axes);

/// Reverses the order of the axes.
Array transpose(const Array& x);

/// Swaps the last two axes.
Array matrix_transpose(const Array& x);

Array swapaxes(const Array& x, int64_t first, int64_t second);
Array moveaxis(const Array& x, Dims sources, Dims destinations);

/// Inserts axes of length 1, at these positions of the result.
Array expand_dims(const Array& x, const Axes& axes = 0);

/// Removes axes of length 1: all of them by default.
Array squeeze(const Array& x, const Axes& axes = {});

Array flip(const Array& x, const Axes& axes = {});

/// The view is read-only.
Array broadcast_to(const Array& x, Dims shape);

/// Joins along an existing axis, or flattened if `axis` is `std::nullopt`.
Array concat(std::span<const Array> arrays, std::optional<int64_t> axis = 0);
inline Array concat(std::initializer_list<Array> arrays, std::optional<int64_t> axis = 0) {
  return concat(std::span(arrays), axis);
}

/// Joins arrays of one shape along a new axis.
Array stack(std::span<const Array> arrays, int64_t axis = 0);
inline Array stack(std::initializer_list<Array> arrays, int64_t axis = 0) {
  return stack(std::span(arrays), axis);
}

}  // namespace jiffy
