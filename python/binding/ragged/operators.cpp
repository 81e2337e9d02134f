// Operators and subscripts on a Ragged, and on the stand-ins for a row and its length.
#include "binding/exchange/meanings.h"
#include "binding/ragged/ragged.h"
#include "binding/subjects.h"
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
  return stand_in_for(batch, astype(lengths_array(length), dtype));
}

Ref elementwise(std::initializer_list<PyObject*> objects, const OnOperands& function) {
  RowBatch* batch = batch_among(objects);
  if (batch == nullptr && !std::ranges::all_of(objects, is_operand))
    return Ref::borrow(Py_NotImplemented);
  detail::SmallVector<Ref, 2> operands;
  for (PyObject* object : objects) operands.push_back(Ref::borrow(object));
  if (batch != nullptr && operands.size() == 2) {
    for (const int i : {0, 1})
      operands[i] = length_beside(*batch, operands[i].get(), operands[1 - i].get());
    PyObject* const both[] = {operands[0].get(), operands[1].get()};
    if (is_array(both[0]) && is_array(both[1])) return Ref::steal(function(both));
  }
  Ref result;
  if (std::ranges::all_of(objects, is_operand)) {
    result = map_values(
        "operator", batch, operands, [](size_t) { return true; },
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
    if (Ref product = multiply_ragged(batch, x, y)) return product;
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

bool takes_axis(const Index& entry) {
  return !std::holds_alternative<NewAxis>(entry) && !std::holds_alternative<Ellipsis>(entry);
}

ArrayOrRagged index_whole(const Ragged& x, std::span<const Index> entries) {
  const auto each = [](const Ragged& rows, std::span<const Index> rest) {
    if (are_plain_entries(rows, rest)) return index_each(rows, rest);
    fail<IndexError>(
        "index: after its rows a Ragged takes integers and slices, or an array of positions beside "
        "one of rows. For others, use take or vmap");
  };
  if (entries.empty()) return x;
  const Index& first = entries[0];
  const std::span<const Index> rest = entries.subspan(1);
  if (std::holds_alternative<Ellipsis>(first)) {
    if (std::ranges::count(rest, first.index(), &Index::index) > 0)
      fail<IndexError>("index: only one ellipsis is allowed");
    return std::ranges::count_if(entries, takes_axis) < x.ndim() ? each(x, entries)
                                                                 : index_whole(x, rest);
  }
  if (const int64_t* row = std::get_if<int64_t>(&first)) return index(x[*row], rest);
  if (const Slice* rows = std::get_if<Slice>(&first)) return each(x[*rows], rest);
  const Array* rows = std::get_if<Array>(&first);
  if (rows == nullptr) fail<IndexError>("index: a Ragged can have no axis before its rows");
  if (rows->ndim() == 0 && is_integer(rows->dtype())) return index(x[rows->item<int64_t>()], rest);
  const Array* positions = rest.size() == 1 ? std::get_if<Array>(rest.data()) : nullptr;
  return positions != nullptr ? x.at(*rows, *positions) : each(x[*rows], rest);
}

// Where each row's `positions` lie in the values.
Array places_in(const Ragged& rows, const Ragged& positions) {
  const Array owners =
      positions_from(positions.offsets(), [](int64_t row, int64_t) { return row; });
  Shape shape = owners.shape();
  shape.pad_to(positions.values().ndim(), 1);
  return rows.with_values(arange(rows.values().shape()[0]))
      .at(reshape(owners, shape), positions.values());
}

// `x[positions, ...]`, as in `nodes[sources]` and `logits[arange(length), labels]`.
Ref try_gather(RowBatch& batch, PyObject* x, std::span<PyObject* const> key) {
  const Ragged* first = all_rows_in(key[0]);
  if (first == nullptr || !is_integer(first->dtype())) return {};
  std::vector<Index> entries;
  for (PyObject* entry : key) {
    if (const Ragged* picks = all_rows_in(entry)) {
      if (!is_integer(picks->dtype()) || picks->ndim() != first->ndim() ||
          !have_same_rows(*picks, *first))
        return {};
      entries.emplace_back(picks->values());
    } else if (PyLong_CheckExact(entry) || entry == Py_Ellipsis ||
               (PySlice_Check(entry) && !mentions_varying(entry))) {
      entries.push_back(to_entries(entry)[0]);
    } else {
      return {};
    }
  }
  if (is_array(x) && !is_batched(&batch, x))
    return stand_in_for(batch, first->with_values(index(array_in(x), entries)));
  if (!is_array(x) && all_rows_in(x) == nullptr) return {};
  const Ragged rows = is_array(x) ? batch.as_ragged(array_in(x)) : *all_rows_in(x);
  entries[0] = places_in(rows, *first);
  return stand_in_for(batch, first->with_values(index(rows.values(), entries)));
}

// `table[:length]`, as for positional encodings.
Ref try_prefix(RowBatch& batch, PyObject* x, PyObject* key) {
  const auto& slice = *reinterpret_cast<PySliceObject*>(key);
  if (!is_array(x) || is_batched(&batch, x) || array_in(x).ndim() == 0 || slice.start != Py_None ||
      slice.step != Py_None || !is_length(slice.stop) ||
      std::ranges::any_of(lengths_in(slice.stop),
                          [&](int64_t length) { return length > array_in(x).shape()[0]; }))
    return {};
  const std::optional<Ragged> places = count_up_to(slice.stop);
  if (!places) return {};
  Ref result = stand_in_for(batch, take(array_in(x), *places));
  batch.protect_existing();
  return result;
}

Ref try_index_rows(RowBatch& batch, PyObject* x, PyObject* key) {
  const Ragged* rows = is_row(x) ? row_in(x).all() : nullptr;
  if (PySlice_Check(key) && rows == nullptr) return try_prefix(batch, x, key);
  if (PyTuple_CheckExact(key) && tuple_size(key) > 0 && is_row(PyTuple_GET_ITEM(key, 0)))
    return try_gather(batch, x, {PySequence_Fast_ITEMS(key), static_cast<size_t>(tuple_size(key))});
  if (const Ragged* picks = is_row(key) ? row_in(key).all() : nullptr) {
    if (picks->dtype() == bool_) {
      if (rows == nullptr || picks->ndim() != 2 || !have_same_rows(*rows, *picks)) return {};
      return stand_in_for(batch, rows->filter(*picks));
    }
    if (!is_array(x) || is_batched(&batch, x)) return try_gather(batch, x, {&key, 1});
    return stand_in_for(batch, take(array_in(x), *picks));
  }
  if (rows == nullptr || mentions_varying(key)) return {};
  const std::vector<Index> entries = to_entries(key);
  if (!are_plain_entries(*rows, entries)) return {};
  Ref result = stand_in_for(batch, index_each(*rows, entries));
  batch.protect_existing();
  return result;
}

}  // namespace

Ref index_ragged(PyObject* x, PyObject* key) {
  PyObject* const both[] = {x, key};
  const auto as_asked = [&](Ref result) {
    if (is_array(result.get()) && has_ellipsis(key)) role_of(result.get()) = Role::array;
    return result;
  };
  if (RowBatch* batch = batch_among(both)) {
    if (Ref result = try_index_rows(*batch, x, key)) return as_asked(result);
    return looped("index", *batch, both,
                  [](PyObject* const* o) { return PyObject_GetItem(o[0], o[1]); });
  }
  if (is_ragged(key)) {
    return to_python(is_ragged(x) ? ragged_in(x).filter(ragged_in(key))
                                  : take(array_in(x), ragged_in(key)));
  }
  if (mentions_varying(key)) fail<IndexError>("index: a Ragged must be the only index");
  return as_asked(wrap_either(index_whole(ragged_in(x), to_entries(key))));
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
