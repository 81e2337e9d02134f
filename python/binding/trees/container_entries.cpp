#include "binding/trees/container_entries.h"

#include <algorithm>
#include <span>

#include "binding/trees/reference_holders.h"
#include "binding/trees/stand_in.h"

namespace jiffy::python {

bool is_dataclass(PyObject* object) {
  static PyObject* const name = intern("__dataclass_fields__");
  if (PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE) == 0 || PyType_Check(object))
    return false;
  const Ref fields = find_attribute(reinterpret_cast<PyObject*>(Py_TYPE(object)), name);
  return fields && PyDict_Check(fields.get());
}

// Asking `dataclasses` takes microseconds, so Python's side keeps the answers.
Ref field_names(PyObject* dataclass) {
  static PyObject* names_of = nullptr;
  if (names_of == nullptr)
    names_of = import_attribute("jiffy._introspection", "field_names").release();
  return Ref::steal(PyObject_CallOneArg(names_of, reinterpret_cast<PyObject*>(Py_TYPE(dataclass))));
}

Ref field_values(PyObject* dataclass) {
  Ref values = Ref::steal(PyDict_New());
  const Ref names = field_names(dataclass);
  for (Py_ssize_t i = 0; i < tuple_size(names.get()); ++i) {
    PyObject* name = PyTuple_GET_ITEM(names.get(), i);
    if (const Ref value = find_attribute(dataclass, name))
      check(PyDict_SetItem(values.get(), name, value.get()));
  }
  return values;
}

Ref all_values(PyObject* dataclass) {
  static PyObject* const name = intern("__dict__");
  Ref values = field_values(dataclass);
  if (const Ref more = find_attribute(dataclass, name))
    check(PyDict_Update(values.get(), more.get()));
  return values;
}

Ref attributes_of(PyObject* object) {
  if (stood_for(object) != nullptr) return stored_attributes(object);
  return Ref::steal(PyObject_GenericGetDict(object, nullptr));
}

bool have_same_items(const Ref& a, const Ref& b) {
  const auto items = [](const Ref& tuple) {
    return std::span(PySequence_Fast_ITEMS(tuple.get()), PyTuple_GET_SIZE(tuple.get()));
  };
  return std::ranges::equal(items(a), items(b));
}

Ref shallow_copy(PyObject* object) {
  return call(import_attribute("copy", "copy").get(), pack(Ref::borrow(object)).get());
}

}  // namespace jiffy::python
