#include "primitives/arranging.h"

#include "ops/arranging/axes_and_operands.h"
#include "ops/creation.h"
#include "ops/indexing/gather.h"

namespace jiffy::primitives {

ArrayType Concat::infer(const Call& call, int /*j*/) const {
  const int axis = params_of(call).axis;
  const Array& first = call.inputs[0];
  ArrayType type{first.dtype(), first.shape()};
  auto& [dtype, shape] = type;
  int64_t length = shape[axis];
  for (int i = 1; i < call.inputs.size(); ++i) {
    const Array& part = call.inputs[i];
    if (part.ndim() == first.ndim()) shape[axis] = part.shape()[axis];
    if (part.shape() != Dims(shape)) {
      fail<ValueError>("concat: cannot join shapes ", first.shape(), " and ", part.shape(),
                       " along axis ", axis);
    }
    if (__builtin_add_overflow(length, shape[axis], &length)) {
      fail<ValueError>("concat: the result is too big");
    }
    if (!identical(part.dtype(), dtype)) dtype = promote_types(dtype, part.dtype());
  }
  shape[axis] = length;
  return type;
}

void Concat::pull_back(Backward& call, const Array& cotangent) const {
  const int axis = params_of(call).axis;
  int64_t offset = 0;
  for (int i = 0; i < call.input_count(); ++i) {
    const Dims shape = call.input_shape(i);
    if (call.wants(i)) call.add(i, make_view(cotangent, offset, shape, cotangent.strides()));
    offset += shape[axis] * cotangent.strides()[axis];
  }
}

Array Concat::batch(const Batch& batch) const {
  arranging::ArrayList parts;
  for (int i = 0; i < batch.inputs.size(); ++i) parts.push_back(batch.expanded(i));
  return batch.apply(parts, ConcatParams{params_of(batch).axis + 1});
}

ArrayType Repeat::infer(const Call& call, int /*j*/) const {
  const auto [axis, total] = params_of(call);
  return {call.inputs[0].dtype(), arranging::with_extent(call.inputs[0].shape(), axis, total)};
}

void Repeat::pull_back(Backward& call, const Array& cotangent) const {
  const auto [axis, total] = params_of(call);
  const Array& counts = call.y();
  const Array entries = iota(counts.size(), device_of(counts));
  Picks sources{{}, axis, AxisMask{1} << axis};
  sources.indices.push_back(bind({&entries, &counts}, {0, total}));
  call.add_in_place(0, [&](const Array& sum) { accumulate(sum, sources, cotangent); });
}

Array Repeat::batch(const Batch& batch) const {
  const auto [axis, total] = params_of(batch);
  return bind(batch.inputs, {axis + 1, total});
}

ArrayType Triangle::infer(const Call& call, int /*j*/) const {
  return {call.inputs[0].dtype(), call.inputs[0].shape()};
}

void Triangle::pull_back(Backward& call, const Array& cotangent) const {
  call.add(0, bind({&cotangent}, params_of(call)));
}

Array Triangle::batch(const Batch& batch) const { return bind(batch.inputs, params_of(batch)); }

}  // namespace jiffy::primitives
