#include "binding/trees/builtin_values.h"

#include <bit>

namespace jiffy::python {

bool is_same_value(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (a == nullptr || b == nullptr || Py_TYPE(a) != Py_TYPE(b)) return false;
  if (PyFloat_CheckExact(a)) {
    return std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(a)) ==
           std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(b));
  }
  return (PyLong_CheckExact(a) || PyUnicode_CheckExact(a)) &&
         check(PyObject_RichCompareBool(a, b, Py_EQ)) != 0;
}

bool is_plain_sequence(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  // Those that cannot be subclassed, such as time.struct_time, keep more fields after the items.
  return PyList_CheckExact(object) || (PyTuple_Check(object) && type->tp_dictoffset == 0 &&
                                       PyType_HasFeature(type, Py_TPFLAGS_BASETYPE) != 0);
}

Ref sequence_like(PyObject* model, const Ref& tuple) {
  if (PyList_Check(model)) return Ref::steal(PySequence_List(tuple.get()));
  return Ref::steal(PyTuple_Type.tp_new(Py_TYPE(model), pack(tuple).get(), nullptr));
}

}  // namespace jiffy::python
