// concat and stack.
#include "backend/cpu/bytes.h"
#include "backend/cpu/kernels/table.h"
#include "backend/cpu/strided.h"
#include "core/batch.h"
#include "core/op.h"
#include "jiffy/manipulation.h"

namespace jiffy {
namespace {

using ArrayList = detail::SmallVector<Array, 6>;

// Lays contiguous parts of the result's dtype end to end, in one round of the thread pool.
bool try_join_bytes(const Inputs& parts, const Array& out) {
  std::vector<int64_t> starts = {0};
  for (int i = 0; i < parts.size(); ++i) {
    if (!parts[i].is_contiguous() || parts[i].dtype() != out.dtype()) return false;
    starts.push_back(starts.back() + parts[i].size());
  }
  const int64_t itemsize = out.itemsize();
  parallel_ranges(out.size(), cheap_grain, [&](int64_t at, int64_t end) {
    for (auto i = static_cast<int>(std::ranges::upper_bound(starts, at) - starts.begin()) - 1;
         at < end; ++i) {
      const int64_t count = std::min(end, starts[i + 1]) - at;
      copy_bytes(bytes_of(out) + at * itemsize, bytes_of(parts[i]) + (at - starts[i]) * itemsize,
                 count * itemsize);
      at += count;
    }
  });
  return true;
}

// The same for parts that lie side by side in `rows` short rows. A band of the result gets all its
// parts while it is in the cache.
bool try_join_bands(const Inputs& parts, const Array& out, int64_t rows) {
  const int64_t width = out.size() / rows;
  if (width > cheap_grain) return false;
  for (int i = 0; i < parts.size(); ++i) {
    if (!parts[i].is_contiguous()) return false;
  }
  const int64_t band = std::max<int64_t>(8, 4096 / width);
  parallel_ranges(rows, cheap_grain / width, [&](int64_t row, int64_t end) {
    for (; row < end; row += band) {
      std::byte* to = bytes_of(out) + row * width * out.itemsize();
      for (int i = 0; i < parts.size(); ++i) {
        const int64_t columns = parts[i].size() / rows;
        if (columns == 0) continue;
        kernels::copy_kernel(parts[i].dtype(), out.dtype())(
            {to, bytes_of(parts[i]) + row * columns * parts[i].itemsize(),
             std::min(band, end - row), columns, width, 1, columns, 1});
        to += columns * out.itemsize();
      }
    }
  });
  return true;
}

// Its parameter is the axis.
class ConcatOp final : public Op {
 public:
  constexpr ConcatOp() : Op("concat") {}

  void run(const Call& call, const Array& out) const override {
    const auto axis = static_cast<int>(call.params[0]);
    const int64_t rows = element_count(out.shape().slice(0, axis));
    const bool end_to_end = rows == 1;
    if (out.size() > cheap_grain &&
        (end_to_end ? try_join_bytes(call.inputs, out) : try_join_bands(call.inputs, out, rows))) {
      return;
    }
    std::byte* position = bytes_of(out);
    for (int i = 0; i < call.inputs.size(); ++i) {
      const Array& part = call.inputs[i];
      if (end_to_end && part.is_contiguous() && part.dtype() == out.dtype() &&
          part.size() <= cheap_grain) {
        copy_bytes(position, bytes_of(part), part.size() * part.itemsize());
      } else {
        copy_elements({position, out.dtype(), part.shape(), out.strides()}, part);
      }
      position += part.shape()[axis] * out.strides()[axis] * out.itemsize();
    }
  }

  bool differentiable(int /*i*/) const override { return true; }

  bool is_linear() const override { return true; }

  Array batch(const Batch& batch) const override {
    ArrayList parts;
    for (int i = 0; i < batch.inputs.size(); ++i) parts.push_back(batch.expanded(i));
    return batch.apply(parts, {batch.row.params[0] + 1});
  }

  void pull_back(Backward& call, const Array& cotangent) const override {
    const auto axis = static_cast<int>(call.params()[0]);
    int64_t offset = 0;
    for (int i = 0; i < call.input_count(); ++i) {
      const Dims shape = call.input_shape(i);
      if (call.wants(i)) call.add(i, make_view(cotangent, offset, shape, cotangent.strides()));
      offset += shape[axis] * cotangent.strides()[axis];
    }
  }
};

constexpr ConcatOp concat_op;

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
  Shape shape = first.shape();
  DType dtype = first.dtype();
  int64_t length = 0;
  Inputs::List inputs;
  for (const Array& part : arrays) {
    if (part.ndim() == first.ndim()) shape[along] = part.shape()[along];
    if (part.shape() != Dims(shape)) {
      fail<ValueError>("concat: cannot join shapes ", first.shape(), " and ", part.shape(),
                       " along axis ", along);
    }
    if (__builtin_add_overflow(length, shape[along], &length)) {
      fail<ValueError>("concat: the result is too big");
    }
    if (!identical(part.dtype(), dtype)) dtype = promote_types(dtype, part.dtype());
    inputs.push_back(&part);
  }
  shape[along] = length;
  return apply({concat_op, inputs, dtype, shape, {along}});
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

}  // namespace jiffy
