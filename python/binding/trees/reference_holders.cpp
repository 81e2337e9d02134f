#include "binding/trees/reference_holders.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "binding/trees/builtin_values.h"
#include "binding/trees/container_entries.h"
#include "binding/trees/module_object.h"
#include "binding/trees/stand_in.h"

#include <structmember.h>  // after Python.h

namespace jiffy::python {
namespace {

// The nearest base that no `class` statement made. All those share their `tp_traverse`.
PyTypeObject* built_in_base(PyTypeObject* type) {
  static const traverseproc of_classes = [] {
    const Ref probe = Ref::steal(
        PyObject_CallFunction(reinterpret_cast<PyObject*>(&PyType_Type), "s(){}", "Probe"));
    return reinterpret_cast<PyTypeObject*>(probe.get())->tp_traverse;
  }();
  while (type->tp_traverse == of_classes) type = type->tp_base;
  return type;
}

template <class Visit>
void for_each_slot(PyObject* object, const Visit& visit) {
  const PyTypeObject* end = built_in_base(Py_TYPE(object));
  for (const PyTypeObject* type = Py_TYPE(object); type != end; type = type->tp_base) {
    for (const PyMemberDef* slot = type->tp_members; slot != nullptr && slot->name != nullptr;
         ++slot) {
      if (slot->type != T_OBJECT_EX) continue;
      visit(slot->name,
            *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + slot->offset));
    }
  }
}

// Null if it has died.
PyObject* referent_of(PyObject* weak_reference) {
  PyObject* referent = reinterpret_cast<PyWeakReference*>(weak_reference)->wr_object;
  return referent != Py_None && Py_REFCNT(referent) > 0 ? referent : nullptr;
}

// The wrappers that are written in Python. Their module is imported with the package.
bool is_wrapper_class(PyTypeObject* type) {
  static std::array<PyObject*, 3> classes = {};
  if (classes.back() == nullptr) {
    std::ranges::transform(
        std::array{"custom_vjp", "_TransformedLayer", "_Uncompiled"}, classes.begin(),
        [](const char* name) { return import_attribute("jiffy._transforms", name).release(); });
  }
  return std::ranges::count(classes, reinterpret_cast<PyObject*>(type)) > 0;
}

// The attribute that holds what a wrapper calls, or null for any other object.
PyObject* wrapped_name(PyObject* object) {
  static PyObject* const func = intern("func");
  static PyObject* const wrapped = intern("__wrapped__");
  static PyObject* const self = intern("__self__");
  if (Py_TYPE(object)->tp_call == nullptr) return nullptr;
  const std::string_view type = type_name(object);
  if (type == "functools.partial") return func;
  if (type == "method-wrapper") return self;  // as `layer.__call__` is
  return type == "jiffy._core._Compiled" || is_wrapper_class(Py_TYPE(object)) ? wrapped : nullptr;
}

// The Module that it is, or whose method it is. Null if there is neither.
PyObject* module_of(PyObject* layer) {
  PyObject* owner = PyMethod_Check(layer) ? PyMethod_GET_SELF(layer) : layer;
  return is_module(owner) ? owner : nullptr;
}

}  // namespace

Holder holder_of(PyObject* object) {
  if (!PyType_IS_GC(Py_TYPE(object)) || PyType_Check(object)) return Holder::nothing;
  if (PyFunction_Check(object)) return carries_values(object) ? Holder::function : Holder::nothing;
  if (PyCFunction_Check(object)) {
    PyObject* self = PyCFunction_GET_SELF(object);
    return self == nullptr || PyModule_Check(self) ? Holder::nothing : Holder::builtin_method;
  }
  if (PyModule_Check(object) || PyFrame_Check(object)) return Holder::nothing;
  if (PyCell_Check(object)) return Holder::cell;
  if (PyMethod_Check(object)) return Holder::method;
  if (PyWeakref_CheckRefExact(object) || PyWeakref_CheckProxy(object))
    return Holder::weak_reference;
  if (Py_TYPE(object)->tp_finalize != nullptr) return Holder::opaque;
  if (PyFrozenSet_CheckExact(object) || (PyTuple_Check(object) && is_plain_sequence(object)))
    return Holder::frozen;
  if (PyList_Check(object) || PyDict_Check(object) || PySet_Check(object))
    return Holder::collection;
  const PyTypeObject* base = built_in_base(Py_TYPE(object));
  const std::string_view name = base->tp_name;
  if (base == &PyBaseObject_Type || base == module_type || name == "types.SimpleNamespace")
    return Holder::instance;
  if (name == "method-wrapper") return Holder::builtin_method;
  if (name == "collections.deque") return Holder::collection;
  if (name == "jiffy._core._Compiled") return Holder::compiled;
  return base == Py_TYPE(object) && name == "functools.partial" ? Holder::partial : Holder::opaque;
}

