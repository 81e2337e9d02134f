// pad: the array goes into the middle of a larger one, whose borders are then written axis by axis.
#include <algorithm>

#include "core/element_types.h"
#include "core/storage.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/pad.h"
#include "jiffy/reductions.h"
#include "jiffy/statistics.h"
#include "jiffy/views.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/copy.h"
#include "ops/creation.h"

namespace jiffy {

using namespace arranging;

namespace {

int64_t for_axis(Dims list, int axis) { return list[list.size() == 1 ? 0 : axis]; }

void check_per_axis(const char* what, Dims list, const Array& x) {
  if (list.size() != 1 && list.size() != x.ndim()) {
    fail<ValueError>("pad: ", what, " ", list, " do not match shape ", x.shape());
  }
  if (std::ranges::any_of(list, [](int64_t entry) { return entry < 0; })) {
    fail<ValueError>("pad: ", what, " must not be negative, got ", list);
  }
}

// One end of one axis. Distances run outwards from the original's edge, so the original's entries
// are at negative ones.
class Border {
 public:
  Border(const Array& padded, int axis, bool at_end, int64_t width, int64_t length)
      : padded_(padded), axis_(axis), at_end_(at_end), width_(width), length_(length) {}

  void fill(const PadOptions& options) const {
    if (width_ == 0) return;
    switch (options.mode) {
      case PadMode::constant:
        return write(0, width_, given_value(options));
      case PadMode::edge:
        return write(0, width_, entries(-1, 1));
      case PadMode::reflect:
        return length_ == 1 ? write(0, width_, entries(-1, 1)) : mirror(1, options.odd);
      case PadMode::symmetric:
        return length_ == 1 ? write(0, width_, entries(-1, 1)) : mirror(0, options.odd);
      case PadMode::wrap:
        return wrap();
      case PadMode::linear_ramp:
        return write(0, width_, ramp(given_value(options)));
      default:
        return write(0, width_, statistic(options));
    }
  }

 private:
  Array entries(int64_t distance, int64_t count) const {
    const int64_t end = width_ - distance;
    return part_of(padded_, axis_, at_end_ ? padded_.shape()[axis_] - end : end - count, count);
  }

  void write(int64_t distance, int64_t count, const Array& values) const {
    overwrite("pad", entries(distance, count), values);
  }

  Array given_value(const PadOptions& options) const {
    if (!options.values.defined()) return zeros({}, padded_.dtype());
    if (options.values.ndim() == 0) return options.values;
    return index(broadcast_to(options.values, {padded_.ndim(), 2}), {axis_, at_end_ ? 1 : 0});
  }

  // Each step of these two copies all the periods that there are, and so doubles them.
  void wrap() const {
    for (int64_t done = 0, count = 0; done < width_; done += count) {
      count = std::min(width_ - done, length_ + done);
      write(done, count, entries(-length_, count));
    }
  }

  void mirror(int64_t skipped, bool odd) const {
    for (int64_t done = 0, count = 0; done < width_; done += count) {
      count = std::min(width_ - done, length_ + done - skipped);
      Array image = flip(entries(done - skipped - count, count), axis_);
      if (odd) image = 2 * astype(entries(done - 1, 1), computed_as(image.dtype()), false) - image;
      write(done, count, image);
    }
  }

  Array ramp(const Array& end_value) const {
    const DType dtype = padded_.dtype();
    const DType wide = promote_types(dtype, float64);
    const Array end = astype(end_value, wide, false);
    const Array step = (astype(entries(-1, 1), wide, false) - end) / width_;
    const Array steps =
        along_axis(arange(0, width_, 1, float64, device_of(padded_)), axis_, padded_.ndim());
    const Array values = (at_end_ ? flip(steps) : steps) * step + end;
    return is_integer(dtype) ? floor(values) : values;
  }

  Array statistic(const PadOptions& options) const {
    const Dims given = at_end_ ? options.sampled_after : options.sampled_before;
    const int64_t count = given.empty() ? length_ : std::min(for_axis(given, axis_), length_);
    const Array sample = entries(-count, count);
    if (options.mode == PadMode::maximum) return max(sample, axis_, true);
    if (options.mode == PadMode::minimum) return min(sample, axis_, true);
    const Array exact = is_inexact(sample.dtype()) ? sample : astype(sample, float64);
    const Array centre =
        options.mode == PadMode::mean ? mean(exact, axis_, true) : median(exact, axis_, true);
    return is_integer(sample.dtype()) ? rint(centre) : centre;
  }

  const Array& padded_;
  int axis_;
  bool at_end_;
  int64_t width_;
  int64_t length_;  // of the original
};

}  // namespace

Array pad(const Array& x, Dims before, Dims after, const PadOptions& options) {
  check_per_axis("widths", before, x);
  check_per_axis("widths", after, x);
  for (const Dims lengths : {Dims(options.sampled_before), Dims(options.sampled_after)}) {
    if (!lengths.empty()) check_per_axis("the lengths for a statistic", lengths, x);
  }
  if (options.values.defined() && !broadcasts_to(options.values.shape(), {x.ndim(), 2})) {
    fail<ValueError>("pad: values of shape ", options.values.shape(),
                     " do not broadcast to a pair for each axis of shape ", x.shape());
  }
  Shape shape = x.shape();
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const int64_t added = extent_sum("pad", for_axis(before, axis), for_axis(after, axis));
    if (added > 0 && shape[axis] == 0 && options.mode != PadMode::constant) {
      fail<ValueError>("pad: only a constant can extend axis ", axis, " of shape ", x.shape());
    }
    shape[axis] = extent_sum("pad", shape[axis], added);
  }
  const bool is_empty = checked_element_count("pad", shape, x.dtype()) == 0;
  Array result = empty(shape, x.dtype(), device_of(x));
  if (is_empty) return result;

  // The part that has been written grows by an axis at a time.
  shape = x.shape();
  int64_t offset = 0;
  const Dims strides = result.strides();
  for (int axis = 0; axis < x.ndim(); ++axis) offset += for_axis(before, axis) * strides[axis];
  overwrite("pad", make_view(result, offset, shape, strides), x);
  for (int axis = 0; axis < x.ndim(); ++axis) {
    shape[axis] = result.shape()[axis];
    offset -= for_axis(before, axis) * strides[axis];
    const Array padded = make_view(result, offset, shape, strides);
    Border(padded, axis, false, for_axis(before, axis), x.shape()[axis]).fill(options);
    Border(padded, axis, true, for_axis(after, axis), x.shape()[axis]).fill(options);
  }
  return result;
}

}  // namespace jiffy
