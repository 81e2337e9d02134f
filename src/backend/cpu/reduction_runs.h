// The order in which a reduction goes through an array of any layout.
#pragma once

#include <algorithm>
#include <utility>

#include "backend/cpu/along_axis.h"

namespace jiffy {

/// An array as alternating runs of kept and reduced axes, merged where its strides allow.
class Runs {
 public:
  /// The last run comes first. If `in_memory_order`, the axes are sorted by their strides.
  Runs(Dims shape, Dims strides, AxisMask axes, bool in_memory_order) {
    for (int axis = shape.size() - 1; axis >= 0; --axis) {
      if (shape[axis] != 1) order_.push_back(axis);
    }
    if (in_memory_order) {
      const auto step = [&](int64_t axis) {  // A broadcast axis is best outermost.
        return std::pair(static_cast<uint64_t>(std::abs(strides[axis]) - 1), -axis);
      };
      std::ranges::sort(order_, {}, step);
    }
    for (const int64_t axis : order_) {
      const Run next{shape[axis], strides[axis], contains(axes, static_cast<int>(axis))};
      if (!runs_.empty() && runs_.back().is_reduced == next.is_reduced &&
          next.stride == runs_.back().stride * runs_.back().extent) {
        runs_.back().extent *= next.extent;
      } else {
        runs_.push_back(next);
      }
    }
  }

  /// The lanes of the last reduced run, without address or dtype, if the strides can describe them.
  std::optional<Lanes> lanes() const {
    Lanes result{nullptr, {}, 1, 1, 1, 0, 1, 1};
    int i = 0;
    if (i < runs_.size() && !runs_[i].is_reduced) {
      result.inner = runs_[i].extent;
      result.inner_stride = runs_[i++].stride;
    }
    if (i < runs_.size()) {
      if (!runs_[i].is_reduced) return {};
      result.length = runs_[i].extent;
      result.length_stride = runs_[i++].stride;
    }
    if (i < runs_.size()) result.outer_stride = runs_[i].stride;
    for (; i < runs_.size(); result.outer *= runs_[i++].extent) {
      if (runs_[i].stride != result.outer_stride * result.outer) return {};
    }
    return result;
  }

  /// Drops the last reduced run. Returns the lanes of the next, in an array that has yet to get its
  /// address, or nothing if there is none.
  std::optional<Lanes> advance() {
    const auto is_reduced = [](const Run& run) { return run.is_reduced; };
    if (auto* done = std::ranges::find_if(runs_, is_reduced); done != runs_.end())
      *done = {1, 0, false};
    int64_t outer = 1;
    int64_t inner = 1;
    int i = 0;
    for (; i < runs_.size() && !runs_[i].is_reduced; ++i) inner *= runs_[i].extent;
    if (i == runs_.size()) return {};
    const int64_t length = runs_[i].extent;
    while (++i < runs_.size()) outer *= runs_[i].extent;
    return Lanes::contiguous(nullptr, {}, outer, length, inner);
  }

  /// The strides, over the kept axes of `x`, of a result that is laid out in this order.
  Shape result_strides(Dims shape, AxisMask axes) const {
    Shape strides;
    strides.pad_to(shape.size(), 0);
    int64_t size = 1;
    for (const int64_t axis : order_) {
      if (contains(axes, static_cast<int>(axis))) continue;
      strides[static_cast<int>(axis)] = std::exchange(size, size * shape[axis]);
    }
    return strides;
  }

  /// The axes that are longer than 1, the innermost first.
  Dims order() const { return order_; }

  bool keeps_order(AxisMask axes) const {
    int64_t previous = max_ndim;
    return std::ranges::all_of(order_, [&](int64_t axis) {
      return contains(axes, static_cast<int>(axis)) || axis < std::exchange(previous, axis);
    });
  }

 private:
  struct Run {
    int64_t extent;
    int64_t stride;
    bool is_reduced;
  };

  Shape order_;
  detail::SmallVector<Run, 6> runs_;
};

}  // namespace jiffy
