// scan over trees, and the recurrent layers' own.
#include <algorithm>

#include "binding/binder.h"
#include "binding/compile/body_call.h"
#include "binding/module.h"
#include "binding/ragged/ragged.h"
#include "binding/transforms/carried_tree.h"
#include "core/interrupt.h"
#include "core/promotion.h"
#include "ragged/recurrence.h"
#include "transforms/loops.h"

namespace jiffy::python {
namespace {

using Any = Typed<"Any">;

// The inputs of all the rows of a vmap, of which some vary in length.
std::vector<Ragged> ragged_inputs(RowBatch& batch, const Tree& slices) {
  std::vector<Ragged> inputs;
  for (const Ref& leaf : slices.leaves()) {
    if (!is_row(leaf.get())) {
      inputs.push_back(batch.as_ragged(slices.array(inputs.size())));
    } else if (const Ragged* rows = row_in(leaf.get()).all()) {
      inputs.push_back(*rows);
    } else {
      batch.abandon("scan's steps differ in shape");
    }
  }
  return inputs;
}

RowBatch* batch_of_inputs(const Tree& slices) {
  RowBatch* batch = nullptr;
  for (const Ref& leaf : slices.leaves()) {
    if (is_ragged(leaf.get()))
      fail<TypeError>("scan: to step along each row of a Ragged, call scan under vmap");
    if (is_row(leaf.get())) batch = &row_in(leaf.get()).owner->batch();
  }
  return batch;
}

using Step = std::function<ScanResult(const Arrays& carry, const Arrays& x)>;

// Whether an output may owe its dtype to a carry that the first step went on to promote.
bool may_follow_carry(const Arrays& initial, const ScanResult& result) {
  for (size_t i = 0; i < initial.size(); ++i) {
    const DType before = initial[i].dtype();
    const auto follows = [&](const Array& y) { return is_weak(y.dtype()) || y.dtype() == before; };
    if (!identical(before, result.carry[i].dtype()) && std::ranges::any_of(result.outputs, follows))
      return true;
  }
  return false;
}

// A second step would promote the outputs, so a scan too short for one takes it on dummies.
void promote_outputs(const Step& step, Arrays inputs, ScanResult& result) {
  for (Array& x : inputs) x = index(x, {Slice{0, 0}});
  Arrays later;
  try {
    later = scan(step, result.carry, inputs, {0, false}).outputs;
  } catch (const std::exception&) {  // The function writes to older arrays, or refuses zeros.
    raise_current_exception();
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw PythonError();
    PyErr_Clear();
  }
  for (size_t i = 0; i < later.size(); ++i) {
    Array& y = result.outputs[i];
    y = astype(y, promote_types(y.dtype(), later[i].dtype()), false);
  }
}

Ref scan_over(PyObject* function, PyObject* initial, PyObject* inputs, ScanOptions options) {
  const CarriedTree carries("scan", initial);
  const Tree slices("scan", inputs);
  std::optional<Tree> outputs;
  const auto formed_step = [&](const Arrays& carry, const Arrays& x, std::string& form) {
    ScanResult result;
    within_body([&] {
      check_interrupt();
      const Ref returned = call_body(function, {initial, inputs}, [&] {
        return pack(carries.rebuild(carry, form), slices.rebuild(x));
      });
      const auto [next, output] =
          split_pair(returned.get(), "scan", "the function, which gives (carry, output),");
      if (!outputs) outputs.emplace("scan", output.get(), Tree::Leaves::all_arrays);
      Carry carried = carries.carry_of(next.get());
      form = std::move(carried.form);
      result = {std::move(carried.arrays), outputs->matching_arrays(output.get(), "outputs")};
    });
    return result;
  };
  // As in a loop, a carry is a scalar if the step before returned one.
  Carry first = carries.carry();
  std::string& form = first.form;
  const auto step = [&](const Arrays& carry, const Arrays& x) {
    return formed_step(carry, x, form);
  };
  if (RowBatch* batch = batch_of_inputs(slices)) {
    if (options.length) batch->abandon("it gives scan a length");
    const std::vector<Ragged> rows = ragged_inputs(*batch, slices);
    RowBatch::Scanned result = batch->scan(step, first.arrays, rows, options.reverse);
    std::vector<Ref> stacked;
    for (Ragged& output : result.outputs)
      stacked.push_back(stand_in_for(*batch, std::move(output)));
    return pack(carries.rebuild(result.carry, form), outputs->rebuild(stacked));
  }
  const Arrays steps = slices.arrays(true);
  ScanResult result = scan(formed_step, first.arrays, form, steps, options);
  const Ref carry = carries.rebuild(result.carry, form);
  if (may_follow_carry(first.arrays, result) && result.outputs[0].shape()[0] < 2)
    promote_outputs(step, steps, result);
  return pack(carry, outputs->rebuild(result.outputs));
}

Cell to_cell(const std::string& name) {
  if (name == "lstm") return Cell::lstm;
  if (name == "gru") return Cell::gru;
  if (name == "tanh") return Cell::tanh;
  if (name == "relu") return Cell::relu;
  fail<ValueError>("recurrence: there is no cell '", name, "'");
}

}  // namespace

void bind_scan(PyObject* module) {
  const Scope scope(module);
  scope.def(
      "scan(f, init, xs=None, length=None, reverse=False, unroll=1)",
      "Runs `carry, y = f(carry, x)` for each x along the first axis of `xs`, and returns the last "
      "carry and the stacked ys. All three may be trees, and xs and y may be None. JAX's `unroll` "
      "has no effect.",
      [](const Typed<"Callable[[Any, Any], tuple[Any, Any]]">& function, const Any& initial,
         const Any& inputs, std::optional<int64_t> length, bool reverse,
         const Typed<"int">& /*unroll*/) -> Typed<"tuple[Any, Any]"> {
        return {scan_over(function.get(), initial.get(), inputs.get(), {length, reverse})};
      });
  scope.def(
      "_recur(cell, x, offsets, weight, bias, state, reverse, /)", "See nn.LSTM.",
      [](const std::string& cell, const Array& x, const std::optional<Array>& offsets,
         const Array& weight, const Array& bias, const Array& state,
         bool reverse) -> Typed<"tuple[Array, Array]"> {
        const Arrays results = recur(to_cell(cell), x, offsets, weight, bias, state, reverse);
        return {pack(wrap(results[0]), wrap(results[1]))};
      });
}

}  // namespace jiffy::python
