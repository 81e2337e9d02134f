// NumPy's indexing, for reading and writing.
#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "jiffy/array.h"

namespace jiffy {

/// Python's `start:stop:step`.
struct Slice {
  std::optional<int64_t> start = {};
  std::optional<int64_t> stop = {};
  int64_t step = 1;
};

struct NewAxis {};
struct Ellipsis {};
inline constexpr NewAxis newaxis;
inline constexpr Ellipsis ellipsis;

/// One entry between the brackets. An array holds integers, or is a bool mask.
using Index = std::variant<int64_t, Slice, NewAxis, Ellipsis, Array>;

/// `x[indices]`: a view, unless an entry is an array or the entries name a single element.
Array index(const Array& x, std::span<const Index> indices);
inline Array index(const Array& x, std::initializer_list<Index> indices) {
  return index(x, std::span(indices));
}

/// `x[indices] = value`. The value is broadcast and converted. Of repeated indices the last wins.
void assign(const Array& x, std::span<const Index> indices, const Operand& value);
inline void assign(const Array& x, std::initializer_list<Index> indices, const Operand& value) {
  assign(x, std::span(indices), value);
}

/// The entries at `indices` along an axis, or of the flattened array.
Array take(const Array& x, const Array& indices, std::optional<int64_t> axis = {});

/// For each position of the other axes, the entries at `indices` along `axis`.
Array take_along_axis(const Array& x, const Array& indices, int64_t axis = -1);

/// A copy of `x` with `values` added at `indices` along `axis`: the transpose of `take`.
Array scatter_add(const Array& x, const Array& indices, const Operand& values, int64_t axis = 0);

/// The coordinates of the nonzero elements, one int64 vector per axis.
std::vector<Array> nonzero(const Array& x);

/// Their positions in the flattened array.
Array flatnonzero(const Array& x);

/// Their coordinates as a matrix, with a row for each.
Array argwhere(const Array& x);

}  // namespace jiffy
