// Reshaping arrays, and reordering, adding, removing and broadcasting their axes.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "jiffy/array.h"

namespace jiffy {

/// One extent may be -1. A view where the strides allow one, and otherwise a copy; `copy` demands
/// one or the other.
Array reshape(const Array& x, Dims shape, std::optional<bool> copy = {});

// The functions below return views.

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

/// Read-only views in the shape that all broadcast to. An array of that shape stays as it is.
std::vector<Array> broadcast_arrays(std::span<const Array> arrays);

/// A vector of length n takes the shape (1, n), or (1, n, 1). A matrix gets a last axis.
Array atleast_1d(const Array& x);
Array atleast_2d(const Array& x);
Array atleast_3d(const Array& x);

/// Quarter turns, in the direction from the first axis to the second.
Array rot90(const Array& x, int64_t turns = 1, int64_t axis1 = 0, int64_t axis2 = 1);

}  // namespace jiffy
