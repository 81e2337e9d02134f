// The recurrence as an op. Its value and its gradient are each one sweep. Every other derivative
// comes from the same recurrence written in ordinary ops.
#include <algorithm>

#include "core/batch.h"
#include "core/element.h"
#include "core/op.h"
#include "core/transform.h"
#include "jiffy/ragged.h"
#include "jiffy/ragged_elementwise.h"
#include "jiffy/rows.h"
#include "jiffy/transforms.h"
#include "ops/api.h"
#include "ragged/recurrence/sweeps.h"

namespace jiffy {
namespace recurrence {
namespace {

Array rows_of(const Array& x, int64_t first, int64_t end) { return index(x, {Slice{first, end}}); }

Array vector_of(const std::vector<int64_t>& numbers) {
  return integers_from(std::ssize(numbers), [&](int64_t* to) { std::ranges::copy(numbers, to); });
}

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

// The states' planes of the record.
Array stepwise(const Plan& plan, const Arrays& in) {
  // The pieces hold the initial states and then each step's. `places` finds the record among them.
  Arrays pieces{take(in[state_input], vector_of(plan.order), 1)};
  std::vector<int64_t> places(plan.elements() + plan.rows());
  int64_t next = 0;
  for (const int64_t row : plan.order) places[plan.elements() + row] = next++;
  for (int64_t step = 0;; ++step) {
    std::vector<int64_t> positions;
    for (const int64_t row : plan.order) {
      if (plan.length(row) <= step) break;
      positions.push_back(plan.position(row, step));
      places[positions.back()] = places[plan.elements() + row] = next++;
    }
    if (positions.empty()) return take(concat(pieces, 1), vector_of(places), 1);
    const Array states = index(pieces.back(), {Slice{}, Slice{0, std::ssize(positions)}});
    const Array term = matmul(index(states, {0}), transpose(in[weight_input])) + in[bias_input];
    pieces.push_back(
        next_states(plan.cell, take(in[x_input], vector_of(positions), 0), term, states));
  }
}

// Its parameters are the cell, and whether it runs in reverse.
class SweepOp : public Op {
 public:
  using Op::Op;

  int64_t work(const Call& call, const Array& out) const override {
    const int64_t size = call.inputs[weight_input].shape()[1];
    return std::min(out.size(), INT64_MAX / size) * size / 4;
  }

 protected:
  ~SweepOp() = default;
};

// No transform ever sees it.
class BackwardOp final : public SweepOp {
 public:
  constexpr BackwardOp() : SweepOp("recurrence_backward") {}
  void run(const Call& call, const Array& out) const override { sweep_backward(call, out); }
};

constexpr BackwardOp backward_op;

class ForwardOp final : public SweepOp {
 public:
  constexpr ForwardOp() : SweepOp("recurrence") {}

  void run(const Call& call, const Array& out) const override { sweep_forward(call, out); }

  bool differentiable(int i) const override { return i != offsets_input; }
  Reads reads(int /*i*/) const override { return reads_xy | reads_rest | reads_output; }

  void pull_back(Backward& call, const Array& g) const override {
    if (!is_traced(g) && !is_traced(call.output())) return pull_back_by_sweep(call, g);
    const Plan plan(call.params(), call.input(offsets_input));
    const Arrays terms =
        vjp([&](const Arrays& in) { return Arrays{stepwise(plan, in)}; }, floats_of(call))
            .pullback({rows_of(g, 0, state_count(plan.cell))});
    for (int i = 0; i < offsets_input; ++i) {
      if (call.wants(i)) call.add(i, terms[i]);
    }
  }

  Array push_forward(const Primals& at, int i, const Array& tangent) const override {
    const Plan plan(at.params(), at.input(offsets_input));
    const auto of_one_input = [&](const Arrays& moved) {
      Arrays in = floats_of(at);
      in[i] = moved[0];
      return Arrays{stepwise(plan, in)};
    };
    const Array states = jvp(of_one_input, {at.input(i)}, {tangent}).tangents[0];
    // Only the backward sweep reads the other planes, and never a tracer's.
    Shape rest = at.output().shape();
    rest[0] -= states.shape()[0];
    return concat({states, zeros(rest, states.dtype())});
  }

