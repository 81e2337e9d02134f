#include "core/shape.h"

#include <bit>

namespace jiffy {

AxisMask checked_axes(const char* operation, const Axes& axes, int ndim) {
  if (axes.is_all()) return ndim == 0 ? 0 : ~AxisMask{0} >> (64 - ndim);
  AxisMask mask = 0;
  for (const int64_t given : axes.list()) {
    const int axis = checked_axis(operation, given, ndim);
    if (contains(mask, axis)) fail<ValueError>(operation, ": repeated axis in ", axes.list());
    mask |= AxisMask{1} << axis;
  }
  return mask;
}

Shape list_axes(AxisMask mask) {
  Shape axes;
  for (; mask != 0; mask &= mask - 1) axes.push_back(std::countr_zero(mask));
  return axes;
}

bool broadcast_with(Shape& shape, Dims other) {
  const int extra = other.size() - shape.size();
  const int first_shared = extra > 0 ? extra : 0;
  for (int i = first_shared; i < other.size(); ++i) {
    if (shape[i - extra] != other[i] && shape[i - extra] != 1 && other[i] != 1) return false;
  }
  for (int i = first_shared; i < other.size(); ++i) {
    if (other[i] != 1) shape[i - extra] = other[i];
  }
  if (extra > 0) shape = concatenated(other.slice(0, extra), shape);
  return true;
}

bool broadcasts_to(Dims from, Dims to) {
  const int extra = to.size() - from.size();
  if (extra < 0) return false;
  for (int i = 0; i < from.size(); ++i) {
    if (from[i] != 1 && from[i] != to[i + extra]) return false;
  }
  return true;
}

Shape broadcast_shapes(Dims a, Dims b) {
  Shape shape = a;
  if (!broadcast_with(shape, b)) {
    fail<ValueError>("broadcast_shapes: cannot broadcast shapes ", a, " and ", b);
  }
  checked_element_count("broadcast_shapes", shape, bool_);
  return shape;
}

}  // namespace jiffy
