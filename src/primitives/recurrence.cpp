#include "primitives/recurrence.h"

#include <algorithm>
#include <numeric>

#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/join.h"
#include "jiffy/views.h"
#include "ops/creation.h"

namespace jiffy::primitives {

ArrayType Recurrence::infer(const Call& call, int j) const {
  const Array& state = call.inputs[state_input];
  const int64_t elements = call.inputs[x_input].shape()[0];
  const int64_t hidden = state.shape()[2];
  if (j == h_result) return {state.dtype(), {elements, hidden}};
  if (j == state_result) return {state.dtype(), state.shape()};
  return {state.dtype(), {gate_count(params_of(call).cell) + 1, elements, hidden}};
}

// With one set of weights, the batch is just more rows.
Results Recurrence::batch_all(const Batch& batch) const {
  if (batch.batched[bias_input] || batch.batched[weight_input]) return {};
  const int64_t count = batch.size;
  const int64_t elements = batch.row_shape(x_input)[0];
  const int64_t states = batch.row_shape(state_input)[0];
  const int64_t rows = batch.row_shape(state_input)[1];
  const int64_t hidden = batch.row_shape(state_input)[2];
  const Array x = reshape(batch.expanded(x_input), {count * elements, batch.row_shape(x_input)[1]});
  const Array state =
      reshape(swapaxes(batch.expanded(state_input), 0, 1), {states, count * rows, hidden});
  const Device device = device_of(batch.inputs[offsets_input]);
  const Array ends = expand_dims(iota(count, device) * elements, 1) +
                     index(batch.inputs[offsets_input], {Slice{1}});
  const Array offsets = concat({zeros({1}, int64, device), reshape(ends, {count * rows})});
  Results results =
      bind_all({&x, &batch.inputs[bias_input], &batch.inputs[weight_input], &state, &offsets},
               params_of(batch));
  results[h_result] = reshape(results[h_result], {count, elements, hidden});
  for (int j = state_result; j < results.size(); ++j) {
    const int64_t each = j == state_result ? rows : elements;
    results[j] = swapaxes(reshape(results[j], {results[j].shape()[0], count, each, hidden}), 0, 1);
  }
  return results;
}

ArrayType RecurrenceGradient::infer(const Call& call, int j) const {
  const Array& h = call.inputs[h_input];
  if (j == by_state_result) return {h.dtype(), call.inputs[state_input].shape()};
  if (j == previous_result) return {h.dtype(), h.shape()};
  return {h.dtype(), {h.shape()[0], call.inputs[weight_input].shape()[0]}};
}

RowSteps::RowSteps(std::span<const int64_t> offsets, bool reverse)
    : offsets(offsets), reverse(reverse), order(rows()) {
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int64_t a, int64_t b) {
    return length(a) != length(b) ? length(a) > length(b) : a < b;
  });
}

}  // namespace jiffy::primitives
