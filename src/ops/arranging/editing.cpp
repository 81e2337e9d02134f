// Adding, removing, choosing and replacing entries.
#include "jiffy/editing.h"

#include <algorithm>

#include <vector>

#include "core/element.h"
#include "core/elements.h"
#include "core/promotion.h"
#include "core/storage.h"
#include "core/transform.h"
#include "jiffy/arranging.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/grids.h"
#include "jiffy/indexing.h"
#include "jiffy/manipulation.h"
#include "jiffy/reductions.h"
#include "ops/arranging/support.h"
#include "ops/copy.h"
#include "ops/indexing/gather.h"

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
  int64_t done = 0;
  if (x.size() == 0 || is_worth_slicing(2 * std::ssize(places), lanes)) {
    ArrayList parts;
    for (const auto& [position, number] : places) {
      parts.push_back(part_of(x, axis, done, position - done));
      parts.push_back(part_of(entries, axis, number, each));
      done = position;
    }
    parts.push_back(part_of(x, axis, done, lanes.length() - done));
    return concat(parts, axis);
  }
  const Array sources = unset_integers("insert", lanes.length() + positions.size());
  auto* next = elements_of<int64_t>(sources);
  for (const auto& [position, number] : places) {
    while (done < position) *next++ = done++;
    *next++ = lanes.length() + number;
  }
  while (done < lanes.length()) *next++ = done++;
  return take(concat({x, entries}, axis), sources, axis);
}

// Counts by the test that `repeat_unevenly` makes, since another library's true may be any byte.
int64_t count_true(const Array& mask) {
  const auto* flags = elements_of<const uint8_t>(mask);
  const int64_t size = mask.size();
  int64_t count = 0;
#pragma omp simd reduction(+ : count)
  for (int64_t i = 0; i < size; ++i) count += flags[i] != 0;
  return count;
}

// Writes at positions in row-major order, even where no view shows the elements as a vector.
void scatter_flat(const Array& x, const Array& indices, const Operand& values, IndexMode mode) {
  const bool is_vector = x.ndim() == 1 || x.is_contiguous();
  Picks picks{{}, 0, is_vector ? 1 : checked_axes("put", {}, x.ndim())};
  if (is_vector) {
    picks.indices.push_back(mode == IndexMode::raise ? indices
                                                     : positions_to_put(indices, x.size(), mode));
    return scatter(flattened(x), picks, values);
  }
  const Array positions = positions_to_put(indices, x.size(), mode);
  for (Array& along : unravel_index(positions, x.shape()))
    picks.indices.push_back(std::move(along));
  scatter(x, picks, values);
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
  const Array is_kept = ones({lanes.length()}, bool_);
  auto* flags = elements_of<uint8_t>(is_kept);
  int64_t count = lanes.length();
  for (const int64_t position : positions) count -= std::exchange(flags[checked(position)], 0);
  return repeat_unevenly(lanes.array, lanes.axis, is_kept, count);
}

Array compress(const Array& condition, const Array& x, std::optional<int64_t> axis) {
  if (condition.ndim() != 1) {
    fail<ValueError>("compress: the condition must be a vector, got shape ", condition.shape());
  }
  const ArrayAndAxis lanes("compress", x, axis);
  const Array is_kept = copy(astype(concrete("compress", condition), bool_, false));
  const int64_t length = std::min(is_kept.size(), lanes.length());
  if (length < is_kept.size() &&
      any(part_of(is_kept, 0, length, is_kept.size() - length)).item<bool>()) {
    fail<IndexError>("compress: the condition holds beyond the end of axis ", lanes.axis,
                     " of shape ", lanes.array.shape());
  }
  return repeat_unevenly(part_of(lanes.array, lanes.axis, 0, length), lanes.axis,
                         part_of(is_kept, 0, 0, length), count_true(is_kept));
}

Array select(std::span<const Array> conditions, std::span<const Operand> choices,
             const Operand& otherwise) {
  if (conditions.size() != choices.size() || conditions.empty()) {
    fail<ValueError>("select: needs as many choices as conditions, and at least one; got ",
                     choices.size(), " and ", conditions.size());
  }
  Shape shape = otherwise.shape();
  for (size_t i = 0; i < conditions.size(); ++i) {
    if (conditions[i].dtype() != bool_) {
      fail<TypeError>("select: condition ", i, " must be bool, not ", conditions[i].dtype());
    }
    for (const Dims other : {conditions[i].shape(), choices[i].shape()}) {
      if (broadcast_with(shape, other)) continue;
      fail<ValueError>("select: cannot broadcast shapes ", shape, " and ", other);
    }
  }
  detail::SmallVector<Operand, 6> all(choices.data(), choices.data() + choices.size());
  all.push_back(otherwise);
  Array result = array_of("select", otherwise, common_dtype(all));
  for (size_t i = conditions.size(); i-- > 0;) result = where(conditions[i], choices[i], result);
  return result;
}

Array choose(const Array& indices, std::span<const Operand> choices, IndexMode mode) {
  if (choices.empty()) fail<ValueError>("choose: needs at least one choice");
  const DType dtype = common_dtype(choices);
  ArrayList arrays;
  Shape shape = indices.shape();
  for (const Operand& choice : choices) {
    if (!broadcast_with(shape, choice.shape())) {
      fail<ValueError>("choose: cannot broadcast shapes ", shape, " and ", choice.shape());
    }
    arrays.push_back(array_of("choose", choice, dtype));
  }
  const Array positions = positions_to_choose(indices, arrays.size(), mode);
  const Array table = stack(broadcast_arrays(arrays));
  if (table.ndim() == 1) return take(table, positions, 0);
  // Each element's position in the flat table is a whole number of choices on from the first's.
  const Dims each = table.shape().slice(1, table.ndim());
  const int64_t size = element_count(each);
  return take(flattened(table), positions * size + reshape(arange(size), each), 0);
}

void put(const Array& x, const Array& indices, const Operand& values, IndexMode mode) {
  if (!is_integer(indices.dtype())) {
    fail<TypeError>("put: the indices must be integers, not ", indices.dtype());
  }
  if (indices.ndim() == 1 && values.shape() == indices.shape()) {
    return scatter_flat(x, indices, values, mode);
  }
  const Array source = cycled("put", values, indices.size(), x.dtype());
  if (source.defined()) scatter_flat(x, flattened(indices), source, mode);
}

void put_along_axis(const Array& x, const Array& indices, const Operand& values,
                    std::optional<int64_t> axis) {
  constexpr auto name = "put_along_axis";
  check_indices(name, indices);
  const int ndim = axis ? x.ndim() : 1;
  const int chosen = checked_axis(name, axis.value_or(0), ndim);
  if (indices.ndim() != ndim) {
    fail<ValueError>(name, ": indices of shape ", indices.shape(), " must have ", ndim,
                     " dimensions, for an array of shape ", x.shape());
  }
  if (!axis) return scatter_flat(x, indices, values, IndexMode::raise);
  scatter(x, picks_along_axis(x.shape(), indices, chosen), values);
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
    return zeros(with_extent(result.shape(), along, final_length), dtype);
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