bool for_each_held(PyObject* object, Holder holder, const std::function<bool(PyObject*)>& visit) {
  const auto visit_any = [&](PyObject* part) { return part == nullptr || visit(part); };
  if (holder == Holder::nothing) return true;
  if (holder == Holder::function) {
    const auto* function = reinterpret_cast<PyFunctionObject*>(object);
    return visit_any(function->func_closure) && visit_any(function->func_defaults) &&
           visit_any(function->func_kwdefaults) && visit_any(function->func_dict);
  }
  if (holder == Holder::compiled)  // Its recordings hold whatever they have read.
    return visit_any(find_attribute(object, wrapped_name(object)).get());
  if (holder == Holder::instance && stood_for(object) != nullptr) {
    const Ref shown = stored_attributes(object);
    return for_each_held(shown.get(), Holder::collection, visit);
  }
  if (PyWeakref_Check(object) && !visit_any(referent_of(object))) return false;
  if (holder == Holder::weak_reference || Py_TYPE(object)->tp_traverse == nullptr) return true;
  using Visit = decltype(visit_any);
  const visitproc stops = [](PyObject* part, void* context) {
    return static_cast<int>(!(*static_cast<Visit*>(context))(part));
  };
  auto context = visit_any;
  return Py_TYPE(object)->tp_traverse(object, stops, &context) == 0;
}

bool carries_values(PyObject* object) {
  if (!PyFunction_Check(object)) return wrapped_name(object) != nullptr;
  return PyFunction_GET_CLOSURE(object) != nullptr || PyFunction_GET_DEFAULTS(object) != nullptr ||
         PyFunction_GET_KW_DEFAULTS(object) != nullptr;
}

Ref unwrap_layer(PyObject* object) {
  constexpr int deepest = 200;  // A wrapper can be made to wrap itself.
  Ref inner = Ref::borrow(object);
  for (int depth = 0; inner && depth < deepest; ++depth) {
    PyObject* layer = inner.get();
    if (module_of(layer) != nullptr) return inner;
    PyObject* name = wrapped_name(layer);
    if (name == nullptr) break;
    inner = find_attribute(layer, name);
  }
  return Ref::borrow(object);
}

Ref module_behind(PyObject* object) { return Ref::borrow(module_of(unwrap_layer(object).get())); }

Ref stored_attributes(PyObject* object) {
  if (PyObject* original = stood_for(object)) {
    Ref shown = stored_attributes(original);
    PyObject* name = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t cursor = 0; PyDict_Next(shown.get(), &cursor, &name, &value) != 0;)
      check(PyDict_SetItem(shown.get(), name, shown_by(object, name, value)));
    return shown;
  }
  const bool has_dict = Py_TYPE(object)->tp_dictoffset != 0;
  Ref stored = Ref::steal(has_dict ? PyDict_Copy(attributes_of(object).get()) : PyDict_New());
  for_each_slot(object, [&](const char* name, PyObject* value) {
    if (value != nullptr) check(PyDict_SetItemString(stored.get(), name, value));
  });
  return stored;
}

Ref slot_names(PyObject* object) {
  Ref names = Ref::steal(PyList_New(0));
  for_each_slot(object, [&](const char* name, PyObject* /*value*/) {
    check(PyList_Append(names.get(), Ref::steal(PyUnicode_InternFromString(name)).get()));
  });
  return names;
}

void store_attribute(PyObject* object, PyObject* name, PyObject* value) {
  bool is_slot = false;
  for_each_slot(object, [&](const char* slot_name, PyObject*& slot) {
    if (!PyUnicode_Check(name) || PyUnicode_CompareWithASCIIString(name, slot_name) != 0) return;
    is_slot = true;
    Py_XSETREF(slot, Py_XNewRef(value));
  });
  if (is_slot) return;
  const Ref attributes = attributes_of(object);
  check(value != nullptr ? PyDict_SetItem(attributes.get(), name, value)
                         : PyDict_DelItem(attributes.get(), name));
}

Ref duplicate(PyObject* object, Holder holder) {
  if (PyList_CheckExact(object)) return Ref::steal(PySequence_List(object));
  if (PyDict_CheckExact(object)) return Ref::steal(PyDict_Copy(object));
  if (holder == Holder::collection) return shallow_copy(object);
  PyTypeObject* type = plain_type(object);
  Ref copy = Ref::steal(is_module(object) ? allocate_module(type) : type->tp_alloc(type, 0));
  const Ref stored = stored_attributes(object);
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t cursor = 0; PyDict_Next(stored.get(), &cursor, &name, &value) != 0;)
    store_attribute(copy.get(), name, value);
  return copy;
}

}  // namespace jiffy::python
