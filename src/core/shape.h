// Checks and arithmetic on shapes and axes. `operation` names the caller in error messages.
#pragma once

#include <cstdint>

#include "core/fail.h"
#include "jiffy/shape.h"

namespace jiffy {

/// A set of axes: bit i stands for axis i.
using AxisMask = uint64_t;

constexpr bool contains(AxisMask mask, int axis) { return ((mask >> axis) & 1) != 0; }

/// For an `a` that is not negative. The sum is unsigned, since a broadcast axis may be as long as
/// int64 allows.
constexpr int64_t divide_up(int64_t a, int64_t b) {
  return static_cast<int64_t>((static_cast<uint64_t>(a) + b - 1) / b);
}

/// For shapes that an array already has, which cannot overflow.
constexpr int64_t element_count(Dims shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

/// The same for a shape from outside. Throws unless an array of `dtype` can have it.
[[gnu::always_inline]] inline int64_t checked_element_count(const char* operation, Dims shape,
                                                            DType dtype) {
  if (shape.size() > max_ndim) [[unlikely]] {
    fail<ValueError>(operation, ": ", shape.size(), " dimensions exceed the limit of ", max_ndim);
  }
  int64_t count = 1;
  int64_t bytes = itemsize_of(dtype);  // Skips zeros, so that no stride can overflow either.
  for (const int64_t extent : shape) {
    if (extent < 0) [[unlikely]] {
      fail<ValueError>(operation, ": negative dimension in shape ", shape);
    }
    if (extent != 0 && __builtin_mul_overflow(bytes, extent, &bytes)) [[unlikely]] {
      fail<ValueError>(operation, ": an array of shape ", shape, " and dtype ", dtype,
                       " is too big");
    }
    count *= extent;
  }
  return count;
}

/// Maps an axis that may be negative into [0, ndim).
inline int checked_axis(const char* operation, int64_t axis, int ndim) {
  if (axis < -ndim || axis >= ndim) [[unlikely]] {
    fail<AxisError>(operation, ": axis ", axis, " is out of bounds for an array of dimension ",
                    ndim);
  }
  return static_cast<int>(axis < 0 ? axis + ndim : axis);
}

AxisMask checked_axes(const char* operation, const Axes& axes, int ndim);

/// The axes in a mask, in order.
Shape list_axes(AxisMask mask);

/// Widens `shape` to what it and `other` broadcast to. Leaves it alone and returns false if they
/// do not.
bool broadcast_with(Shape& shape, Dims other);

/// Whether an array of shape `from` can be broadcast to `to`.
bool broadcasts_to(Dims from, Dims to);

/// The lowest and the highest offset of an element from the first, in a layout that is not empty.
struct Reach {
  Reach(Dims shape, Dims strides) {
    for (int axis = 0; axis < shape.size(); ++axis) {
      const int64_t distance = (shape[axis] - 1) * strides[axis];
      (distance < 0 ? lowest : highest) += distance;
    }
  }

  int64_t lowest = 0;
  int64_t highest = 0;
};

inline Shape concatenated(Dims a, Dims b, Dims c = {}) {
  Shape result = a;
  result.append(b.begin(), b.end());
  result.append(c.begin(), c.end());
  return result;
}

}  // namespace jiffy
