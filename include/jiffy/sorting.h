// Sorting, selecting, and searching what is sorted.
//
// All of them agree on one order: -0.0 equals 0.0, NaN comes after every number, and complex
// numbers go by their real part and then their imaginary part. Equal elements keep their order.
// With no axis, the array is flattened first.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <utility>

#include "jiffy/array.h"

namespace jiffy {

/// NaN comes last in either direction.
Array sort(const Array& x, std::optional<int64_t> axis = -1, bool descending = false);
Array argsort(const Array& x, std::optional<int64_t> axis = -1, bool descending = false);

/// The k largest elements, in descending order, and their positions. As in `max`, NaN wins.
std::pair<Array, Array> topk(const Array& x, int64_t k, int64_t axis = -1);

/// Puts at each position in `kth` the element that a sort would, with none greater before it and
/// none less after it.
Array partition(const Array& x, Dims kth, std::optional<int64_t> axis = -1);
Array argpartition(const Array& x, Dims kth, std::optional<int64_t> axis = -1);

/// The positions that sort by the last key, ties by the one before it, and so on.
Array lexsort(std::span<const Array> keys, int64_t axis = -1);
inline Array lexsort(std::initializer_list<Array> keys, int64_t axis = -1) {
  return lexsort(std::span(keys), axis);
}

enum class Side : uint8_t { left, right };

/// How many elements of the vector `sorted` are below each value, or for the right side not above
/// it. `sorter` holds the positions that sort a vector which is not sorted.
Array searchsorted(const Array& sorted, const Operand& values, Side side = Side::left,
                   const std::optional<Array>& sorter = {});

/// The number of the bin that each element falls in, from 0 to the number of `edges`, which ascend
/// or descend. A bin includes its lower edge, or with `right` its upper one.
Array digitize(const Operand& x, const Array& edges, bool right = false);

}  // namespace jiffy
