#include "binding/trees/stand_in.h"

#include "binding/trees/container_entries.h"
#include "binding/trees/module_object.h"
#include "binding/trees/reference_holders.h"

#include <structmember.h>  // after Python.h

namespace jiffy::python {
namespace {

// The slot with a pair of the original and the swaps. Null if the class is no stand-in's.
PyObject** link_of(PyObject* object) {
  static PyObject* const name = intern("_stands_for");
  PyObject* slot = _PyType_Lookup(Py_TYPE(object), name);
  if (slot == nullptr || !Py_IS_TYPE(slot, &PyMemberDescr_Type)) return nullptr;
  const Py_ssize_t offset = reinterpret_cast<PyMemberDescrObject*>(slot)->d_member->offset;
  return reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + offset);
}

PyObject* swaps_of(PyObject* stand_in) { return PyTuple_GET_ITEM(*link_of(stand_in), 1); }

// Slots cannot be shared, so all of them are forwarded.
Ref class_for(PyObject* original, PyObject* swaps) {
  static PyObject* make = nullptr;
  if (make == nullptr) make = import_attribute("jiffy._stand_ins", "class_for").release();
  const Ref arguments = slot_names(original);
  check(PyList_Insert(arguments.get(), 0, reinterpret_cast<PyObject*>(Py_TYPE(original))));
  PyObject* name = nullptr;
  for (Py_ssize_t cursor = 0; PyDict_Next(swaps, &cursor, &name, nullptr) != 0;) {
    if (PyUnicode_Check(name)) check(PyList_Append(arguments.get(), name));
  }
  return call(make, Ref::steal(PyList_AsTuple(arguments.get())).get());
}

}  // namespace

PyObject* stood_for(PyObject* object) {
  PyObject** link = link_of(object);
  return link != nullptr && *link != nullptr ? PyTuple_GET_ITEM(*link, 0) : nullptr;
}

PyTypeObject* plain_type(PyObject* object) {
  PyObject* original = stood_for(object);
  return Py_TYPE(original != nullptr ? original : object);
}

PyObject* shown_by(PyObject* stand_in, PyObject* name, PyObject* value) {
  PyObject* swap = PyDict_GetItem(swaps_of(stand_in), name);
  return swap != nullptr && PyTuple_GET_ITEM(swap, 0) == value ? PyTuple_GET_ITEM(swap, 1) : value;
}

Ref make_stand_in(PyObject* instance) {
  PyObject* inner = stood_for(instance);
  PyObject* original = inner != nullptr ? inner : instance;
  const Ref swaps = Ref::steal(inner != nullptr ? PyDict_Copy(swaps_of(instance)) : PyDict_New());
  const Ref made = class_for(original, swaps.get());
  auto* type = reinterpret_cast<PyTypeObject*>(made.get());
  Ref stand_in = Ref::steal(is_module(original) ? allocate_module(type) : type->tp_alloc(type, 0));
  *link_of(stand_in.get()) = pack(Ref::borrow(original), swaps).release();
  if (type->tp_dictoffset != 0)
    check(PyObject_GenericSetDict(stand_in.get(), attributes_of(original).get(), nullptr));
  return stand_in;
}

void redirect_stand_in(PyObject* stand_in, const std::function<Ref(PyObject*)>& redirect) {
  PyObject* original = stood_for(stand_in);
  PyObject* swaps = swaps_of(stand_in);
  const Ref stored = stored_attributes(original);
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t cursor = 0; PyDict_Next(stored.get(), &cursor, &name, &value) != 0;) {
    if (const Ref now = redirect(shown_by(stand_in, name, value)); now.get() != value)
      check(PyDict_SetItem(swaps, name, pack(Ref::borrow(value), now).get()));
  }
  // A cycle needed the object before its names were known. The two classes have one layout.
  auto* after = reinterpret_cast<PyTypeObject*>(class_for(original, swaps).release());
  PyTypeObject* before = Py_TYPE(stand_in);
  Py_SET_TYPE(stand_in, after);
  Py_DECREF(before);
}

}  // namespace jiffy::python
