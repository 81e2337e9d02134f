// The stand-ins for a row and for its length, and the loop that serves any function on them.
#include <bit>

#include "core/interrupt.h"
#include "foreign.h"
#include "jiffy/jiffy.h"
#include "ragged.h"

namespace jiffy::python {
namespace {

constexpr int deepest_nesting = 2;

const std::shared_ptr<detail::RowOwner>& owner_of(PyObject* stand_in) {
  return is_row(stand_in) ? row_in(stand_in).owner : Box<LengthState>::value_in(stand_in).owner;
}

// The parts of a slice, list or tuple that may be stand-ins.
std::span<PyObject* const> parts_of(PyObject* object) {
  if (PySlice_Check(object)) return {&reinterpret_cast<PySliceObject*>(object)->start, 3};
  if (!PyList_CheckExact(object) && !PyTuple_CheckExact(object)) return {};
  const std::span<PyObject* const> items(PySequence_Fast_ITEMS(object),
                                         PySequence_Fast_GET_SIZE(object));
  // A long list of numbers is data. A stand-in further on still fails to convert.
  return items.size() > max_ndim && !is_array(items[0]) && !is_varying(items[0]) ? items.first(0)
                                                                                 : items;
}

template <class Predicate>
bool any_part(PyObject* object, const Predicate& predicate, int depth = 0) {
  if (predicate(object)) return true;
  return depth < deepest_nesting && std::ranges::any_of(parts_of(object), [&](PyObject* part) {
           return any_part(part, predicate, depth + 1);
         });
}

Ref value_in_row(const RowBatch& batch, PyObject* object, int64_t row, int depth) {
  if (is_row(object)) return wrap(row_in(object).of_row(row));
  if (is_length(object)) return to_python(lengths_in(object)[row]);
  if (is_array(object) && batch.scope.is_batched(array_in(object))) {
    return wrap(row_view(batch.scope.value_of(array_in(object), 0), row));
  }
  const std::span<PyObject* const> parts = parts_of(object);
  if (parts.empty() || depth == deepest_nesting) return Ref::borrow(object);
  Ref items = make_tuple(std::ssize(parts), [&](Py_ssize_t i) {
    return value_in_row(batch, parts[i], row, depth + 1);
  });
  if (PySlice_Check(object)) return call(reinterpret_cast<PyObject*>(&PySlice_Type), items.get());
  return PyList_Check(object) ? Ref::steal(PySequence_List(items.get())) : items;
}

// Makes one object of what a function returned for each row.
class Merger {
 public:
  Merger(RowBatch& batch, uint64_t start) : batch_(batch), start_(start) {}

  Ref merge(const std::vector<Ref>& results) {
    PyObject* first = results[0].get();
    require(std::ranges::all_of(results,
                                [&](const Ref& x) { return Py_TYPE(x.get()) == Py_TYPE(first); }));
    if (is_array(first)) return merge_arrays(results);
    if (PyTuple_Check(first) || PyList_CheckExact(first)) return merge_sequences(results);
    if (std::ranges::all_of(results, [&](const Ref& x) { return is_same_value(x.get(), first); }))
      return results[0];
    require(PyLong_CheckExact(first));
    return merge_integers(results);
  }

  bool has_views = false;

 private:
  void require(bool holds) const {
    if (!holds) batch_.abandon("it reads a length or values that differ between rows");
  }

  static bool is_same_value(PyObject* a, PyObject* b) {
    if (a == b) return true;
    if (PyFloat_CheckExact(a)) {
      return std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(a)) ==
             std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(b));
    }
    return (PyLong_CheckExact(a) || PyUnicode_CheckExact(a)) &&
           check(PyObject_RichCompareBool(a, b, Py_EQ)) != 0;
  }

  Ref merge_integers(const std::vector<Ref>& results) const {
    std::vector<int64_t> integers;
    for (const Ref& result : results) {
      int overflow = 0;
      integers.push_back(PyLong_AsLongLongAndOverflow(result.get(), &overflow));
      require(overflow == 0);
    }
    return Box<LengthState>::make({batch_.owner(), std::move(integers)});
  }

