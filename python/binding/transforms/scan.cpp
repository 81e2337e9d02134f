// scan over trees, and the recurrent layers' own.
#include <algorithm>

#include "binding/binder.h"
#include "binding/module.h"
#include "binding/ragged/ragged.h"
#include "binding/trees/tree.h"
#include "core/interrupt.h"
#include "core/promotion.h"
#include "ragged/recurrence.h"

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
  const Tree carries("scan", initial, Tree::Leaves::all_arrays);
  const Tree slices("scan", inputs);
  std::optional<Tree> outputs;
  // As in a loop, a carry is a scalar if the step before returned one.
  std::vector<Ref> returned = carries.leaves();
  const auto rebuild_carry = [&](const Arrays& carry) {
    std::vector<Ref> leaves(carry.size());
    for (size_t i = 0; i < leaves.size(); ++i)
      leaves[i] = carries.wrap_leaf(i, carry[i], returned[i].get());
    return carries.rebuild(leaves);
  };
  const auto step = [&](const Arrays& carry, const Arrays& x) {
    check_interrupt();
    const Ref result = call(function, pack(rebuild_carry(carry), slices.rebuild(x)).get());
    const auto [next, output] =
        split_pair(result.get(), "scan", "the function, as (carry, output),");
    if (!outputs) outputs.emplace("scan", output.get(), Tree::Leaves::all_arrays);
    returned = carries.matching_leaves(next.get(), "carries", Tree::Match::exact);
    return ScanResult{carries.as_arrays(returned),
                      outputs->matching_arrays(output.get(), "outputs")};
  };
  if (RowBatch* batch = batch_of_inputs(slices)) {
    if (options.length) batch->abandon("it gives scan a length");
    const std::vector<Ragged> rows = ragged_inputs(*batch, slices);
    RowBatch::Scanned result = batch->scan(step, carries.arrays(true), rows, options.reverse);
    std::vector<Ref> stacked;
    for (Ragged& output : result.outputs)
      stacked.push_back(stand_in_for(*batch, std::move(output)));
    return pack(rebuild_carry(result.carry), outputs->rebuild(stacked));
  }
  const Arrays steps = slices.arrays(true);
  const Arrays first = carries.arrays(true);
  ScanResult result = scan(step, first, steps, options);
  const Ref carry = rebuild_carry(result.carry);
  if (may_follow_carry(first, result) && result.outputs[0].shape()[0] < 2)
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
      "scan(f, init, xs=None, length=None, reverse=False)",
      "Runs `carry, y = f(carry, x)` for each x along the first axis of `xs`, and returns the last "
      "carry "
      "and the stacked ys. All three may be trees, and xs and y may be None.",
      [](const Typed<"Callable[[Any, Any], tuple[Any, Any]]">& function, const Any& initial,
         const Any& inputs, std::optional<int64_t> length,
         bool reverse) -> Typed<"tuple[Any, Any]"> {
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
