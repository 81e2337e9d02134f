// Operators and subscripts on a Ragged, and on the stand-ins for a row and its length.
#include "binding/exchange/masks_and_units.h"
#include "binding/module.h"
#include "binding/ragged/call.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

using OnOperands = std::function<PyObject*(PyObject* const* operands)>;

bool is_operand(PyObject* object) {
  return is_varying(object) || (!opts_out_of_ufuncs(object) && is_array_like(object));
}

Ref looped(const char* name, RowBatch& batch, std::span<PyObject* const> operands,
           const OnOperands& function) {
  return loop_over_rows(name, batch, operands, [&](PyObject* row) {
    return Ref::steal(function(PySequence_Fast_ITEMS(row)));
  });
}

// A length beside floats, as an array of their dtype: that is what a Python int becomes there.
Ref length_beside(RowBatch& batch, PyObject* length, PyObject* other) {
  if (!is_length(length) || (!is_row(other) && !is_array(other))) return Ref::borrow(length);
  const DType dtype = is_row(other) ? row_in(other).dtype() : array_in(other).dtype();
  const auto is_exact = [](int64_t n) { return n >= -(1 << 24) && n <= 1 << 24; };
  if ((dtype != float32 && dtype != float64) || !std::ranges::all_of(lengths_in(length), is_exact))
    return Ref::borrow(length);
  const Device device = device_of(is_row(other) ? row_in(other).any_values() : array_in(other));
  return stand_in_for(batch, astype(lengths_array(length, device), dtype));
}

Ref elementwise(std::initializer_list<PyObject*> objects, const OnOperands& function) {
  RowBatch* batch = batch_among(objects);
  const bool are_operands = std::ranges::all_of(objects, is_operand);
  if (batch == nullptr && !are_operands) return Ref::borrow(Py_NotImplemented);
  detail::SmallVector<Ref, 2> operands;
  for (PyObject* object : objects) operands.push_back(Ref::borrow(object));
  if (batch != nullptr && operands.size() == 2) {
    for (const int i : {0, 1})
      operands[i] = length_beside(*batch, operands[i].get(), operands[1 - i].get());
    PyObject* const both[] = {operands[0].get(), operands[1].get()};
    if (is_array(both[0]) && is_array(both[1])) return Ref::steal(function(both));
  }
  Ref result;
  if (are_operands) {
    result = PythonCall("operator", batch)
                 .map_values(
                     operands, [](size_t) { return true; },
                     [&] {
                       PyObject* const values[] = {operands[0].get(), operands.back().get()};
                       return Ref::steal(function(values));
                     });
  }
  if (result) return result;
  return batch == nullptr ? Ref::borrow(Py_NotImplemented)
                          : looped("operator", *batch, objects, function);
}

template <unaryfunc Function>
PyObject* unary(PyObject* x) {
  return guarded(
      [&] { return elementwise({x}, [](PyObject* const* o) { return Function(o[0]); }); });
}

[[gnu::noinline]] PyObject* apply_binary(PyObject* x, PyObject* y, binaryfunc function) {
  return guarded([&] {
    return elementwise({x, y}, [=](PyObject* const* o) { return function(o[0], o[1]); });
  });
}

// A Ragged is written to. A row that nothing else can see gets a new value instead.
[[gnu::noinline]] PyObject* apply_in_place(PyObject* self, PyObject* y, binaryfunc fresh,
                                           binaryfunc into) {
  if (is_length(self)) return apply_binary(self, y, fresh);
  return guarded([&] {
    if (!is_operand(y)) refuse_update_with(y);
    Ref result = Ref::steal(apply_binary(self, y, is_ragged(self) ? into : fresh));
    if (is_ragged(self)) return is_ragged(result.get()) ? Ref::borrow(self) : result;
    RowState& row = row_in(self);
    RowBatch& batch = row.owner->batch();
    const Ragged* before = row.all();
    const Ragged* after = is_row(result.get()) ? row_in(result.get()).all() : nullptr;
    if (batch.is_protected(row.epoch) || before == nullptr || after == nullptr ||
        !have_same_rows(*before, *after) || before->features() != after->features() ||
        !identical(before->dtype(), after->dtype())) {
      batch.abandon("it writes to a row");
    }
    row = row_in(result.get());
    return Ref::borrow(self);
  });
}