  Ref merge_arrays(const std::vector<Ref>& results) {
    Arrays pieces;
    bool is_uniform = true;
    for (const Ref& result : results) {
      const Array& x = pieces.emplace_back(array_in(result.get()));
      require(x.dtype() == pieces[0].dtype() && x.ndim() == pieces[0].ndim() &&
              !batch_.scope.is_batched(x));
      is_uniform &= x.shape() == pieces[0].shape();
      has_views |= storage_of(x).epoch < start_ || !x.is_writable();
    }
    if (is_uniform) return stand_in_for(batch_, stack(pieces));
    return Box<RowState>::make({batch_, std::move(pieces)});
  }

  Ref merge_sequences(const std::vector<Ref>& results) {
    PyObject* first = results[0].get();
    require(std::ranges::all_of(results,
                                [&](const Ref& x) { return Py_SIZE(x.get()) == Py_SIZE(first); }));
    const Ref items = make_tuple(Py_SIZE(first), [&](Py_ssize_t i) {
      std::vector<Ref> column;
      column.reserve(results.size());
      for (const Ref& x : results)
        column.push_back(Ref::borrow(PySequence_Fast_GET_ITEM(x.get(), i)));
      return merge(column);
    });
    if (Py_SIZE(first) > 1) has_views = true;  // The parts may share memory, as those of split do.
    if (PyList_Check(first)) return Ref::steal(PySequence_List(items.get()));
    return Ref::steal(PyTuple_Type.tp_new(Py_TYPE(first), pack(items).get(), nullptr));
  }

  RowBatch& batch_;
  uint64_t start_;
};

template <class Result>
Result give_up(PyObject* self, const char* reason) {
  guarded([&]() -> int { owner_of(self)->batch().abandon(reason); });
  if constexpr (std::is_pointer_v<Result>) return nullptr;
  if constexpr (!std::is_pointer_v<Result>) return -1;
}

constexpr auto reads_length = "it reads its length";
constexpr auto writes = "it writes to a row";
constexpr auto reads_values = "it reads a row's values";

template <class Result, const char* const& Reason, class... Others>
Result giving_up(PyObject* self, Others... /*others*/) {
  return give_up<Result>(self, Reason);
}

PyObject* show(PyObject* self) {
  if (owner_of(self)->running == nullptr)
    return PyUnicode_FromString("<a row of a vmap that has returned>");
  return give_up<PyObject*>(self, "it prints a row or its length");
}

bool is_dunder(PyObject* name) {
  return PyUnicode_GET_LENGTH(name) > 1 && PyUnicode_READ_CHAR(name, 0) == '_' &&
         PyUnicode_READ_CHAR(name, 1) == '_';
}

// Each passes for the type that it stands in for, and lacks none of its attributes.
template <class State>
PyObject* get_attribute(PyObject* self, PyObject* name) {
  auto* model =
      reinterpret_cast<PyObject*>(std::is_same_v<State, RowState> ? &array_type : &PyLong_Type);
  if (!PyUnicode_Check(name)) return PyObject_GenericGetAttr(self, name);  // It raises.
  const auto is = [&](const char* text) {
    return PyUnicode_CompareWithASCIIString(name, text) == 0;
  };
  if (is("__class__")) return Py_NewRef(model);
  if (PyDict_GetItem(Py_TYPE(self)->tp_dict, name) != nullptr ||
      PyDict_GetItem(reinterpret_cast<PyTypeObject*>(model)->tp_dict, name) == nullptr) {
    return PyObject_GenericGetAttr(self, name);
  }
  if (is_dunder(name)) return give_up<PyObject*>(self, "it uses a row in a protocol of Python's");
  return guarded([&] {
    RowBatch& batch = owner_of(self)->batch();
    if (is("dtype")) return wrap(row_in(self).dtype());
    if (is("ndim")) return to_python(int64_t{row_in(self).ndim()});
    if (is("shape")) return row_in(self).shape();
    if (is("flags") || is("strides")) batch.abandon("it reads a row's layout");
    return loop_over_rows(text_of(name).c_str(), batch, {&self, 1}, [&](PyObject* row) {
      return Ref::steal(PyObject_GetAttr(PyTuple_GET_ITEM(row, 0), name));
    });
  });
}