  // With one set of weights, the batch is just more rows.
  Array batch(const Batch& batch) const override {
    if (batch.batched[bias_input] || batch.batched[weight_input]) return {};
    const int64_t count = batch.size;
    const int64_t elements = batch.row_shape(x_input)[0];
    const int64_t states = batch.row_shape(state_input)[0];
    const int64_t rows = batch.row_shape(state_input)[1];
    const int64_t size = batch.row_shape(state_input)[2];
    const int64_t planes = batch.row.shape[0];
    const Array x =
        reshape(batch.expanded(x_input), {count * elements, batch.row_shape(x_input)[1]});
    const Array state =
        reshape(swapaxes(batch.expanded(state_input), 0, 1), {states, count * rows, size});
    const Array ends = expand_dims(arange(count) * elements, 1) +
                       rows_of(batch.inputs[offsets_input], 1, rows + 1);
    const Array offsets = concat({zeros({1}, int64), reshape(ends, {count * rows})});
    const Array record =
        apply({*this,
               {&x, &batch.inputs[bias_input], &batch.inputs[weight_input], &state, &offsets},
               batch.row.dtype,
               {planes, count * (elements + rows), size},
               batch.row.params});
    const auto part = [&](int64_t first, int64_t each) {
      const Array all = index(record, {Slice{}, Slice{first, first + count * each}});
      return swapaxes(reshape(all, {planes, count, each, size}), 0, 1);
    };
    return concat({part(0, elements), part(count * elements, rows)}, 2);
  }

 private:
  static Arrays floats_of(const Primals& at) {
    return {at.input(x_input), at.input(bias_input), at.input(weight_input), at.input(state_input)};
  }

  static void pull_back_by_sweep(Backward& call, const Array& g) {
    const Dims x_shape = call.input_shape(x_input);
    const Dims state_shape = call.input_shape(state_input);
    const Cotangents starts(static_cast<Cell>(call.params()[0]), x_shape[0], state_shape[1],
                            state_shape[2]);
    const Array all = apply({backward_op,
                             {&call.output(), &g, &call.input(weight_input),
                              &call.input(state_input), &call.input(offsets_input)},
                             g.dtype(),
                             {starts.end},
                             call.params()});
    const auto part = [&](int64_t start, Dims shape) {
      return reshape(rows_of(all, start, start + element_count(shape)), shape);
    };
    const Array by_term = part(starts.hidden_term, x_shape);
    if (call.wants(bias_input)) call.add(bias_input, sum(by_term, 0));
    if (call.wants(weight_input)) {
      call.add(weight_input,
               matmul(transpose(by_term), part(starts.previous, {x_shape[0], state_shape[2]})));
    }
    if (call.wants(x_input)) call.add(x_input, part(0, x_shape));
    if (call.wants(state_input)) call.add(state_input, part(starts.state, state_shape));
  }
};

constexpr ForwardOp forward_op;

}  // namespace
}  // namespace recurrence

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
  const bool keeps = std::ranges::any_of(in, [](const Array& input) { return is_traced(input); });
  in.push_back(bounds);
  const Array record =
      apply({recurrence::forward_op,
             Inputs::list_of(in),
             wide,
             {keeps ? recurrence::full_planes(cell) : states, elements + rows, size},
             {static_cast<int64_t>(cell), reverse}});
  Shape shape = x.shape();
  shape[x.ndim() - 1] = size;
  // The final state is copied, so that keeping it does not keep the record.
  return {astype(reshape(index(record, {0, Slice{0, elements}}), shape), dtype, false),
          astype(index(record, {Slice{0, states}, Slice{elements}}), dtype)};
}

}  // namespace jiffy
