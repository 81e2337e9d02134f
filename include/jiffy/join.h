// Joining arrays.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include "jiffy/array.h"

namespace jiffy {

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

/// Join along axis 0 after `atleast_2d`, along axis 1 (0 for vectors) after `atleast_1d`, along
/// axis 2 after `atleast_3d`, and along axis 1 with vectors as columns.
Array vstack(std::span<const Array> arrays);
Array hstack(std::span<const Array> arrays);
Array dstack(std::span<const Array> arrays);
Array column_stack(std::span<const Array> arrays);

/// An array, a number, or a list of these, nested to any depth.
struct Blocks {
  Blocks(Array x) : array(std::move(x)) {}
  Blocks(Scalar value) : number(value) {}
  template <class T>
  requires std::is_arithmetic_v<T> Blocks(T value) : number(value) {}
  Blocks(std::initializer_list<Blocks> items) : list(items) {}
  explicit Blocks(std::vector<Blocks> items) : list(std::move(items)) {}

  Array array;
  std::optional<Scalar> number;
  std::vector<Blocks> list;
};

/// Joins the innermost lists along the last axis, those around them along the one before, and so
/// on: `block({{a, b}, {c, d}})`. Blocks with too few axes get leading ones.
Array block(const Blocks& blocks);

}  // namespace jiffy
