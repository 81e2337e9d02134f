// The base class of nn.Module.
#pragma once

#include "binding/python.h"

namespace jiffy::python {

struct ModuleObject {
  PyObject base;
  PyObject* attributes;  // its __dict__, or null while it has none

  /// Set in the copy that a transform passes to its function, where rebinding an attribute would
  /// be lost on the original.
  bool is_stand_in;

  bool is_gradient;  // It came from grad, so its buffers are zeros and its helpers are the model's.

  uint64_t epoch;  // as a storage has
};

extern PyTypeObject* module_type;

inline bool is_module(PyObject* object) { return PyObject_TypeCheck(object, module_type); }
inline ModuleObject& module_in(PyObject* object) {
  return *reinterpret_cast<ModuleObject*>(object);
}

/// An instance with no attributes.
PyObject* allocate_module(PyTypeObject* type);

void bind_module_type(PyObject* module);

}  // namespace jiffy::python
