// Indices without arrays: the arithmetic, and the fast paths of subscripts.cpp.
#pragma once

#include <algorithm>

#include "core/transform.h"
#include "jiffy/indexing.h"

namespace jiffy {

inline int64_t offset_along(const Array& x, int axis, int64_t position) {
  const int64_t extent = x.shape()[axis];
  if (position < -extent || position >= extent) {
    fail<IndexError>("index: ", position, " is out of bounds for axis ", axis, " with size ",
                     extent);
  }
  return (position < 0 ? position + extent : position) * x.strides()[axis];
}

struct SlicedAxis {
  int64_t offset;
  int64_t extent;
  int64_t stride;
};

[[gnu::always_inline]] inline SlicedAxis slice_axis(const Slice& slice, int64_t extent,
                                                    int64_t stride) {
  if (slice.step == 0) fail<ValueError>("index: a slice's step must not be zero");
  const bool forward = slice.step > 0;
  const auto bound = [&](const std::optional<int64_t>& given, bool at_end) {
    const int64_t lowest = forward ? 0 : -1;
    if (!given) return at_end ? extent + lowest : lowest;
    return std::clamp(*given < 0 ? *given + extent : *given, lowest, extent + lowest);
  };
  const int64_t start = bound(slice.start, !forward);
  const int64_t distance = bound(slice.stop, forward) - start;
  if (forward ? distance <= 0 : distance >= 0) return {0, 0, stride};
  if (slice.step == 1) return {start * stride, distance, stride};
  const int64_t count = (distance + (forward ? -1 : 1)) / slice.step + 1;
  return {start * stride, count, count > 1 ? stride * slice.step : stride};
}

/// Whether integers name one element of an array that is no tracer. Its place is added to `offset`.
inline bool names_plain_element(const Array& x, std::span<const Index> entries, int64_t& offset) {
  if (std::ssize(entries) != x.ndim() || is_traced(x)) return false;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const int64_t* position = std::get_if<int64_t>(&entries[axis]);
    if (position == nullptr) return false;
    offset += offset_along(x, axis, *position);
  }
  return true;
}

/// A fast path for a view of a few axes. No array for anything else, a mistake in the number of
/// entries included.
inline Array plain_view(const Array& x, std::span<const Index> entries) {
  constexpr int most = 8;
  const Slice* lone = entries.size() == 1 ? std::get_if<Slice>(entries.data()) : nullptr;
  if (lone != nullptr && x.ndim() == 1) {
    const SlicedAxis sliced = slice_axis(*lone, x.shape()[0], x.strides()[0]);
    return make_view(x, sliced.offset, {sliced.extent}, {sliced.stride});
  }
  if (x.ndim() > most || entries.size() > most) return {};
  int unmentioned = x.ndim();
  int ellipses = 0;
  for (const Index& entry : entries) {
    if (std::holds_alternative<Array>(entry)) return {};
    ellipses += std::holds_alternative<Ellipsis>(entry) ? 1 : 0;
    unmentioned -=
        std::holds_alternative<int64_t>(entry) || std::holds_alternative<Slice>(entry) ? 1 : 0;
  }
  if (unmentioned < 0 || ellipses > 1) return {};

  int64_t shape[2 * most];
  int64_t strides[2 * most];
  int ndim = 0;
  int axis = 0;
  int64_t offset = 0;
  const auto push = [&](int64_t extent, int64_t stride) {
    shape[ndim] = extent;
    strides[ndim++] = stride;
  };
  const auto keep_unmentioned = [&] {
    for (; unmentioned > 0; --unmentioned, ++axis) push(x.shape()[axis], x.strides()[axis]);
  };
  for (const Index& entry : entries) {
    if (const int64_t* position = std::get_if<int64_t>(&entry)) {
      offset += offset_along(x, axis++, *position);
    } else if (const Slice* slice = std::get_if<Slice>(&entry)) {
      const SlicedAxis sliced = slice_axis(*slice, x.shape()[axis], x.strides()[axis]);
      offset += sliced.offset;
      push(sliced.extent, sliced.stride);
      ++axis;
    } else if (std::holds_alternative<NewAxis>(entry)) {
      push(1, 0);
    } else {
      keep_unmentioned();
    }
  }
  keep_unmentioned();
  if (ndim == 0 && ellipses > 0) return {};  // So a 0-d result always stands for an element.
  return make_view(x, offset, {shape, shape + ndim}, {strides, strides + ndim});
}

}  // namespace jiffy