template <binaryfunc Function>
PyObject* binary(PyObject* x, PyObject* y) {
  return apply_binary(x, y, Function);
}

template <binaryfunc Fresh, binaryfunc Into>
PyObject* in_place(PyObject* self, PyObject* y) {
  return apply_in_place(self, y, Fresh, Into);
}

template <ternaryfunc Function>
PyObject* power(PyObject* x, PyObject* y) {
  return Function(x, y, Py_None);
}

PyObject* quotient_and_remainder(PyObject* x, PyObject* y) {
  return guarded([&] {
    const Ref quotient = Ref::steal(apply_binary(x, y, PyNumber_FloorDivide));
    if (quotient.get() == Py_NotImplemented) return Ref::borrow(Py_NotImplemented);
    return pack(quotient, Ref::steal(apply_binary(x, y, PyNumber_Remainder)));
  });
}

PyObject* compare(PyObject* x, PyObject* y, int operation) {
  return guarded([&] {
    // Checking that two rows have one shape, as each loss does, needs no loop.
    if (is_length(x) && is_length(y) && (operation == Py_EQ || operation == Py_NE) &&
        Box<LengthState>::value_in(x).lengths == Box<LengthState>::value_in(y).lengths)
      return to_python(operation == Py_EQ);
    return elementwise(
        {x, y}, [=](PyObject* const* o) { return PyObject_RichCompare(o[0], o[1], operation); });
  });
}

PyObject* matrix_multiply(PyObject* x, PyObject* y) {
  return guarded([&] {
    if (!is_operand(x) || !is_operand(y)) return Ref::borrow(Py_NotImplemented);
    PyObject* const both[] = {x, y};
    RowBatch* batch = batch_among(both);
    if (Ref product = PythonCall("matmul", batch).multiply(x, y)) return product;
    return looped("matmul", *batch, both,
                  [](PyObject* const* o) { return PyNumber_MatrixMultiply(o[0], o[1]); });
  });
}

// Python would fall back on `x = x @ y`, which no alias of x would see.
PyObject* refuse_in_place(PyObject* /*x*/, PyObject* /*y*/) {
  return guarded([]() -> Ref { fail<TypeError>("@=: not defined for a Ragged. Write x = x @ y"); });
}

PyObject* get_item(PyObject* x, PyObject* key) {
  return guarded([&] { return index_ragged(x, key); });
}

// For a key that is a row, or a tuple that starts with one.
RaggedCall::Outcome pick(const RaggedCall& call, PyObject* x, std::span<PyObject* const> key) {
  const Ragged* picks = all_rows_in(key[0]);
  const Ragged* rows = all_rows_in(x);
  if (picks == nullptr || (rows == nullptr && !is_array(x))) return {};
  std::vector<std::variant<Index, Ragged>> rest;
  for (PyObject* entry : key.subspan(1)) {
    if (const Ragged* more = all_rows_in(entry)) {
      rest.emplace_back(*more);
    } else if (PyLong_CheckExact(entry) || entry == Py_Ellipsis ||
               (PySlice_Check(entry) && !mentions_varying(entry))) {
      rest.emplace_back(to_entries(entry)[0]);
    } else {
      return {};
    }
  }
  return call.pick({rows, rows != nullptr ? Array() : array_in(x)}, *picks, rest);
}

RaggedCall::Outcome subscript(const RaggedCall& call, PyObject* x, PyObject* key) {
  if (is_row(key) || is_ragged(key)) return pick(call, x, {&key, 1});
  if (PyTuple_CheckExact(key) && tuple_size(key) > 0 && is_row(PyTuple_GET_ITEM(key, 0)))
    return pick(call, x, {PySequence_Fast_ITEMS(key), static_cast<size_t>(tuple_size(key))});
  if (PySlice_Check(key) && is_array(x)) {
    const auto& slice = *reinterpret_cast<PySliceObject*>(key);
    if (slice.start != Py_None || slice.step != Py_None || !is_length(slice.stop)) return {};
    return call.prefix(array_in(x), lengths_in(slice.stop));
  }
  const Ragged* rows = all_rows_in(x);
  if (rows == nullptr || mentions_varying(key)) return {};
  return call.index(*rows, to_entries(key));
}

}  // namespace

