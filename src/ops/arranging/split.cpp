// Cutting arrays into views.
#include <algorithm>

#include "core/storage.h"
#include "jiffy/creation.h"
#include "jiffy/split.h"
#include "ops/arranging/axes_and_operands.h"

namespace jiffy {

using namespace arranging;

namespace {

// Room for them all, so that an absurd count fails before any is made.
std::vector<Array> room_for(const char* operation, int64_t count) {
  std::vector<Array> parts;
  parts.reserve(checked_element_count(operation, {count}, int64));
  return parts;
}

std::vector<Array> divided(const char* operation, const Array& x, int64_t count, int64_t axis,
                           bool must_be_equal) {
  const int along = checked_axis(operation, axis, x.ndim());
  if (count <= 0) fail<ValueError>(operation, ": the number of parts is not positive: ", count);
  const int64_t least = x.shape()[along] / count;
  const int64_t longer = x.shape()[along] % count;
  if (must_be_equal && longer != 0) {
    fail<ValueError>(operation, ": axis ", along, " of shape ", x.shape(), " does not divide into ",
                     count, " equal parts; use array_split");
  }
  std::vector<Array> parts = room_for(operation, count);
  for (int64_t i = 0; i < count; ++i) {
    parts.push_back(part_of(x, along, i * least + std::min(i, longer), least + (i < longer)));
  }
  return parts;
}

}  // namespace

std::vector<Array> unstack(const Array& x, int64_t axis) {
  check_least_ndim("unstack", x, 1);
  const int along = checked_axis("unstack", axis, x.ndim());
  const auto others = [&](Dims dims) {
    return concatenated(dims.slice(0, along), dims.slice(along + 1, x.ndim()));
  };
  const Shape shape = others(x.shape());
  const Shape strides = others(x.strides());
  std::vector<Array> parts = room_for("unstack", x.shape()[along]);
  for (int64_t i = 0; i < x.shape()[along]; ++i) {
    Array part = make_view(x, i * x.strides()[along], shape, strides);
    parts.push_back(shape.empty() ? copy(part) : std::move(part));
  }
  return parts;
}

std::vector<Array> split(const Array& x, int64_t count, int64_t axis) {
  return divided("split", x, count, axis, true);
}

std::vector<Array> array_split(const Array& x, int64_t count, int64_t axis) {
  return divided("array_split", x, count, axis, false);
}

std::vector<Array> split_at(const Array& x, Dims positions, int64_t axis) {
  const int along = checked_axis("split", axis, x.ndim());
  const int64_t length = x.shape()[along];
  std::vector<Array> parts = room_for("split", int64_t{positions.size()} + 1);
  int64_t start = 0;
  for (const int64_t position : positions) {
    const int64_t stop = std::clamp<int64_t>(position + (position < 0 ? length : 0), 0, length);
    parts.push_back(part_of(x, along, start, std::max<int64_t>(stop - start, 0)));
    start = stop;
  }
  parts.push_back(part_of(x, along, start, length - start));
  return parts;
}

}  // namespace jiffy
