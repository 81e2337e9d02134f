// The base class of nn.Module.
#pragma once

#include "python.h"

namespace jiffy::python {

struct ModuleObject {
  PyObject base;
  PyObject* attributes;  // its __dict__, or null while it has none

  /// Set in the copy that a transform passes to its function, where rebinding an attribute would
  /// be lost on the original.
  bool is_stand_in;
};

extern PyTypeObject* module_type;

/// How many times an attribute of any Module has been rebound or deleted.
extern uint64_t module_rebinds;

inline bool is_module(PyObject* object) { return PyObject_TypeCheck(object, module_type); }
inline ModuleObject& module_in(PyObject* object) {
  return *reinterpret_cast<ModuleObject*>(object);
}

void bind_module_type(PyObject* module);

}  // namespace jiffy::python