Ref index_ragged(PyObject* x, PyObject* key) {
  PyObject* const both[] = {x, key};
  const PythonCall call("index", batch_among(both));
  if (Ref result = call.deliver(subscript(call, x, key))) {
    if (is_array(result.get()) && has_ellipsis(key)) role_of(result.get()) = Role::array;
    return result;
  }
  if (call.batch == nullptr) fail<IndexError>("index: a Ragged must be the only index");
  return looped("index", *call.batch, both,
                [](PyObject* const* o) { return PyObject_GetItem(o[0], o[1]); });
}

void assign_ragged(PyObject* x, PyObject* key, PyObject* value) {
  if (value == nullptr) fail<ValueError>("del: a Ragged's rows cannot be deleted");
  const Ragged& target = ragged_in(x);
  if (is_ragged(key) && ragged_in(key).dtype() == bool_) {
    check_same_rows("assignment", target, ragged_in(key));
    const Ref values = is_ragged(value) ? wrap(ragged_in(value).values()) : Ref::borrow(value);
    if (is_ragged(value))
      check_same_rows("assignment", target.filter(ragged_in(key)), ragged_in(value));
    check(PyObject_SetItem(wrap(target.values()).get(), wrap(ragged_in(key).values()).get(),
                           values.get()));
    return;
  }
  const Ref entries = PyTuple_Check(key) ? Ref::borrow(key) : pack(Ref::borrow(key));
  const std::vector<Index> parsed = mentions_varying(key) ? std::vector<Index>() : to_entries(key);
  const int64_t* row = parsed.empty() ? nullptr : std::get_if<int64_t>(parsed.data());
  if (row == nullptr) {
    fail<IndexError>(
        "assignment: a Ragged takes one row's number first, or a ragged mask. Otherwise write to "
        "its values");
  }
  const Ref rest = Ref::steal(PyTuple_GetSlice(entries.get(), 1, PY_SSIZE_T_MAX));
  check(PyObject_SetItem(wrap(target[*row]).get(), rest.get(), value));
}

std::vector<PyType_Slot> ragged_operator_slots() {
#define JIFFY_OPERATOR(slot_name, Name)             \
  slot(Py_nb_##slot_name, binary<PyNumber_##Name>), \
      slot(Py_nb_inplace_##slot_name, in_place<PyNumber_##Name, PyNumber_InPlace##Name>)
  return {JIFFY_OPERATOR(add, Add), JIFFY_OPERATOR(subtract, Subtract),
          JIFFY_OPERATOR(multiply, Multiply), JIFFY_OPERATOR(true_divide, TrueDivide),
          JIFFY_OPERATOR(floor_divide, FloorDivide), JIFFY_OPERATOR(remainder, Remainder),
          JIFFY_OPERATOR(lshift, Lshift), JIFFY_OPERATOR(rshift, Rshift),
          // `and`, `or` and `xor` are operators to the preprocessor.
          slot(Py_nb_and, binary<PyNumber_And>),
          slot(Py_nb_inplace_and, in_place<PyNumber_And, PyNumber_InPlaceAnd>),
          slot(Py_nb_or, binary<PyNumber_Or>),
          slot(Py_nb_inplace_or, in_place<PyNumber_Or, PyNumber_InPlaceOr>),
          slot(Py_nb_xor, binary<PyNumber_Xor>),
          slot(Py_nb_inplace_xor, in_place<PyNumber_Xor, PyNumber_InPlaceXor>),
          slot(Py_nb_power, without_modulus<binary<power<PyNumber_Power>>>),
          slot(Py_nb_inplace_power,
               without_modulus<in_place<power<PyNumber_Power>, power<PyNumber_InPlacePower>>>),
          slot(Py_nb_divmod, quotient_and_remainder), slot(Py_nb_matrix_multiply, matrix_multiply),
          slot(Py_nb_inplace_matrix_multiply, refuse_in_place),
          slot(Py_nb_negative, unary<PyNumber_Negative>),
          slot(Py_nb_positive, unary<PyNumber_Positive>),
          slot(Py_nb_absolute, unary<PyNumber_Absolute>),
          slot(Py_nb_invert, unary<PyNumber_Invert>), slot(Py_tp_richcompare, compare),
          slot(Py_mp_subscript, get_item)};
#undef JIFFY_OPERATOR
}

}  // namespace jiffy::python