// `numpy_value * row` is ours to do. Any other ufunc needs the values.
PyObject* take_over_operator(PyObject* self, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    const Ref operators = import_attribute("jiffy._numpy", "OPERATORS");
    PyObject* const* given = PySequence_Fast_ITEMS(arguments);
    const bool is_plain = tuple_size(arguments) == 4 && text_of(given[1]) == "__call__" &&
                          (keywords == nullptr || PyDict_Size(keywords) == 0) && given[3] == self &&
                          (is_numpy_array(given[2]) || is_numpy_scalar(given[2]));
    PyObject* function = is_plain ? PyDict_GetItem(operators.get(), given[0]) : nullptr;
    if (function == nullptr) owner_of(self)->batch().abandon(reads_values);
    return call(function, pack(Ref::borrow(given[2]), Ref::borrow(self)).get());
  });
}

PyMethodDef method(const char* name, PyCFunctionWithKeywords function) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(function)),
          METH_VARARGS | METH_KEYWORDS, nullptr};
}

template <class State, const char* const& Reason>
Scope define_stand_in(PyObject* module, const char* name, const char* doc,
                      std::vector<PyType_Slot> own) {
  std::vector<PyType_Slot> slots = ragged_operator_slots();
  slots.insert(slots.end(), own.begin(), own.end());
  slots.insert(slots.end(), {slot(Py_tp_getattro, get_attribute<State>), slot(Py_tp_repr, show),
                             slot(Py_nb_bool, giving_up<int, Reason>),
                             slot(Py_nb_int, giving_up<PyObject*, Reason>),
                             slot(Py_nb_float, giving_up<PyObject*, Reason>)});
  const Scope type = Box<State>::define(module, name, doc, std::move(slots));
  // Python and NumPy look these up on the type. Without them they would raise an error that the
  // function might catch, or make an array of one object.
  constexpr bool is_for_row = std::is_same_v<State, RowState>;
  const PyCFunctionWithKeywords refuse = giving_up<PyObject*, Reason, PyObject*, PyObject*>;
  static PyMethodDef methods[] = {
      method("__array__", refuse),
      method("__array_ufunc__", is_for_row ? take_over_operator : refuse),
      method("__reduce_ex__", refuse),
      method(is_for_row ? "__reversed__" : "__format__", refuse),
      method(is_for_row ? "__dlpack__" : "__round__", refuse),
      method(is_for_row ? "__complex__" : "__trunc__", refuse)};
  for (PyMethodDef& each : methods) {
    const Ref descriptor = Ref::steal(PyDescr_NewMethod(Box<State>::type, &each));
    check(PyDict_SetItemString(Box<State>::type->tp_dict, each.ml_name, descriptor.get()));
  }
  return type;
}

}  // namespace

const Ragged* RowState::all() {
  const auto differs = [&](const Array& x) {
    return x.shape().slice(1, x.ndim()) != pieces_[0].shape().slice(1, x.ndim());
  };
  if (!packed_ && std::ranges::none_of(pieces_, differs)) packed_ = Ragged::from_list(pieces_);
  return packed_ ? &*packed_ : nullptr;
}

bool RowState::is_traced() const {
  return (packed_ && jiffy::is_traced(packed_->values())) ||
         std::ranges::any_of(pieces_, [](const Array& x) { return jiffy::is_traced(x); });
}

Ref RowState::shape() const {
  return make_tuple(ndim(), [&](Py_ssize_t position) {
    const auto axis = static_cast<int>(position);
    if (packed_ && axis > 0) return to_python(packed_->features()[axis - 1]);
    std::vector<int64_t> lengths(packed_ ? packed_->row_count() : std::ssize(pieces_));
    for (int64_t row = 0; row < std::ssize(lengths); ++row) {
      lengths[row] = packed_ ? length_at(bounds_of(*packed_), row) : pieces_[row].shape()[axis];
    }
    if (!packed_ && std::ranges::count(lengths, lengths[0]) == std::ssize(lengths))
      return to_python(lengths[0]);
    return Box<LengthState>::make({owner, std::move(lengths)});
  });
}

bool mentions_varying(PyObject* object) { return any_part(object, is_varying); }

