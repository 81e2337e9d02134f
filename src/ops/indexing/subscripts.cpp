// `x[...]` and `x[...] = value`: slices and integers make a view, and arrays then gather from it.
#include <algorithm>

#include "core/transform.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/views.h"
#include "ops/copy.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/slicing.h"
#include "ops/transfers.h"
#include "primitives/indexing.h"

namespace jiffy {
namespace {

int axes_consumed(const Index& entry) {
  if (const Array* array = std::get_if<Array>(&entry)) {
    return array->dtype() == bool_ ? array->ndim() : 1;
  }
  return std::holds_alternative<int64_t>(entry) || std::holds_alternative<Slice>(entry) ? 1 : 0;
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
      check_indices("index", array);
      pick_next_axis(array);
      return keep_axis();
    }
    if (array.ndim() == 0) {  // True and False index a new axis of length 1.
      pick_next_axis(zeros({array.item<int64_t>()}, int64));
      return push_axis(1, 0);
    }
    const Dims covered = x_.shape().slice(axis_, axis_ + array.ndim());
    const auto matches = [](int64_t ours, int64_t theirs) { return ours == theirs || ours == 0; };
    if (!std::ranges::equal(array.shape(), covered, matches)) {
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

// The mask, if the entries are just one that matches the leading axes.
const Array* lone_mask(const Array& x, std::span<const Index> entries) {
  const Array* mask = entries.size() == 1 ? std::get_if<Array>(entries.data()) : nullptr;
  const bool matches = mask != nullptr && mask->dtype() == bool_ && mask->ndim() <= x.ndim() &&
                       mask->shape() == x.shape().slice(0, mask->ndim());
  return matches ? mask : nullptr;
}

// A contiguous `x`, with the mask's axes as one.
Array merged(const Array& x, const Array& mask) {
  return make_reshaped_view(x, concatenated({mask.size()}, x.shape().slice(mask.ndim(), x.ndim())));
}

// `x[mask] = number` needs no positions, so its shapes do not depend on the mask's values, and
// vmap and compile can take it.
void fill_masked(const Array& x, const Array& mask, const Operand& value) {
  Array spare;
  const Array number =
      astype(value_to_write("assignment", value, {}, x.dtype(), spare), x.dtype(), false);
  Shape shape = mask.shape();
  shape.pad_to(x.ndim(), 1);
  overwrite("assignment", x, where(reshape(moved_beside(x, mask), shape), number, x));
}

[[gnu::noinline]] Array index_in_general(const Array& x, std::span<const Index> entries) {
  const Array* rows = entries.size() == 1 ? std::get_if<Array>(entries.data()) : nullptr;
  if (rows != nullptr && is_integer(rows->dtype()) && x.ndim() > 0) {
    return gather(x, picks_on_axis("index", x, *rows, 0));  // It needs no view.
  }
  if (const Array* mask = lone_mask(x, entries);
      mask != nullptr && mask->ndim() > 0 && x.is_contiguous()) {
    const Array flat = merged(x, *mask);
    return gather(flat, picks_on_axis("index", flat, flatnonzero(*mask), 0));
  }
  const Selection selection(x, entries);
  if (selection.has_picks()) return gather(selection.view(), selection.picks());
  return selection.is_element() ? copy(selection.view()) : selection.view();
}

}  // namespace

Array index(const Array& x, std::span<const Index> indices) {
  if (int64_t offset = 0; names_plain_element(x, indices, offset)) {
    if (Array element = fast_path::try_read_element(x, offset); element.defined()) return element;
  }
  Array view = plain_view(x, indices);
  if (!view.defined()) return index_in_general(x, indices);
  return view.ndim() == 0 ? copy(view) : std::move(view);
}

void assign(const Array& x, std::span<const Index> indices, const Operand& value) {
  if (int64_t offset = 0; names_plain_element(x, indices, offset) && !value.is_array() &&
                          fast_path::try_write_element(x, offset, value.scalar())) {
    return;
  }
  if (const Array view = plain_view(x, indices); view.defined()) {
    return overwrite("assignment", view, value);
  }
  const Array* mask = lone_mask(x, indices);
  if (mask != nullptr && value.shape().empty() && (is_traced(*mask) || is_observed())) {
    return fill_masked(x, *mask, value);
  }
  if (mask != nullptr && mask->ndim() > 1 && x.is_contiguous()) {
    const Array flat = merged(x, *mask);
    return scatter(flat, picks_on_axis("index", flat, flatnonzero(*mask), 0), value);
  }
  const Selection selection(x, indices);
  if (selection.has_picks()) return scatter(selection.view(), selection.picks(), value);
  overwrite("assignment", selection.view(), value);
}

}  // namespace jiffy
