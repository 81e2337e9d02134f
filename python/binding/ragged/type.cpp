// The Ragged type.
#include "binding/exchange/arrow.h"
#include "binding/module.h"
#include "binding/ragged/ragged.h"
#include "core/interrupt.h"
#include "jiffy/jiffy.h"
#include "ragged/dispatch.h"

namespace jiffy::python {

int64_t ragged_objects = 0;

namespace {

PyObject* ragged_axis_object = nullptr;

PyObject* construct(PyTypeObject* /*type*/, PyObject* arguments, PyObject* keywords) {
  static const char* names[] = {"values", "offsets", nullptr};
  PyObject* values = nullptr;
  PyObject* offsets = nullptr;
  if (PyArg_ParseTupleAndKeywords(arguments, keywords, "OO:Ragged", const_cast<char**>(names),
                                  &values, &offsets) == 0) {
    return nullptr;
  }
  return guarded([&] { return to_python(Ragged(to_array(values), to_array(offsets))); });
}

// An empty list says nothing of its dtype or features, so it takes those of the other rows.
Ragged from_list(PyObject* given, std::optional<DType> dtype) {
  const Ref items = Ref::steal(PySequence_Tuple(given));
  const std::span objects(PySequence_Fast_ITEMS(items.get()), PyTuple_GET_SIZE(items.get()));
  const auto is_list = [](PyObject* x) { return PyList_Check(x) || PyTuple_Check(x); };
  const auto is_blank = [&](size_t row) {
    return is_list(objects[row]) && Py_SIZE(objects[row]) == 0;
  };
  Arrays rows(objects.size());
  DType python_float = float32;
  for (const bool lists : {false, true}) {
    for (size_t row = 0; row < rows.size(); ++row) {
      if (is_list(objects[row]) != lists || is_blank(row)) continue;
      check_interrupt();
      try {
        rows[row] = to_array(objects[row], {.dtype = dtype, .python_float = python_float});
      } catch (const std::exception&) {
        raise_current_exception();
        note_row_of_error(static_cast<int64_t>(row));
        throw PythonError();
      }
      const DType real = real_dtype_of(rows[row].dtype());
      if (real == float64 || (!lists && itemsize_of(real) == 8)) python_float = weak_float64;
    }
  }
  const auto model =
      std::ranges::find_if(rows, [](const Array& x) { return x.defined() && x.ndim() > 0; });
  const Array blank =
      model == rows.end() ? zeros({0}, dtype.value_or(float32)) : index(*model, {Slice{0, 0}});
  for (Array& row : rows) {
    if (!row.defined()) row = blank;
  }
  const Ragged result = Ragged::from_list(rows);
  return rows.empty() ? result.with_values(blank) : result;
}

Ref all_rows(const Ragged& x) {
  return make_tuple(x.row_count(), [&](Py_ssize_t row) { return wrap(x[row]); });
}

PyObject* iterate(PyObject* self) {
  return guarded([&] { return Ref::steal(PyObject_GetIter(all_rows(ragged_in(self)).get())); });
}

Py_ssize_t count_rows(PyObject* self) { return ragged_in(self).row_count(); }

PyObject* show(PyObject* self) {
  return guarded([&] { return to_python(repr(ragged_in(self), print_options())); });
}

int refuse_truth(PyObject* /*self*/) {
  PyErr_SetString(PyExc_ValueError,
                  "bool: the truth of a Ragged is ambiguous; use .any(), .all() or len()");
  return -1;
}

int set_item(PyObject* self, PyObject* key, PyObject* value) {
  return guarded([&] {
    assign_ragged(self, key, value);
    return 0;
  });
}

void bind_constructors(const Scope& type) {
  type.def_static("from_list(rows, /, dtype=None)",
                  "Copies rows that may differ in their first axis.",
                  [](const Typed<"Iterable[_ArrayLike]">& rows, std::optional<DType> dtype) {
                    return from_list(rows.get(), dtype);
                  });
  type.def_static("from_lengths(values, lengths)",
                  "Divides `values` into rows of these lengths, without a copy.",
                  [](const Typed<"_ArrayLike">& values, const Array& lengths) {
                    return Ragged::from_lengths(to_array(values.get()), lengths);
                  });
  type.def_static("from_padded(padded, lengths)",
                  "Copies the first `lengths[i]` entries of each `padded[i]`.",
                  [](const Typed<"_ArrayLike">& padded, const Array& lengths) {
                    return Ragged::from_padded(to_array(padded.get()), lengths);
                  });
}

void bind_attributes(const Scope& type) {
  type.property("values", "All the rows end to end. Writing to it changes them.",
                [](const Ragged& x) { return x.values(); });
  type.property("offsets", "Row i is values[offsets[i]:offsets[i + 1]]. Read-only int64, from 0.",
                [](const Ragged& x) { return x.offsets(); });
  type.property("lengths", "The length of each row.", [](const Ragged& x) { return x.lengths(); });
  type.property("dtype", "The type of the elements.", [](const Ragged& x) { return x.dtype(); });
  type.property("ndim", "The number of axes, with those of the rows and the ragged one.",
                [](const Ragged& x) -> int64_t { return x.ndim(); });
  type.property("size", "The number of elements.",
                [](const Ragged& x) { return x.values().size(); });
  type.property("device", "Always 'cpu'.",
                [](const Ragged& x) { return name_of(device_of(x.values())); });
  type.property(
      "shape", "(rows, None, *features).", [](const Ragged& x) -> Typed<"tuple[Any, ...]"> {
        return {make_tuple(x.ndim(), [&](Py_ssize_t axis) {
          if (axis == 1) return Ref::borrow(Py_None);
          return to_python(axis == 0 ? x.row_count() : x.features()[static_cast<int>(axis) - 2]);
        })};
      });
}

void bind_methods(const Scope& type) {
  type.def("with_values(self, values, /)", "Other values in the same rows.",
           [](const Ragged& x, const Typed<"_ArrayLike">& values) {
             return x.with_values(to_array(values.get()));
           });
  type.def(
      "to_padded(self, /, fill_value=0, length=None)",
      "A dense array of the rows, filled up to `length`, which is the longest row's by default.",
      [](const Ragged& x, const Operand& fill, std::optional<int64_t> length) {
        return x.to_padded(fill, length);
      });
  type.def("first(self, /)", "Each row's first element: x[:, 0].",
           [](const Ragged& x) { return x.first(); });
  type.def("last(self, /)", "Each row's last element: x[:, -1].",
           [](const Ragged& x) { return x.last(); });
  type.def(
      "tolist(self, /)", "The rows as nested Python lists.",
      [](const Ragged& x) -> Typed<"list[Any]"> {
        const Ref lists = make_tuple(x.row_count(), [&](Py_ssize_t row) {
          check_interrupt();
          return to_lists(x[row]);
        });
        return {Ref::steal(PySequence_List(lists.get()))};
      });
  type.def(
      "__reversed__(self, /)", "The rows, from the last.",
      [](const Ragged& x) -> Typed<"Iterator[Array]"> {
        return {call(reinterpret_cast<PyObject*>(&PyReversed_Type), pack(all_rows(x)).get())};
      });
  type.def("__copy__(self, /)", "A copy.",
           [](const Ragged& x) { return x.with_values(copy(x.values())); });
  // Stored pickles call the class with these two arguments.
  type.def("__reduce__(self, /)", "Pickles the values and offsets.", [](const Ragged& x) -> Tuple {
    return {pack(Ref::borrow(reinterpret_cast<PyObject*>(Box<RaggedState>::type)),
                 pack(wrap(x.values()), wrap(x.offsets())))};
  });
  type.def(
      "__array__(self, /, dtype=None, copy=None)", "Raises, since the rows may differ in length.",
      [](const Ragged&, const Typed<"Any">&, const Typed<"Any">&) {
        fail<TypeError>(
            "a Ragged is no dense array. Use its to_padded() or its values, or vmap over its rows");
      });
}

void bind_ragged_axis(PyObject* module) {
  struct Marker {};
  const reprfunc name = [](PyObject*) { return PyUnicode_FromString("jiffy.RAGGED"); };
  Box<Marker>::define(module, "jiffy._core._RaggedAxis",
                      "In vmap's out_axes, it asks for a Ragged.", {slot(Py_tp_repr, name)})
      .def("__reduce__(self, /)", "Pickles it by name.",
           [](const Typed<"object">&) { return "RAGGED"; });
  ragged_axis_object = Box<Marker>::make({}).release();
  check(PyModule_AddObjectRef(module, "RAGGED", ragged_axis_object));
}

}  // namespace

bool is_ragged_axis(PyObject* object) { return object == ragged_axis_object; }

const Ragged& ragged_in(PyObject* object) {
  // Its offsets decide shapes, and a variable that holds one has no guard.
  if (is_observed()) thread_state.observer->refuse("it uses a Ragged");
  return Box<RaggedState>::value_in(object).value;
}

Ref to_python(Ragged x) { return Box<RaggedState>::make({std::move(x)}); }

Ref wrap_either(ArrayOrRagged&& x) {
  Array* dense = std::get_if<Array>(&x);
  return dense != nullptr ? to_python(std::move(*dense))
                          : to_python(std::get<Ragged>(std::move(x)));
}

void bind_ragged(PyObject* module) {
  std::vector<PyType_Slot> slots = ragged_operator_slots();
  slots.insert(slots.end(), {slot(Py_tp_new, construct), slot(Py_tp_iter, iterate),
                             slot(Py_mp_length, count_rows), slot(Py_tp_repr, show),
                             slot(Py_nb_bool, refuse_truth), slot(Py_mp_ass_subscript, set_item)});
  const Scope type =
      Box<RaggedState>::define(module, "jiffy.Ragged",
                               "Ragged(values, offsets)\n--\n\nRows of different lengths, of shape "
                               "(rows, ragged, *features). Row i is "
                               "values[offsets[i]:offsets[i + 1]]. It shares `values`.",
                               std::move(slots));
  bind_constructors(type);
  bind_attributes(type);
  bind_methods(type);
  bind_arrow(type);
  // Array's `sort` method works in place.
  type.adopt_array_methods(
      [](std::string_view name) { return takes_ragged(name) && name != "sort"; });
  Scope(module).def(
      "_ragged_functions()", "The names of the functions that take a Ragged, for the stubs.",
      []() -> Typed<"tuple[str, ...]"> {
        std::vector<std::string> names;
        for (const auto& [name, rule] : ragged_rules()) {
          if (rule.takes_whole()) names.emplace_back(name);
        }
        return {make_tuple(std::ssize(names), [&](Py_ssize_t i) { return to_python(names[i]); })};
      });
  bind_row_types(module);
  bind_ragged_axis(module);
}

}  // namespace jiffy::python
