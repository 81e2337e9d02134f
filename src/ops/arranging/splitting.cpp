// Cutting arrays into views, and NumPy's ways of joining them again.
#include <algorithm>

#include "core/storage.h"
#include "jiffy/arranging.h"
#include "jiffy/creation.h"
#include "jiffy/manipulation.h"
#include "ops/arranging/support.h"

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

Array as_columns(const Array& x) { return x.ndim() >= 2 ? x : reshape(x, {x.size(), 1}); }

Array joined(const char* operation, std::span<const Array> arrays, Array (*prepare)(const Array&),
             int axis) {
  if (arrays.empty()) fail<ValueError>(operation, ": needs at least one array");
  ArrayList parts;
  for (const Array& x : arrays) parts.push_back(prepare(x));
  return concat(parts, std::min(axis, parts[0].ndim() - 1));
}

// Joins nested blocks, once it has checked them and found the result's dtype and number of axes.
class Assembly {
 public:
  explicit Assembly(const Blocks& blocks) {
    survey(blocks, 0);
    dtype_ = common_dtype(leaves_);
    for (const Operand& leaf : leaves_) {
      if (!leaf.is_array()) dtype_ = with_scalar_as_array(dtype_, leaf.dtype());
    }
  }

  Array joined(const Blocks& blocks, int depth = 0) const {
    if (depth == depth_) {
      const Array leaf = array_of("block", operand_in(blocks), dtype_);
      return reshape(leaf, left_padded(leaf.shape(), ndim_, 1),
                     depth == 0 ? std::optional(true) : std::nullopt);
    }
    const int axis = ndim_ - depth_ + depth;
    ArrayList parts;
    for (const Blocks& item : blocks.list) {
      parts.push_back(joined(item, depth + 1));
      const Dims first = parts[0].shape();
      if (Dims(with_extent(parts.back().shape(), axis, first[axis])) == first) continue;
      fail<ValueError>("block: cannot join shapes ", first, " and ", parts.back().shape(),
                       " along axis ", axis);
    }
    return concat(parts, axis);
  }

 private:
  static Operand operand_in(const Blocks& leaf) {
    return leaf.number ? Operand(*leaf.number) : Operand(leaf.array);
  }

  void survey(const Blocks& blocks, int depth) {
    if (!blocks.array.defined() && !blocks.number) {
      if (blocks.list.empty()) fail<ValueError>("block: a list is empty");
      if (depth == max_ndim)
        fail<ValueError>("block: the lists are nested more than ", max_ndim, " deep");
      for (const Blocks& item : blocks.list) survey(item, depth + 1);
      return;
    }
    if (leaves_.empty()) depth_ = depth;
    if (depth != depth_) {
      fail<ValueError>("block: the first block is in lists ", depth_, " deep, but another is ",
                       depth, " deep");
    }
    leaves_.push_back(operand_in(blocks));
    ndim_ = std::max({ndim_, depth, leaves_.back().shape().size()});
  }

  detail::SmallVector<Operand, 6> leaves_;
  DType dtype_;
  int depth_ = 0;
  int ndim_ = 0;
};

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

Array atleast_1d(const Array& x) { return x.ndim() >= 1 ? x : make_reshaped_view(x, {1}); }
Array atleast_2d(const Array& x) { return x.ndim() >= 2 ? x : along_axis(atleast_1d(x), 1, 2); }
Array atleast_3d(const Array& x) { return x.ndim() >= 3 ? x : expand_dims(atleast_2d(x), 2); }

Array rot90(const Array& x, int64_t turns, int64_t axis1, int64_t axis2) {
  check_least_ndim("rot90", x, 2);
  const Axes both = {axis1, axis2};
  checked_axes("rot90", both, x.ndim());
  switch (turns & 3) {
    case 0:
      return make_view(x, 0, x.shape(), x.strides());
    case 1:
      return swapaxes(flip(x, axis2), axis1, axis2);
    case 2:
      return flip(x, both);
    default:
      return swapaxes(flip(x, axis1), axis1, axis2);
  }
}

Array vstack(std::span<const Array> arrays) { return joined("vstack", arrays, atleast_2d, 0); }
Array hstack(std::span<const Array> arrays) { return joined("hstack", arrays, atleast_1d, 1); }
Array dstack(std::span<const Array> arrays) { return joined("dstack", arrays, atleast_3d, 2); }

Array column_stack(std::span<const Array> arrays) {
  return joined("column_stack", arrays, as_columns, 1);
}

Array block(const Blocks& blocks) { return Assembly(blocks).joined(blocks); }

}  // namespace jiffy
