// Reading what dicts, dataclasses and Modules hold.
#pragma once

#include "binding/python.h"

namespace jiffy::python {

bool is_dataclass(PyObject* object);

/// The names of a dataclass's fields, but for class variables.
Ref field_names(PyObject* dataclass);

/// A new dict of a dataclass's fields.
Ref field_values(PyObject* dataclass);

/// The same with all its attributes, which may be more than its fields.
Ref all_values(PyObject* dataclass);

/// An object's own `__dict__`, or for a stand-in a new dict of what it shows.
Ref attributes_of(PyObject* object);

/// None of the reference if there is no such key.
inline Ref find_item(PyObject* dict, PyObject* key) {
  PyObject* value = PyDict_GetItemWithError(dict, key);
  if (value == nullptr && PyErr_Occurred() != nullptr) throw PythonError();
  return Ref::borrow(value);
}

/// Of a dict or a tuple.
inline Py_ssize_t size_of(const Ref& entries) {
  return PyDict_Check(entries.get()) ? PyDict_GET_SIZE(entries.get())
                                     : PyTuple_GET_SIZE(entries.get());
}

/// Whether two tuples hold the very same objects.
bool have_same_items(const Ref& a, const Ref& b);

/// `copy.copy(object)`.
Ref shallow_copy(PyObject* object);

/// The names of a Module's buffers and frozen parameters, which nn.Module keeps.
class FixedNames {
 public:
  FixedNames(PyObject* attributes, bool are_wanted) {
    static PyObject* const key = intern("_fixed_names");
    if (are_wanted) names_ = find_item(attributes, key);
  }
  bool has(PyObject* name) const {
    return names_ && check(PySequence_Contains(names_.get(), name)) != 0;
  }

 private:
  Ref names_;
};

}  // namespace jiffy::python
