// Copies with entries added or removed along an axis, and the differences between neighbours.
#include <algorithm>
#include <cstring>
#include <vector>

#include "core/element_types.h"
#include "core/transform.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/insert_and_delete.h"
#include "jiffy/join.h"
#include "jiffy/reductions.h"
#include "jiffy/views.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/indexing/gather.h"
#include "ops/transfers.h"
#include "primitives/arranging.h"

namespace jiffy {

using namespace arranging;

namespace {

// Joining a slice costs about as much as gathering this many elements.
constexpr int64_t elements_per_slice = 64;

bool is_worth_slicing(int64_t cuts, const ArrayAndAxis& lanes) {
  return cuts <= 2 || cuts * elements_per_slice <= lanes.array.size();
}

int64_t checked_position(const char* operation, int64_t position, const ArrayAndAxis& lanes,
                         bool may_be_end) {
  const int64_t length = lanes.length();
  if (position < -length || position > length || (position == length && !may_be_end)) {
    fail<IndexError>(operation, ": ", position, " is out of bounds for axis ", lanes.axis,
                     " with size ", length);
  }
  return position < 0 ? position + length : position;
}

// `values` in the dtype of `x`, with at least its axes.
Array values_to_insert(const Operand& values, const Array& x) {
  const Array given = array_of("insert", values, x.dtype());
  return reshape(given, left_padded(given.shape(), x.ndim(), 1));
}

Array inserted(const ArrayAndAxis& lanes, Dims positions, const Array& values) {
  const auto& [x, axis] = lanes;
  // The position and number of each new entry, in the result's order.
  std::vector<std::pair<int64_t, int64_t>> places;
  places.reserve(positions.size());
  for (const int64_t position : positions) {
    places.emplace_back(checked_position("insert", position, lanes, true), places.size());
  }
  if (!std::ranges::is_sorted(places)) std::ranges::sort(places);

  const int64_t each = positions.size() == 1 ? values.shape()[axis] : 1;
  const Shape shape = with_extent(x.shape(), axis, each * positions.size());
  Array spare;
  const Array entries =
      broadcast_to(value_to_write("insert", values, shape, x.dtype(), spare), shape);
  if (x.size() == 0 || is_worth_slicing(2 * std::ssize(places), lanes)) {
    int64_t done = 0;
    ArrayList parts;
    for (const auto& [position, number] : places) {
      parts.push_back(part_of(x, axis, done, position - done));
      parts.push_back(part_of(entries, axis, number, each));
      done = position;
    }
    parts.push_back(part_of(x, axis, done, lanes.length() - done));
    return concat(parts, axis);
  }
  const auto list_sources = [&](std::span<int64_t> sources) {
    int64_t* next = sources.data();
    int64_t old = 0;
    for (const auto& [position, number] : places) {
      while (old < position) *next++ = old++;
      *next++ = lanes.length() + number;
    }
    while (old < lanes.length()) *next++ = old++;
  };
  const Array sources = upload_from<int64_t>("insert", {lanes.length() + positions.size()},
                                             device_of(x), list_sources);
  return take(concat({x, entries}, axis), sources, axis);
}

int64_t count_true(const Array& flags) {
  // A reduction takes about as long to start as this many take to count.
  if (flags.size() > 128) return count_nonzero(flags).item<int64_t>();
  const Downloaded<bool> few("compress", flags);
  // As bytes, since another library's true may be any but 0.
  return few.size() -
         std::ranges::count(std::as_bytes(std::span(few.begin(), few.end())), std::byte{0});
}

}  // namespace

Array append(const Array& x, const Operand& values, std::optional<int64_t> axis) {
  return concat({x, array_beside("append", values, x)}, axis);
}

Array insert(const Array& x, int64_t position, const Operand& values, std::optional<int64_t> axis) {
  const ArrayAndAxis lanes("insert", x, axis);
  return inserted(lanes, {position},
                  moveaxis(values_to_insert(values, lanes.array), {0}, {lanes.axis}));
}

Array insert_at(const Array& x, Dims positions, const Operand& values,
                std::optional<int64_t> axis) {
  const ArrayAndAxis lanes("insert", x, axis);
  return inserted(lanes, positions, values_to_insert(values, lanes.array));
}

Array erase(const Array& x, Dims positions, std::optional<int64_t> axis) {
  const ArrayAndAxis lanes("delete", x, axis);
  const auto checked = [&](int64_t given) {
    return checked_position("delete", given, lanes, false);
  };
  if (x.size() == 0 || is_worth_slicing(positions.size(), lanes)) {
    Shape gone;
    for (const int64_t position : positions) gone.push_back(checked(position));
    std::ranges::sort(gone);
    ArrayList parts;
    int64_t done = 0;
    for (const int64_t position : gone) {
      if (position > done) parts.push_back(part_of(lanes.array, lanes.axis, done, position - done));
      done = position + 1;
    }
    parts.push_back(part_of(lanes.array, lanes.axis, done, lanes.length() - done));
    return concat(parts, lanes.axis);
  }
  int64_t count = lanes.length();
  const Array is_kept =
      upload_from<bool>("delete", {count}, device_of(x), [&](std::span<bool> flags) {
        std::memset(flags.data(), 1, flags.size());
        int64_t gone = 0;
        for (const int64_t position : positions)
          gone += std::exchange(flags[checked(position)], false);
        count -= gone;
      });
  return primitives::repeat_p.bind({&lanes.array, &is_kept}, {lanes.axis, count});
}

Array compress(const Array& condition, const Array& x, std::optional<int64_t> axis) {
  if (condition.ndim() != 1) {
    fail<ValueError>("compress: the condition must be a vector, got shape ", condition.shape());
  }
  const ArrayAndAxis lanes("compress", x, axis);
  // A private copy, which no other thread can change once it is counted.
  const Array is_kept = copy(astype(concrete("compress", condition), bool_, false));
  const int64_t length = std::min(is_kept.size(), lanes.length());
  if (length < is_kept.size() &&
      any(part_of(is_kept, 0, length, is_kept.size() - length)).item<bool>()) {
    fail<IndexError>("compress: the condition holds beyond the end of axis ", lanes.axis,
                     " of shape ", lanes.array.shape());
  }
  const Array entries = part_of(lanes.array, lanes.axis, 0, length);
  const Array counts = moved_beside(x, part_of(is_kept, 0, 0, length));
  return primitives::repeat_p.bind({&entries, &counts}, {lanes.axis, count_true(is_kept)});
}

Array diff(const Array& x, int64_t order, int64_t axis, const std::optional<Operand>& before,
           const std::optional<Operand>& after) {
  if (order < 0) fail<ValueError>("diff: the order is negative: ", order);
  check_least_ndim("diff", x, 1);
  const int along = checked_axis("diff", axis, x.ndim());
  Array result = x;
  if (before || after) {
    ArrayList parts;
    const auto add = [&](const Operand& end) {
      const Array part = array_beside("diff", end, x);
      parts.push_back(part.ndim() > 0 ? part
                                      : broadcast_to(part, with_extent(x.shape(), along, 1)));
    };
    if (before) add(*before);
    parts.push_back(x);
    if (after) add(*after);
    result = concat(parts, along);
  }
  const DType dtype = result.dtype();
  const int64_t final_length = std::max<int64_t>(result.shape()[along] - order, 0);
  if (final_length == 0 || result.size() == 0) {
    return zeros(with_extent(result.shape(), along, final_length), dtype, device_of(result));
  }
  if (order > 1) result = astype(result, computed_as(dtype), false);
  for (int64_t length = result.shape()[along] - 1; length >= final_length; --length) {
    const Array later = part_of(result, along, 1, length);
    const Array earlier = part_of(result, along, 0, length);
    result = dtype == bool_ ? later != earlier : later - earlier;
  }
  return astype(result, dtype, false);
}

}  // namespace jiffy