RowBatch* batch_among(std::span<PyObject* const> objects) {
  RowBatch* batch = nullptr;
  bool has_ragged = false;
  for (PyObject* object : objects) {
    any_part(object, [&](PyObject* part) {
      if (is_row(part) || is_length(part)) batch = &owner_of(part)->batch();
      has_ragged |= is_ragged(part);
      return false;
    });
  }
  if (batch != nullptr && has_ragged) batch->abandon("it uses a row with a whole Ragged");
  return batch;
}

Ref stand_in_for(RowBatch& batch, ArrayOrRagged all) {
  Ragged* rows = std::get_if<Ragged>(&all);
  // Some argument, such as a list of batched numbers, was taken to be the same for all the rows.
  if (batch.scope.is_batched(rows != nullptr ? rows->values() : std::get<Array>(all)))
    batch.abandon("an argument differs between rows");
  if (rows != nullptr) return Box<RowState>::make({batch, std::move(*rows)});
  return wrap(batch.scope.add_result(std::get<Array>(std::move(all))));
}

Array lengths_array(PyObject* length) {
  const std::vector<int64_t>& lengths = lengths_in(length);
  return integers_from(std::ssize(lengths), [&](int64_t* to) { std::ranges::copy(lengths, to); });
}

std::optional<Ragged> count_up_to(PyObject* length) {
  const std::vector<int64_t>& lengths = lengths_in(length);
  if (std::ranges::any_of(lengths, [](int64_t n) { return n < 0; })) return {};
  const Array offsets =
      offsets_from(std::ssize(lengths), [&](int64_t row) { return lengths[row]; });
  return Ragged(detail::Checked(), positions_from(offsets, [](int64_t, int64_t i) { return i; }),
                offsets);
}

Ref loop_over_rows(const char* name, RowBatch& batch, std::span<PyObject* const> arguments,
                   const std::function<Ref(PyObject* tuple)>& function) {
  if (batch.size() == 0) batch.abandon("there are no rows to loop over");
  note_looped(name, batch.size());
  std::vector<Ref> results(batch.size());
  uint64_t start = 0;
  {  // An `out` array would get only the last row's result.
    const Fence fence(batched_write_refusal, batched_draw_refusal);
    start = fence.start();
    for (int64_t row = 0; row < batch.size(); ++row) {
      check_interrupt();
      const Ref tuple = make_tuple(std::ssize(arguments), [&](Py_ssize_t i) {
        return value_in_row(batch, arguments[i], row, 0);
      });
      results[row] = function(tuple.get());
    }
  }
  Merger merger(batch, start);
  Ref result = merger.merge(results);
  if (merger.has_views) batch.protect_existing();
  return result;
}

void note_row_of_error(int64_t row) {
  PyObject* type = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  const std::string note = row < 0
                               ? "This was in the row of zeros that stands in for an empty batch."
                               : join({"This was in row ", row, "."});
  Py_XDECREF(PyObject_CallMethod(error, "add_note", "s", note.c_str()));
  PyErr_Restore(type, error, traceback);
}

void bind_row_types(PyObject* module) {
  define_stand_in<RowState, reads_values>(
      module, "jiffy._core._Row", "One row of a Ragged, under vmap.",
      {slot(Py_mp_length, giving_up<Py_ssize_t, reads_length>),
       slot(Py_tp_iter, giving_up<PyObject*, reads_length>),
       slot(Py_bf_getbuffer, giving_up<int, reads_values, Py_buffer*, int>),
       slot(Py_mp_ass_subscript, giving_up<int, writes, PyObject*, PyObject*>)})
      .adopt_array_methods([](std::string_view name) {
        return !name.starts_with("__") || name == "__array_namespace__" || name == "__round__" ||
               name == "__format__" || name == "__copy__" || name == "__deepcopy__";
      });
  define_stand_in<LengthState, reads_length>(
      module, "jiffy._core._Length", "The length of a row, under vmap.",
      {slot(Py_nb_index, giving_up<PyObject*, reads_length>),
       slot(Py_tp_hash, giving_up<Py_hash_t, reads_length>)});
  // So NumPy's operators leave the work to ours.
  check(PyDict_SetItemString(Box<RaggedState>::type->tp_dict, "__array_ufunc__", Py_None));
  for (PyTypeObject* type : {Box<RaggedState>::type, Box<RowState>::type, Box<LengthState>::type})
    PyType_Modified(type);
}

}  // namespace jiffy::python
