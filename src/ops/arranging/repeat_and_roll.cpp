// Repeating and rolling.
#include <algorithm>

#include "core/storage.h"
#include "jiffy/join.h"
#include "jiffy/repeat_and_roll.h"
#include "jiffy/views.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/transfers.h"
#include "primitives/arranging.h"

namespace jiffy {

using namespace arranging;

namespace {

// A view in which some axes repeat. It leaves out those of length 1, and so cannot have too many if
// the result's size is valid and not zero.
class Repetition {
 public:
  void add_axis(int64_t extent, int64_t stride) {
    if (extent == 1) return;
    shape_.push_back(extent);
    strides_.push_back(stride);
  }

  Array copy_of(const char* operation, const Array& x, Dims shape) const {
    if (checked_element_count(operation, shape, x.dtype()) == 0) {
      return zeros(shape, x.dtype(), device_of(x));
    }
    return make_reshaped_view(copy(make_view(x, 0, shape_, strides_, false)), shape);
  }

 private:
  Shape shape_;
  Shape strides_;
};

void check_count(const char* operation, int64_t count) {
  if (count < 0) fail<ValueError>(operation, ": a count is negative: ", count);
}

// Writes `from` into `to`, rolled along `axis` and those after it.
void roll_into(const Array& to, const Array& from, Dims shifts, int axis) {
  while (axis < shifts.size() && shifts[axis] == 0) ++axis;
  if (axis == shifts.size()) return overwrite("roll", to, from);
  const int64_t shift = shifts[axis];
  const int64_t rest = from.shape()[axis] - shift;
  roll_into(part_of(to, axis, 0, shift), part_of(from, axis, rest, shift), shifts, axis + 1);
  roll_into(part_of(to, axis, shift, rest), part_of(from, axis, 0, rest), shifts, axis + 1);
}

}  // namespace

Array repeat(const Array& x, int64_t count, std::optional<int64_t> axis) {
  check_count("repeat", count);
  const int last = x.ndim() - 1;
  const int along = axis ? checked_axis("repeat", *axis, std::max(x.ndim(), 1)) : last;
  Repetition repetition;
  for (int i = 0; i <= last; ++i) {
    repetition.add_axis(x.shape()[i], x.strides()[i]);
    if (i == along) repetition.add_axis(count, 0);
  }
  if (last < 0) repetition.add_axis(count, 0);
  if (!axis || last < 0) {
    return repetition.copy_of("repeat", x, {extent_product("repeat", x.size(), count)});
  }
  const int64_t length = extent_product("repeat", x.shape()[along], count);
  return repetition.copy_of("repeat", x, with_extent(x.shape(), along, length));
}

Array repeat(const Array& x, Dims counts, std::optional<int64_t> axis) {
  if (counts.size() == 1) return repeat(x, counts[0], axis);
  const ArrayAndAxis lanes("repeat", x, axis);
  if (counts.size() != lanes.length()) {
    fail<ValueError>("repeat: there are ", counts.size(), " counts for axis ", lanes.axis,
                     " of shape ", lanes.array.shape());
  }
  int64_t total = 0;
  const auto check_and_copy = [&](std::span<int64_t> checked) {
    int64_t* next = checked.data();
    uint64_t sum = 0;
    for (const int64_t count : counts) {
      check_count("repeat", count);
      *next++ = count;
      sum += count;
      if (sum > INT64_MAX) fail<ValueError>("repeat: the result is too big");
    }
    total = static_cast<int64_t>(sum);
  };
  const Array checked =
      upload_from<int64_t>("repeat", {counts.size()}, device_of(x), check_and_copy);
  return primitives::repeat_p.bind({&lanes.array, &checked}, {lanes.axis, total});
}

Array tile(const Array& x, Dims counts) {
  const int ndim = std::max(x.ndim(), counts.size());
  const Shape all_counts = left_padded(counts, ndim, 1);
  const Shape strides = left_padded(x.strides(), ndim, 0);
  Shape shape = left_padded(x.shape(), ndim, 1);
  Repetition repetition;
  for (int axis = 0; axis < ndim; ++axis) {
    check_count("tile", all_counts[axis]);
    repetition.add_axis(all_counts[axis], 0);
    repetition.add_axis(shape[axis], strides[axis]);
    shape[axis] = extent_product("tile", shape[axis], all_counts[axis]);
  }
  return repetition.copy_of("tile", x, shape);
}

Array resize(const Array& x, Dims shape) {
  const int64_t count = checked_element_count("resize", shape, x.dtype());
  if (count == 0 || x.size() == 0) return zeros(shape, x.dtype(), device_of(x));
  const Array once = part_of(flattened(x), 0, 0, std::min(count, x.size()));
  return reshape(part_of(tile(once, {(count - 1) / once.size() + 1}), 0, 0, count), shape);
}

Array roll(const Array& x, Dims shifts, std::optional<Dims> axes) {
  if (!axes) return reshape(roll(flattened(x), shifts, Dims{0}), x.shape());
  if (shifts.size() != axes->size() && shifts.size() != 1 && axes->size() != 1) {
    fail<ValueError>("roll: shifts ", shifts, " do not match axes ", *axes);
  }
  Shape totals = left_padded({}, x.ndim(), 0);
  for (int i = 0; i < (shifts.size() == 1 ? axes->size() : shifts.size()); ++i) {
    const int axis = checked_axis("roll", (*axes)[axes->size() == 1 ? 0 : i], x.ndim());
    const int64_t length = x.shape()[axis];
    if (x.size() == 0) continue;
    const __int128 total = __int128{totals[axis]} + shifts[shifts.size() == 1 ? 0 : i] % length;
    totals[axis] = static_cast<int64_t>((total + length) % length);
  }
  const auto moves = [](int64_t shift) { return shift != 0; };
  const auto moved_axes = std::ranges::count_if(totals, moves);
  if (moved_axes == 0) return copy(x);
  if (moved_axes == 1) {  // One op, which transforms take faster than they do writes.
    const auto axis = static_cast<int>(std::ranges::find_if(totals, moves) - totals.begin());
    const int64_t rest = x.shape()[axis] - totals[axis];
    return concat({part_of(x, axis, rest, totals[axis]), part_of(x, axis, 0, rest)}, axis);
  }
  Array result = empty_like(x);
  roll_into(result, x, totals, 0);
  return result;
}

}  // namespace jiffy
