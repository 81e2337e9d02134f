// The recurrence as an op. Its value and its gradient are each one sweep. Every other derivative
// comes from the same recurrence written in ordinary ops.
#include "ragged/recurrence.h"

#include <algorithm>

#include "core/element_types.h"
#include "core/transform.h"
#include "jiffy/ragged.h"
#include "ops/all.h"
#include "ragged/segments.h"

namespace jiffy {
namespace {

using primitives::Recurrence;
using primitives::RecurrenceGradient;

// The states after a step, as (states, rows, hidden).
Array next_states(Cell cell, const Array& x, const Array& term, const Array& states) {
  const int64_t size = states.shape()[2];
  const auto gate = [&](const Array& all, int64_t i) {
    return index(all, {Slice{}, Slice{i * size, (i + 1) * size}});
  };
  const Array total = x + term;
  if (cell == Cell::lstm) {
    const Array c = sigmoid(gate(total, 1)) * index(states, {1}) +
                    sigmoid(gate(total, 0)) * tanh(gate(total, 2));
    return stack({sigmoid(gate(total, 3)) * tanh(c), c});
  }
  if (cell == Cell::gru) {
    const Array n = tanh(gate(x, 2) + sigmoid(gate(total, 0)) * gate(term, 2));
    return n + sigmoid(gate(total, 1)) * (states - n);
  }
  return expand_dims(cell == Cell::tanh ? tanh(total) : relu(total));
}

// The two results that have derivatives, from the float inputs `in` and the rest of the call `at`.
Arrays stepwise(const Primals& at, const Arrays& in) {
  using enum Recurrence::Input;
  const primitives::RecurrenceParams params = Recurrence::params_of(at);
  const Array offsets = to_device(at.input(offsets_input), Device::host);
  const primitives::RowSteps steps(bounds_of(offsets), params.reverse);
  const auto taken = [](const Array& x, const std::vector<int64_t>& positions, int64_t axis) {
    return take(x, upload<int64_t>("recurrence", positions, device_of(x)), axis);
  };
  // The pieces hold the initial states and then each step's. The results are found among them.
  Arrays pieces{taken(in[state_input], steps.order, 1)};
  std::vector<int64_t> element_places(steps.elements());
  std::vector<int64_t> last_places(steps.rows());
  int64_t next = 0;
  for (const int64_t row : steps.order) last_places[row] = next++;
  for (int64_t step = 0;; ++step) {
    std::vector<int64_t> positions;
    for (const int64_t row : steps.order) {
      if (steps.length(row) <= step) break;
      positions.push_back(steps.position(row, step));
      element_places[positions.back()] = last_places[row] = next++;
    }
    if (positions.empty()) break;
    const Array states = index(pieces.back(), {Slice{}, Slice{0, std::ssize(positions)}});
    const Array term = matmul(index(states, {0}), transpose(in[weight_input])) + in[bias_input];
    pieces.push_back(next_states(params.cell, taken(in[x_input], positions, 0), term, states));
  }
  const Array all = concat(pieces, 1);
  return {taken(index(all, {0}), element_places, 0), taken(all, last_places, 1)};
}

class DifferentiableRecurrence final : public Recurrence {
 public:
  using Recurrence::Recurrence;

  bool differentiable(int i) const override { return i != offsets_input; }
  Reads reads(int /*i*/) const override { return reads_xy | reads_rest | reads_output; }

  void pull_back_all(Backward& call, std::span<const Array> cotangents) const override {
    const auto cotangent = [&](int j) {
      return cotangents[j].defined() ? cotangents[j] : zeros_like(call.result(j));
    };
    const Array by_h = cotangent(h_result);
    const Array by_state = cotangent(state_result);
    if (!is_traced(by_h) && !is_traced(by_state) && !is_traced(call.result(h_result))) {
      return pull_back_by_sweep(call, by_h, by_state);
    }
    const Arrays terms = vjp([&](const Arrays& in) { return stepwise(call, in); }, floats_of(call))
                             .pullback({by_h, by_state});
    for (int i = 0; i < offsets_input; ++i) {
      if (call.wants(i)) call.add(i, terms[i]);
    }
  }

