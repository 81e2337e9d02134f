// The stand-ins for a row and for its length.
#include "binding/exchange/numpy_and_buffers.h"
#include "binding/ragged/ragged.h"
#include "jiffy/jiffy.h"
#include "ops/transfers.h"

namespace jiffy::python {
namespace {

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

// From Python 3.12 on, a built-in type's `tp_dict` is null.
bool defines(PyTypeObject* type, PyObject* name) {
#if PY_VERSION_HEX >= 0x030C0000
  const Ref attributes = Ref::steal(PyType_GetDict(type));
#else
  const Ref attributes = Ref::borrow(type->tp_dict);
#endif
  return check(PyDict_Contains(attributes.get(), name)) != 0;
}

// Each passes for the type that it stands in for, and lacks none of its attributes.
template <class State>
PyObject* get_attribute(PyObject* self, PyObject* name) {
  PyTypeObject* model = std::is_same_v<State, RowState> ? &array_type : &PyLong_Type;
  if (!PyUnicode_Check(name)) return PyObject_GenericGetAttr(self, name);  // It raises.
  const auto is = [&](const char* text) {
    return PyUnicode_CompareWithASCIIString(name, text) == 0;
  };
  if (is("__class__")) return Py_NewRef(reinterpret_cast<PyObject*>(model));
  return guarded([&] {
    if (defines(Py_TYPE(self), name) || !defines(model, name))
      return Ref::steal(PyObject_GenericGetAttr(self, name));
    RowBatch& batch = owner_of(self)->batch();
    if (is_dunder(name)) batch.abandon("it uses a row in a protocol of Python's");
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
    const Ref operators = import_attribute("jiffy._numpy_interop", "OPERATORS");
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

Ref stand_in_for(RowBatch& batch, ArrayOrRagged all) {
  Ragged* rows = std::get_if<Ragged>(&all);
  // Some argument, such as a list of batched numbers, was taken to be the same for all the rows.
  if (batch.scope.is_batched(rows != nullptr ? rows->values() : std::get<Array>(all)))
    batch.abandon("an argument differs between rows");
  if (rows != nullptr) return Box<RowState>::make({batch, std::move(*rows)});
  return wrap(batch.scope.add_result(std::get<Array>(std::move(all))));
}

Array lengths_array(PyObject* length, Device device) {
  return upload<int64_t>("vmap", lengths_in(length), device);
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
