#include "binding/compile/object_parts.h"

#include "binding/compile/object_kinds.h"
#include "binding/trees/module_object.h"

#include <structmember.h>  // after Python.h

namespace jiffy::python {
namespace {

bool has_instance_dict(PyTypeObject* type) {
  return type->tp_dictoffset != 0 || PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT) != 0;
}

// A function's first two parts are its code and its globals.
constexpr PyObject* PyFunctionObject::*function_fields[] = {
    &PyFunctionObject::func_code,     &PyFunctionObject::func_globals,
    &PyFunctionObject::func_name,     &PyFunctionObject::func_qualname,
    &PyFunctionObject::func_defaults, &PyFunctionObject::func_kwdefaults,
    &PyFunctionObject::func_closure,  &PyFunctionObject::func_doc,
    &PyFunctionObject::func_module,   &PyFunctionObject::func_dict};

void set_instance_dict(PyObject* object, PyObject* dict) {
#ifdef Py_TPFLAGS_INLINE_VALUES
  // In Python 3.13.0 the function below leaves the attributes that lie in the instance in force.
  static PyObject* const name = intern("__dict__");
  if (PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_INLINE_VALUES) != 0) {
    check(PyObject_GenericSetAttr(object, name, dict));
    return;
  }
#endif
  check(PyObject_GenericSetDict(object, dict, nullptr));
}

// Returns the parts that are left.
std::span<PyObject* const> fill_attributes(PyObject* object, std::span<PyObject* const> parts) {
  PyObject* const* next = parts.data();
  for_each_slot(object, [&](PyObject** slot) { Py_XSETREF(*slot, Py_XNewRef(*next++)); });
  if (has_instance_dict(Py_TYPE(object))) set_instance_dict(object, *next++);
  if (is_module(object)) module_in(object).is_gradient = *next++ == Py_True;
  return parts.subspan(next - parts.data());
}

}  // namespace

PyObject* instance_dict(PyObject* object) {
  if (PyType_Check(object) || !has_instance_dict(Py_TYPE(object))) return nullptr;
  return Ref::steal(PyObject_GenericGetDict(object, nullptr)).get();
}

void for_each_slot(PyObject* object, const std::function<void(PyObject**)>& visit) {
  if (PyCell_Check(object)) return visit(&reinterpret_cast<PyCellObject*>(object)->ob_ref);
  for (PyTypeObject* type = Py_TYPE(object); type != nullptr; type = type->tp_base) {
    if (!is_python_class(type) && std::string_view(type->tp_name) != "collections.defaultdict")
      continue;
    for (PyMemberDef* member = type->tp_members; member != nullptr && member->name != nullptr;
         ++member) {
      if (member->type == T_OBJECT_EX || member->type == T_OBJECT)
        visit(reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + member->offset));
    }
  }
}

Making making_of(PyTypeObject* type) {
  if (type->tp_finalize != nullptr) return Making::impossible;  // A spare one would run `__del__`.
  const PyTypeObject* base = native_base(type);
  if (base == &PyTuple_Type || base == &PyMethod_Type || base == &PyFunction_Type)
    return Making::whole;
  const bool can_fill =
      base == &PyList_Type || base == &PyDict_Type ||
      has_word(
          "object cell set collections.OrderedDict collections.defaultdict types.SimpleNamespace "
          "jiffy._core._ModuleBase",
          base->tp_name);
  return can_fill ? Making::filling : Making::impossible;
}

void for_each_part(PyObject* object, const std::function<void(PyObject*)>& visit) {
  if (PyMethod_Check(object)) {
    visit(PyMethod_GET_FUNCTION(object));
    return visit(PyMethod_GET_SELF(object));
  }
  if (PyFunction_Check(object)) {
    for (const auto field : function_fields)
      visit(reinterpret_cast<PyFunctionObject*>(object)->*field);
    return;
  }
  if (!PyTuple_CheckExact(object) && !PyList_CheckExact(object) && !PyDict_CheckExact(object)) {
    for_each_slot(object, [&](PyObject** slot) { visit(*slot); });
    if (PyObject* dict = instance_dict(object)) visit(dict);
    if (is_module(object)) visit(module_in(object).is_gradient ? Py_True : Py_False);
  }
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  if (PyTuple_Check(object) || PyList_Check(object)) {
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i)
      visit(PySequence_Fast_GET_ITEM(object, i));
  } else if (PyODict_Check(object) || PySet_Check(object)) {
    const Ref keys = Ref::steal(native_base(Py_TYPE(object))->tp_iter(object));
    while ((key = PyIter_Next(keys.get())) != nullptr) {
      visit(Ref::steal(key).get());
      if (PyODict_Check(object)) visit(PyDict_GetItem(object, key));
    }
    if (PyErr_Occurred() != nullptr) throw PythonError();
  } else if (PyDict_Check(object)) {
    for (Py_ssize_t cursor = 0; PyDict_Next(object, &cursor, &key, &value) != 0;) {
      const Ref kept = Ref::borrow(value);
      visit(key);
      visit(value);
    }
  }
}

Ref make_whole(PyTypeObject* type, std::span<PyObject* const> parts) {
  if (type == &PyMethod_Type) return Ref::steal(PyMethod_New(parts[0], parts[1]));
  if (type == &PyFunction_Type) {
    Ref function = Ref::steal(PyFunction_New(parts[0], parts[1]));
    auto* fields = reinterpret_cast<PyFunctionObject*>(function.get());
    for (size_t i = 2; i < parts.size(); ++i)
      Py_XSETREF(fields->*function_fields[i], Py_XNewRef(parts[i]));
    return function;
  }
  const int first = has_instance_dict(type) ? 1 : 0;  // A tuple can have no slots.
  Ref tuple = make_tuple(std::ssize(parts) - first,
                         [&](Py_ssize_t i) { return Ref::borrow(parts[first + i]); });
  if (type == &PyTuple_Type) return tuple;
  tuple = Ref::steal(PyTuple_Type.tp_new(type, pack(tuple).get(), nullptr));
  fill_attributes(tuple.get(), parts);
  return tuple;
}

Ref make_empty(PyTypeObject* type) {
  if (type == &PyDict_Type) return Ref::steal(PyDict_New());
  if (type == &PyList_Type) return Ref::steal(PyList_New(0));
  return Ref::steal(native_base(type)->tp_new(type, pack().get(), nullptr));
}

void fill(PyObject* object, std::span<PyObject* const> parts) {
  if (!PyList_CheckExact(object) && !PyDict_CheckExact(object))
    parts = fill_attributes(object, parts);
  if (PyList_Check(object)) {
    check(PyList_SetSlice(object, 0, PyList_GET_SIZE(object), nullptr));
    for (PyObject* item : parts) check(PyList_Append(object, item));
  } else if (PySet_Check(object)) {
    check(PySet_Clear(object));
    for (PyObject* item : parts) check(PySet_Add(object, item));
  } else if (PyDict_Check(object)) {
    if (PyODict_Check(object)) {
      Ref::steal(
          PyObject_CallMethod(reinterpret_cast<PyObject*>(&PyODict_Type), "clear", "O", object));
    } else {
      PyDict_Clear(object);
    }
    const auto set = PyODict_Check(object) ? PyODict_SetItem : PyDict_SetItem;
    for (size_t i = 0; i < parts.size(); i += 2) check(set(object, parts[i], parts[i + 1]));
  }
}

}  // namespace jiffy::python