  Results push_forward_all(const Primals& at, int i, const Array& tangent) const override {
    const auto of_one_input = [&](const Arrays& moved) {
      Arrays in = floats_of(at);
      in[i] = moved[0];
      return stepwise(at, in);
    };
    const Arrays terms = jvp(of_one_input, {at.input(i)}, {tangent}).tangents;
    return {terms[h_result], terms[state_result]};
  }

 private:
  static Arrays floats_of(const Primals& at) {
    return {at.input(x_input), at.input(bias_input), at.input(weight_input), at.input(state_input)};
  }

  static void pull_back_by_sweep(Backward& call, const Array& by_h, const Array& by_state) {
    using enum RecurrenceGradient::Result;
    const primitives::RecurrenceParams params = params_of(call);
    const Array* const inputs[] = {&by_h,
                                   &by_state,
                                   &call.input(weight_input),
                                   &call.input(state_input),
                                   &call.input(offsets_input),
                                   &call.result(h_result),
                                   params.keeps_gates ? &call.result(gates_result) : nullptr};
    const int count = RecurrenceGradient::gates_input + (params.keeps_gates ? 1 : 0);
    Results found = primitives::recurrence_gradient_p.bind_all({inputs, count}, params);
    const Array& by_term = found[params.cell == Cell::gru ? by_term_result : by_x_result];
    if (call.wants(bias_input)) call.add(bias_input, sum(by_term, 0));
    if (call.wants(weight_input)) {
      call.add(weight_input, matmul(transpose(by_term), found[previous_result]));
    }
    if (call.wants(x_input)) call.add(x_input, std::move(found[by_x_result]));
    if (call.wants(state_input)) call.add(state_input, std::move(found[by_state_result]));
  }
};

constexpr DifferentiableRecurrence recurrence_p("recurrence");

}  // namespace

Arrays recur(Cell cell, const Array& x, const std::optional<Array>& offsets, const Array& weight,
             const Array& bias, const Array& state, bool reverse) {
  const int64_t states = state_count(cell);
  const int64_t size = weight.ndim() == 2 ? weight.shape()[1] : 0;
  const int64_t width = gate_count(cell) * size;
  const int64_t rows = offsets ? offsets->size() - 1 : x.ndim() > 0 ? x.shape()[0] : 0;
  if (size == 0 || weight.shape()[0] != width || x.ndim() != (offsets ? 2 : 3) ||
      x.shape().back() != width || bias.shape() != Dims{width} ||
      state.shape() != Dims{states, rows, size}) {
    fail<ValueError>("recurrence: the shapes do not fit: projected input ", x.shape(), ", weight ",
                     weight.shape(), ", bias ", bias.shape(), ", state ", state.shape());
  }
  const DType dtype = promote_types(promote_types(x.dtype(), weight.dtype()),
                                    promote_types(bias.dtype(), state.dtype()));
  const DType wide = computed_as(dtype);
  if (wide != float32 && wide != float64) {
    fail<TypeError>("recurrence: expected real floats, got ", dtype);
  }
  const int64_t elements = x.size() / width;
  Array bounds;
  if (offsets) {
    bounds = Ragged(x, *offsets).offsets();
    if (bounds_of(bounds).back() != elements)
      fail<ValueError>("recurrence: the rows leave out elements");
  } else {
    bounds = offsets_from(rows, [&](int64_t /*row*/) { return x.shape()[1]; });
  }

  Arrays in{reshape(x, {elements, width}), bias, weight, state};
  for (Array& input : in) input = astype(input, wide, false);
  const bool keeps_gates = gate_count(cell) > 1 && std::ranges::any_of(in, [](const Array& input) {
                             return is_traced(input);
                           });
  in.push_back(to_device(bounds, device_of(x)));
  const Results results = recurrence_p.bind_all(Inputs::list_of(in), {cell, reverse, keeps_gates});
  Shape shape = x.shape();
  shape[x.ndim() - 1] = size;
  return {astype(reshape(results[Recurrence::h_result], shape), dtype, false),
          astype(results[Recurrence::state_result], dtype, false)};
}

}  // namespace jiffy
