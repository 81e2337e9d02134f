// NumPy's indexing: slices and integers make a view, and arrays then gather from it.
#include <algorithm>

#include "core/element.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "jiffy/jiffy.h"
#include "ops/copy.h"
#include "ops/gather.h"
#include "ops/strided.h"

namespace jiffy {
namespace {

void check_integer_indices(const char* operation, const Array& indices) {
  if (!is_integer(indices.dtype())) {
    fail<IndexError>(operation, ": an array of indices must hold integers, not ", indices.dtype());
  }
}

int axes_consumed(const Index& entry) {
  if (const Array* array = std::get_if<Array>(&entry)) {
    return array->dtype() == bool_ ? array->ndim() : 1;
  }
  return std::holds_alternative<int64_t>(entry) || std::holds_alternative<Slice>(entry) ? 1 : 0;
}

int64_t offset_along(const Array& x, int axis, int64_t position) {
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

// Applies the entries of an index one at a time.
class Selection {
 public:
  Selection(const Array& x, std::span<const Index> entries) : x_(x) {
    int64_t consumed = 0;
    for (const Index& entry : entries) consumed += axes_consumed(entry);
    if (consumed > x.ndim()) {
      fail<IndexError>("index: ", consumed, " indices are too many for shape ", x.shape());
    }
    unmentioned_ = x.ndim() - static_cast<int>(consumed);
    for (const Index& entry : entries) {
      std::visit([this](const auto& item) { take(item); }, entry);
      if (shape_.size() + x.ndim() - axis_ > 2 * max_ndim) break;  // refused below
    }
    while (axis_ < x.ndim()) keep_axis();
    if (shape_.size() > max_ndim) {
      fail<IndexError>("index: the result exceeds the limit of ", max_ndim, " dimensions");
    }
    if (separated_ && !picks_.indices.empty()) move_picked_axes_first();
  }

  bool has_picks() const { return !picks_.indices.empty(); }
  bool is_element() const { return shape_.empty() && !saw_ellipsis_; }
  const Picks& picks() const { return picks_; }
  Array view() const { return make_view(x_, offset_, shape_, strides_); }

 private:
  int64_t extent() const { return x_.shape()[axis_]; }
  int64_t stride() const { return x_.strides()[axis_]; }

  void push_axis(int64_t extent, int64_t stride) {
    shape_.push_back(extent);
    strides_.push_back(stride);
  }

  void keep_axis() {
    push_axis(extent(), stride());
    ++axis_;
  }

  // Beside arrays, integers count as arrays too. If a slice or the like stands between any two,
  // the picked axes come first in the result.
  void note_pick() {
    separated_ |= gap_;
    picking_ = true;
  }
  void note_gap() { gap_ = picking_; }

  void take(int64_t position) {
    offset_ += offset_along(x_, axis_, position);
    ++axis_;
    note_pick();
  }

  void take(const Slice& slice) {
    const SlicedAxis sliced = slice_axis(slice, extent(), stride());
    offset_ += sliced.offset;
    push_axis(sliced.extent, sliced.stride);
    ++axis_;
    note_gap();
  }

  void take(NewAxis /*unused*/) {
    push_axis(1, 0);
    note_gap();
  }

  void take(Ellipsis /*unused*/) {
    if (std::exchange(saw_ellipsis_, true)) fail<IndexError>("index: only one ellipsis is allowed");
    for (int i = 0; i < unmentioned_; ++i) keep_axis();
    note_gap();
  }

  void take(const Array& array) {
    if (array.dtype() != bool_) {
      check_integer_indices("index", array);
      pick_next_axis(array);
      return keep_axis();
    }
    if (array.ndim() == 0) {  // True and False index a new axis of length 1.
      pick_next_axis(zeros({array.item<int64_t>()}, int64));
      return push_axis(1, 0);
    }
    const Dims covered = x_.shape().slice(axis_, axis_ + array.ndim());
    if (array.shape() != covered) {
      fail<IndexError>("index: a mask of shape ", array.shape(), " does not match axes of shape ",
                       covered);
    }
    for (Array& coordinates : nonzero(array)) {
      pick_next_axis(std::move(coordinates));
      keep_axis();
    }
  }

  void pick_next_axis(Array indices) {
    if (picks_.indices.empty()) picks_.first_axis = shape_.size();
    picks_.indices.push_back(std::move(indices));
    picked_axes_.push_back(shape_.size());
    // A bit for each array even after a 0-d mask, which names no axis.
    int name = axis_;
    while (name < max_ndim - 1 && picks_.named_axes >> name != 0) ++name;
    picks_.named_axes |= AxisMask{1} << std::min(name, max_ndim - 1);
    note_pick();
  }

  void move_picked_axes_first() {
    for (int i = 0; i < picked_axes_.size(); ++i) {
      for (Shape* list : {&shape_, &strides_}) {
        std::rotate(list->begin() + i, list->begin() + picked_axes_[i],
                    list->begin() + picked_axes_[i] + 1);
      }
    }
    picks_.first_axis = 0;
  }

  const Array& x_;
  int axis_ = 0;         // the next axis of `x_`
  int unmentioned_ = 0;  // how many axes an ellipsis stands for
  int64_t offset_ = 0;
  Shape shape_;
  Shape strides_;
  Picks picks_;
  Shape picked_axes_;  // in the view
  bool saw_ellipsis_ = false;
  bool picking_ = false;
  bool gap_ = false;
  bool separated_ = false;
};

Picks along(const char* operation, const Array& x, const Array& indices, int64_t axis) {
  check_integer_indices(operation, indices);
  const int first = checked_axis(operation, axis, x.ndim());
  Picks picks;
  picks.first_axis = first;
  picks.named_axes = AxisMask{1} << first;
  picks.indices.push_back(indices);
  return picks;
}

// A short cut for a lone integer or slice. No array for anything else.
Array leading_view(const Array& x, std::span<const Index> entries) {
  if (entries.size() != 1 || x.ndim() == 0) return {};
  if (const int64_t* position = std::get_if<int64_t>(entries.data())) {
    return make_view(x, offset_along(x, 0, *position), x.shape().slice(1, x.ndim()),
                     x.strides().slice(1, x.ndim()));
  }
  const Slice* slice = std::get_if<Slice>(entries.data());
  if (slice == nullptr) return {};
  const SlicedAxis sliced = slice_axis(*slice, x.shape()[0], x.strides()[0]);
  if (x.ndim() == 1) return make_view(x, sliced.offset, {sliced.extent}, {sliced.stride});
  Shape shape = x.shape();
  Shape strides = x.strides();
  shape[0] = sliced.extent;
  strides[0] = sliced.stride;
  return make_view(x, sliced.offset, shape, strides);
}

[[gnu::noinline]] Array index_in_general(const Array& x, std::span<const Index> entries) {
  const Array* rows = entries.size() == 1 ? std::get_if<Array>(entries.data()) : nullptr;
  if (rows != nullptr && is_integer(rows->dtype()) && x.ndim() > 0) {
    return gather(x, along("index", x, *rows, 0));  // It needs no view.
  }
  const Selection selection(x, entries);
  if (selection.has_picks()) return gather(selection.view(), selection.picks());
  return selection.is_element() ? copy(selection.view()) : selection.view();
}

}  // namespace

Array index(const Array& x, std::span<const Index> indices) {
  Array view = leading_view(x, indices);
  if (!view.defined()) return index_in_general(x, indices);
  return view.ndim() == 0 ? copy(view) : std::move(view);
}

void assign(const Array& x, std::span<const Index> indices, const Operand& value) {
  if (const Array view = leading_view(x, indices); view.defined()) {
    return overwrite("assignment", view, value);
  }
  const Selection selection(x, indices);
  if (selection.has_picks()) return scatter(selection.view(), selection.picks(), value);
  overwrite("assignment", selection.view(), value);
}

Array take(const Array& x, const Array& indices, std::optional<int64_t> axis) {
  if (!axis) return take(reshape(x, {-1}), indices, 0);
  return gather(x, along("take", x, indices, *axis));
}

Array take_along_axis(const Array& x, const Array& indices, int64_t axis) {
  check_integer_indices("take_along_axis", indices);
  const int chosen = checked_axis("take_along_axis", axis, x.ndim());
  if (indices.ndim() != x.ndim()) {
    fail<ValueError>("take_along_axis: indices of shape ", indices.shape(),
                     " must have as many dimensions as the array of shape ", x.shape());
  }
  Picks picks{{}, 0, checked_axes("take_along_axis", {}, x.ndim())};
  for (int i = 0; i < x.ndim(); ++i) {
    Shape shape;
    shape.pad_to(x.ndim(), 1);
    shape[i] = x.shape()[i];
    picks.indices.push_back(i == chosen ? indices : reshape(arange(shape[i]), shape));
  }
  return gather(x, picks);
}

Array scatter_add(const Array& x, const Array& indices, const Operand& values, int64_t axis) {
  const Picks picks = along("scatter_add", x, indices, axis);
  const DType dtype = result_type(x, values);
  const Array result = astype(x, computed_as(dtype));
  accumulate(result, picks, values);
  return astype(result, dtype, false);
}

std::vector<Array> nonzero(const Array& x) {
  if (x.ndim() == 0) fail<ValueError>("nonzero: needs at least one dimension");
  // Always a private copy: the flags are read twice, and must not change in between.
  const Array mask = dense_copy(concrete("nonzero", x), bool_);
  const auto* flags = elements_of<const uint8_t>(mask);
  const int64_t count = mask.size() - std::count(flags, flags + mask.size(), 0);
  std::vector<Array> coordinates;
  coordinates.reserve(x.ndim());
  for (int axis = 0; axis < x.ndim(); ++axis) coordinates.push_back(empty({count}, int64));
  for (int64_t i = 0, found = 0; found < count; ++i) {
    if (flags[i] == 0) continue;
    int64_t rest = i;
    for (int axis = x.ndim() - 1; axis > 0; rest /= x.shape()[axis--]) {
      elements_of<int64_t>(coordinates[axis])[found] = rest % x.shape()[axis];
    }
    elements_of<int64_t>(coordinates[0])[found++] = rest;
  }
  return coordinates;
}

}  // namespace jiffy
