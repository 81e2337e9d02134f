#include "primitives/ordering.h"

#include "jiffy/indexing.h"
#include "jiffy/sorting.h"
#include "jiffy/views.h"
#include "ops/indexing/gather.h"

namespace jiffy::primitives {
namespace {

// The picks of `take_along_axis`, for positions that have the array's other extents.
Picks picks_along(const Array& positions, int axis) {
  return picks_along_axis(positions.shape(), positions, axis);
}

// These three say where the elements of a result came from.

Picks sorted_from(const Primals& at) {
  const SortParams params = Sort::params_of(at);
  return picks_along(argsort_p.bind({&at.x()}, params), params.axis);
}

Picks taken_from(const Primals& at) { return picks_along(at.y(), TakeSorted::params_of(at).axis); }

Picks ranked_from(const Primals& at) {
  Shape shape = at.x().shape();
  shape.back() = at.y().shape().back();
  return picks_along(take_along_axis(argsort(at.x()), broadcast_to(at.y(), shape)),
                     shape.size() - 1);
}

void send_back(Backward& call, const Picks& sources, const Array& cotangent) {
  call.add_in_place(0, [&](const Array& sum) { accumulate(sum, sources, cotangent); });
}

}  // namespace

ArrayType Sort::infer(const Call& call, int /*j*/) const {
  const auto [axis, arrangement, k] = params_of(call);
  ArrayType type{locates ? int64 : call.inputs[0].dtype(), call.inputs[0].shape()};
  if (arrangement == Arrangement::largest) type.shape[axis] = k;
  return type;
}

void Sort::pull_back(Backward& call, const Array& cotangent) const {
  send_back(call, sorted_from(call), cotangent);
}

Array Sort::push_forward(const Primals& at, int /*i*/, const Array& tangent) const {
  return gather(tangent, sorted_from(at));
}

Array Sort::batch(const Batch& batch) const {
  SortParams params = params_of(batch);
  ++params.axis;
  return bind({&batch.inputs[0]}, params);
}

ArrayType TakeSorted::infer(const Call& call, int /*j*/) const {
  return {call.inputs[0].dtype(), call.inputs[1].shape()};
}

void TakeSorted::pull_back(Backward& call, const Array& cotangent) const {
  send_back(call, taken_from(call), cotangent);
}

Array TakeSorted::push_forward(const Primals& at, int /*i*/, const Array& tangent) const {
  return gather(tangent, taken_from(at));
}

Array TakeSorted::batch(const Batch& batch) const {
  const Array arrays[] = {batch.expanded(0), batch.expanded(1)};
  return bind(Inputs::list_of(arrays), {params_of(batch).axis + 1});
}

ArrayType OrderStatistics::infer(const Call& call, int /*j*/) const {
  ArrayType type{call.inputs[0].dtype(), call.inputs[0].shape()};
  type.shape.back() = call.inputs[1].shape().back();
  return type;
}

void OrderStatistics::pull_back(Backward& call, const Array& cotangent) const {
  send_back(call, ranked_from(call), cotangent);
}

Array OrderStatistics::push_forward(const Primals& at, int /*i*/, const Array& tangent) const {
  return gather(tangent, ranked_from(at));
}

Array OrderStatistics::batch(const Batch& batch) const {
  const Array arrays[] = {batch.expanded(0), batch.aligned(1, batch.row.shape.size())};
  return bind(Inputs::list_of(arrays));
}

void Search::refuse_order() const {
  fail<ValueError>(name, ": the bins' edges must ascend",
                   answer == Answer::monotonic_bin ? " or descend" : "");
}

void Search::refuse_sorter(int64_t size) const {
  fail<ValueError>(name, ": the sorter has a position that is out of bounds for size ", size);
}

ArrayType Search::infer(const Call& call, int /*j*/) const {
  return {answer == Answer::membership ? bool_ : int64, call.inputs[1].shape()};
}

// Rows with vectors of their own are looped over.
Array Search::batch(const Batch& batch) const {
  if (batch.batched[0] || (batch.inputs.size() > 2 && batch.batched[2])) return {};
  return bind(batch.inputs, params_of(batch));
}

}  // namespace jiffy::primitives
