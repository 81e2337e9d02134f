#include "binding/trees/module_object.h"

#include <structmember.h>

#include "binding/binder.h"
#include "binding/trees/module_assignment.h"
#include "core/storage.h"

namespace jiffy::python {

PyTypeObject* module_type = nullptr;

namespace {

// Here and not in Python, since it saves a frame for each layer of each forward pass.
PyObject* call_forward(PyObject* self, PyObject* arguments, PyObject* keywords) {
  static PyObject* const name = intern("forward");
  if (keywords == nullptr && PyTuple_GET_SIZE(arguments) == 1) {
    return PyObject_CallMethodOneArg(self, name, PyTuple_GET_ITEM(arguments, 0));
  }
  return guarded(
      [&] { return call(Ref::steal(PyObject_GetAttr(self, name)).get(), arguments, keywords); });
}

int set_attribute(PyObject* self, PyObject* name, PyObject* value) {
  return guarded([&] {
    PyObject* attributes = module_in(self).attributes;
    PyObject* old = attributes != nullptr ? PyDict_GetItem(attributes, name) : nullptr;
    if (old == nullptr && module_in(self).is_stand_in) old = _PyType_Lookup(Py_TYPE(self), name);
    // `self.count += 1` updates in place, and then assigns what is there already.
    if (value != nullptr && old == value) return 0;
    if (module_in(self).is_stand_in) {
      fail<TransformError>("cannot rebind ", type_name(self), ".", text_of(name),
                           " inside a transform: the function has a copy of the module, so the "
                           "change would be lost. Update a buffer in place, or return the value");
    }
    if (value == nullptr) return PyObject_GenericSetAttr(self, name, nullptr);
    return PyObject_GenericSetAttr(self, name, as_held_by_module(value).get());
  });
}

// Through `object`'s, which refuses an abstract class.
PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    const bool has_arguments =
        PyTuple_GET_SIZE(arguments) > 0 || (keywords != nullptr && PyDict_Size(keywords) > 0);
    if (has_arguments && type->tp_init == PyBaseObject_Type.tp_init)
      fail<TypeError>(type->tp_name, "() takes no arguments");
    Ref module = Ref::steal(PyBaseObject_Type.tp_new(type, pack().get(), nullptr));
    module_in(module.get()).epoch = current_epoch;
    return module;
  });
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(module_in(self).attributes);
  return 0;
}

int clear(PyObject* self) {
  Py_CLEAR(module_in(self).attributes);
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  clear(self);
  type->tp_free(self);
  Py_DECREF(type);
}

}  // namespace

PyObject* allocate_module(PyTypeObject* type) {
  PyObject* module = type->tp_alloc(type, 0);
  if (module != nullptr) module_in(module).epoch = current_epoch;
  return module;
}

void bind_module_type(PyObject* module) {
  static PyMemberDef members[] = {
      {"__dictoffset__", T_PYSSIZET, offsetof(ModuleObject, attributes), READONLY, nullptr}, {}};
  static PyGetSetDef properties[] = {
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr}, {}};
  module_type = define_type(
      module, "jiffy._core._ModuleBase", "Calls `forward`, and guards attributes under transforms.",
      sizeof(ModuleObject),
      {slot(Py_tp_new, create), slot(Py_tp_call, call_forward), slot(Py_tp_setattro, set_attribute),
       slot(Py_tp_traverse, traverse), slot(Py_tp_clear, clear), slot(Py_tp_dealloc, destroy),
       slot(Py_tp_members, members), slot(Py_tp_getset, properties)},
      Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC);
  check(PyDict_SetItemString(module_type->tp_dict, "training", Py_True));
  PyType_Modified(module_type);
}

}  // namespace jiffy::python
