#include "ops/indexing/gather.h"

#include "core/element_types.h"
#include "core/promotion.h"
#include "jiffy/indexing.h"
#include "jiffy/views.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/transfers.h"
#include "primitives/indexing.h"

namespace jiffy {
namespace {

// The inputs of a gather or a scatter: `x` and the indices, which are first moved to its device.
template <class Body>
[[gnu::always_inline]] inline auto with_inputs(const Array& x, const Picks& picks,
                                               const Body& body) {
  decltype(picks.indices) moved;
  if (!is_on_host(x)) [[unlikely]] {
    for (const Array& indices : picks.indices) moved.push_back(moved_beside(x, indices));
  }
  Inputs::List inputs = {&x};
  for (const Array& indices : is_on_host(x) ? picks.indices : moved) inputs.push_back(&indices);
  return body(inputs, primitives::IndexingParams{picks.first_axis, picks.named_axes});
}

}  // namespace

void write_through(const primitives::Scatter& write, const Array& target, const Picks& picks,
                   const Operand& values) {
  with_inputs(target, picks, [&](Inputs::List& inputs, const primitives::IndexingParams& params) {
    const Shape shape = primitives::gathered_shape(target.shape(), inputs, params.first_axis);
    checked_element_count(write.name, shape, target.dtype());
    Array spare;
    const Array& given = value_to_write(write.name, values, shape, target.dtype(), spare);
    const Array source = broadcast_to(astype(given, target.dtype(), false), shape);
    inputs[0] = &source;
    write.bind_in_place(inputs, target, params);
  });
}

void check_indices(const char* operation, const Array& indices) {
  if (!is_integer(indices.dtype())) {
    fail<IndexError>(operation, ": an array of indices must hold integers, not ", indices.dtype());
  }
}

Picks picks_along_axis(Dims shape, const Array& indices, int axis) {
  // Nothing can be picked from an empty array, so its axes, which may be huge, are not listed.
  const bool is_empty = element_count(shape) == 0;
  Picks picks{{}, 0, checked_axes("index", {}, shape.size())};
  for (int i = 0; i < shape.size(); ++i) {
    if (i == axis) {
      picks.indices.push_back(indices);
      continue;
    }
    const Array positions =
        is_empty ? broadcast_to(zeros({}, int64), {shape[i]}) : iota(shape[i], device_of(indices));
    picks.indices.push_back(arranging::along_axis(positions, i, shape.size()));
  }
  return picks;
}

Picks picks_on_axis(const char* operation, const Array& x, const Array& indices, int64_t axis) {
  check_indices(operation, indices);
  const int first = checked_axis(operation, axis, x.ndim());
  Picks picks;
  picks.first_axis = first;
  picks.named_axes = AxisMask{1} << first;
  picks.indices.push_back(indices);
  return picks;
}

Array gather(const Array& x, const Picks& picks) {
  return with_inputs(x, picks, [](Inputs inputs, const primitives::IndexingParams& params) {
    return primitives::gather_p.bind(inputs, params);
  });
}

void scatter(const Array& target, const Picks& picks, const Operand& values) {
  write_through(primitives::scatter_p, target, picks, values);
}

void accumulate(const Array& target, const Picks& picks, const Operand& values) {
  write_through(primitives::scatter_add_p, target, picks, values);
}

Array bounded(const primitives::BoundIndex& bound, const Array& indices, int64_t size,
              IndexMode mode) {
  if (is_inexact(indices.dtype())) {
    fail<TypeError>(bound.name, ": the indices must be integers, not ", indices.dtype());
  }
  using primitives::OutOfRange;
  return bound.bind({&indices}, {size, mode == IndexMode::wrap   ? OutOfRange::wrap
                                       : mode == IndexMode::clip ? OutOfRange::clip
                                                                 : OutOfRange::raise});
}

Array take(const Array& x, const Array& indices, std::optional<int64_t> axis) {
  if (!axis) return take(reshape(x, {-1}), indices, 0);
  return gather(x, picks_on_axis("take", x, indices, *axis));
}

Array take_along_axis(const Array& x, const Array& indices, int64_t axis) {
  check_indices("take_along_axis", indices);
  const int chosen = checked_axis("take_along_axis", axis, x.ndim());
  if (indices.ndim() != x.ndim()) {
    fail<ValueError>("take_along_axis: indices of shape ", indices.shape(),
                     " must have as many dimensions as the array of shape ", x.shape());
  }
  return gather(x, picks_along_axis(x.shape(), indices, chosen));
}

Array scatter_add(const Array& x, const Array& indices, const Operand& values, int64_t axis) {
  const Picks picks = picks_on_axis("scatter_add", x, indices, axis);
  const DType dtype = result_type(x, values);
  // `accumulate` adds half precision up in float32 itself, but rounds other values to it first.
  const bool is_exact = x.dtype() == dtype && values.is_array() && values.array().dtype() == dtype;
  const Array result = astype(x, is_exact ? dtype : computed_as(dtype));
  accumulate(result, picks, values);
  return astype(result, dtype, false);
}

}  // namespace jiffy
