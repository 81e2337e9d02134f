// Joining arrays: concat, the stacks and block.
#include <algorithm>

#include "jiffy/join.h"
#include "jiffy/views.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/transfers.h"
#include "primitives/arranging.h"

namespace jiffy {

using namespace arranging;

namespace {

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
    device_ = device_among(leaves_);
    for (const Operand& leaf : leaves_) {
      if (!leaf.is_array()) dtype_ = with_scalar_as_array(dtype_, leaf.dtype());
    }
  }

  Array joined(const Blocks& blocks, int depth = 0) const {
    if (depth == depth_) {
      Array leaf = array_of("block", operand_in(blocks), dtype_);
      if (leaf.ndim() == 0) leaf = to_device(leaf, device_);  // A list may hold only numbers.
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
  Device device_;
  int depth_ = 0;
  int ndim_ = 0;
};

}  // namespace

Array concat(std::span<const Array> arrays, std::optional<int64_t> axis) {
  if (arrays.empty()) fail<ValueError>("concat: needs at least one array");
  if (!axis) {
    ArrayList flat;
    for (const Array& part : arrays) flat.push_back(reshape(part, {-1}));
    return concat(flat, 0);
  }
  const Array& first = arrays[0];
  if (first.ndim() == 0) fail<ValueError>("concat: 0-d arrays have no axis to join; use stack");
  const int along = checked_axis("concat", *axis, first.ndim());
  return primitives::concat_p.bind(Inputs::list_of(arrays), {along});
}

Array stack(std::span<const Array> arrays, int64_t axis) {
  if (arrays.empty()) fail<ValueError>("stack: needs at least one array");
  const int along = checked_axis("stack", axis, arrays[0].ndim() + 1);
  ArrayList slices;
  for (const Array& part : arrays) {
    if (part.shape() != arrays[0].shape()) {
      fail<ValueError>("stack: all arrays must have one shape, got ", arrays[0].shape(), " and ",
                       part.shape());
    }
    slices.push_back(expand_dims(part, along));
  }
  return concat(slices, along);
}

Array vstack(std::span<const Array> arrays) { return joined("vstack", arrays, atleast_2d, 0); }
Array hstack(std::span<const Array> arrays) { return joined("hstack", arrays, atleast_1d, 1); }
Array dstack(std::span<const Array> arrays) { return joined("dstack", arrays, atleast_3d, 2); }

Array column_stack(std::span<const Array> arrays) {
  return joined("column_stack", arrays, as_columns, 1);
}

Array block(const Blocks& blocks) { return Assembly(blocks).joined(blocks); }

}  // namespace jiffy
