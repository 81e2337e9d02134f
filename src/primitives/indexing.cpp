#include "primitives/indexing.h"

#include <algorithm>

#include "jiffy/elementwise.h"
#include "jiffy/views.h"
#include "ops/creation.h"
#include "ops/indexing/gather.h"

namespace jiffy::primitives {
namespace {

Picks saved_picks(const Backward& call) {
  const auto [first_axis, named_axes] = call.params().as<IndexingParams>();
  Picks picks{{}, first_axis, named_axes};
  for (int i = 1; i < call.input_count(); ++i) picks.indices.push_back(call.input(i));
  return picks;
}

// The picks for a whole batch. If any index is batched, the batch joins the picked axes, and so
// comes at `batch_position` in what is gathered; otherwise it stays first.
struct BatchedPicks {
  BatchedPicks(const Batch& batch, Array array, bool array_is_batched) : indexed(std::move(array)) {
    const auto [first, named_axes] = batch.row.params.as<IndexingParams>();
    int ndim = 0;
    bool varies = false;
    for (int i = 1; i < batch.inputs.size(); ++i) {
      ndim = std::max(ndim, batch.row_shape(i).size());
      varies |= batch.batched[i];
    }
    picks.first_axis = varies ? first : first + 1;
    picks.named_axes = named_axes;
    batch_position = varies ? first : 0;
    for (int i = 1; i < batch.inputs.size(); ++i) picks.indices.push_back(batch.aligned(i, ndim));
    if (!varies || !array_is_batched) return;
    // Each row picks from its own part. That index goes last, so that the others keep their names.
    Shape rows = {batch.size};
    rows.pad_to(ndim + 1, 1);
    indexed = moveaxis(indexed, {0}, {first + picks.indices.size()});
    picks.indices.push_back(reshape(iota(batch.size, device_of(indexed)), rows));
  }

  Array indexed;
  Picks picks;
  int64_t batch_position;
};

// Which writes were the last to their place: write each one's number, and read them back.
Array survivors(const Array& target, const Picks& picks, Dims written_shape) {
  const int after = target.ndim() - picks.first_axis - picks.indices.size();
  const auto picked_axes_of = [&](Shape shape) {
    std::fill_n(shape.begin(), picks.first_axis, 1);
    std::fill(shape.end() - after, shape.end(), 1);
    return shape;
  };
  const Array last_writer = empty(picked_axes_of(target.shape()), int64, device_of(target));
  const Shape writes = picked_axes_of(written_shape);
  const Array numbers = reshape(iota(element_count(writes), device_of(target)), writes);
  scatter(last_writer, picks, numbers);
  return gather(last_writer, picks) == numbers;
}

}  // namespace

Shape broadcast_index_shape(Inputs inputs) {
  Shape shape = inputs[1].shape();
  for (int i = 2; i < inputs.size(); ++i) {
    if (!broadcast_with(shape, inputs[i].shape())) {
      fail<IndexError>("index: cannot broadcast index arrays of shapes ", shape, " and ",
                       inputs[i].shape());
    }
  }
  return shape;
}

Shape gathered_shape(Dims indexed, Inputs inputs, int first_axis) {
  return concatenated(indexed.slice(0, first_axis), broadcast_index_shape(inputs),
                      indexed.slice(first_axis + inputs.size() - 1, indexed.size()));
}

ArrayType Gather::infer(const Call& call, int /*j*/) const {
  const Array& x = call.inputs[0];
  return {x.dtype(), gathered_shape(x.shape(), call.inputs, params_of(call).first_axis)};
}

void Gather::pull_back(Backward& call, const Array& cotangent) const {
  call.add_in_place(0, [&](const Array& sum) { accumulate(sum, saved_picks(call), cotangent); });
}

Array Gather::batch(const Batch& batch) const {
  const BatchedPicks all(batch, batch.inputs[0], batch.batched[0]);
  return moveaxis(gather(all.indexed, all.picks), {all.batch_position}, {0});
}

ArrayType Scatter::infer(const Call& call, int /*j*/) const {
  return {call.inputs[0].dtype(), call.shape};
}

void Scatter::pull_back(Backward& call, const Array& cotangent) const {
  const Picks picks = saved_picks(call);
  Array written = call.wants(0) ? gather(cotangent, picks) : Array();
  if (combine == Combine::last) {
    // Even with no traced value, the overwritten places must lose their cotangent.
    scatter(cotangent, picks, 0);
    const bool may_repeat =
        std::ranges::any_of(picks.indices, [](const Array& x) { return x.size() > 1; });
    if (call.wants(0) && may_repeat)
      written = where(survivors(cotangent, picks, written.shape()), written, 0);
  }
  if (call.wants(0)) call.add(0, std::move(written));
}

void Scatter::batch_in_place(const Batch& batch, const Array& target) const {
  const BatchedPicks all(batch, target, true);
  const Array values = moveaxis(batch.expanded(0), {0}, {all.batch_position});
  write_through(*this, all.indexed, all.picks, values);
}

void BoundIndex::refuse(const MessagePart& index, int64_t size) const {
  const std::string message = join({name, ": ", index, " is out of bounds for size ", size});
  if (takes_subscripts) fail<IndexError>(message);
  fail<ValueError>(message);
}

ArrayType BoundIndex::infer(const Call& call, int /*j*/) const {
  return {int64, call.inputs[0].shape()};
}

Array BoundIndex::batch(const Batch& batch) const {
  return bind({&batch.inputs[0]}, params_of(batch));
}

ArrayType Nonzero::infer(const Call& call, int /*j*/) const {
  return {int64, {params_of(call).count}};
}

}  // namespace jiffy::primitives
