// Python's rules for attributes and operators, followed without running anything.
#include "binding/array/object.h"
#include "binding/compile/builtin_calls.h"
#include "binding/compile/object_parts.h"
#include "binding/trees/module_object.h"

#include <structmember.h>  // after Python.h

namespace jiffy::python {
namespace {

PyTypeObject* as_type(PyObject* object) { return reinterpret_cast<PyTypeObject*>(object); }

// Where a slot or the like keeps its object, or null for any other descriptor.
PyObject** field_for(PyObject* descriptor, PyObject* object) {
  if (!Py_IS_TYPE(descriptor, &PyMemberDescr_Type) ||
      !PyObject_TypeCheck(object, PyDescr_TYPE(descriptor))) {
    return nullptr;
  }
  const PyMemberDef& member = *reinterpret_cast<PyMemberDescrObject*>(descriptor)->d_member;
  if (member.type != T_OBJECT && member.type != T_OBJECT_EX) return nullptr;
  return reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + member.offset);
}

// A property's function, past any attribute of that name in a subclass. Borrowed.
PyObject* accessor_of(PyObject* property, const char* name) {
  return *field_for(_PyType_Lookup(&PyProperty_Type, intern(name)), property);
}

bool sets(PyObject* descriptor) {
  return descriptor != nullptr && Py_TYPE(descriptor)->tp_descr_set != nullptr;
}

}  // namespace

// Whatever `descriptor.__get__(object)` does.
Depth BuiltinCalls::bind(PyObject* descriptor, PyObject* object, PyObject* name) {
  if (Py_TYPE(descriptor)->tp_descr_get == nullptr || PyFunction_Check(descriptor))
    return Depth::none;
  if (PyObject_TypeCheck(descriptor, &PyProperty_Type)) {
    accesses_.touch(descriptor);
    PyObject* getter = accessor_of(descriptor, "fget");
    return getter != nullptr ? call(getter, {{object}}) : Depth::none;
  }
  if (!Py_IS_TYPE(descriptor, &PyMemberDescr_Type) &&
      !Py_IS_TYPE(descriptor, &PyGetSetDescr_Type)) {
    accesses_.touch(descriptor);
    return Depth::none;
  }
  const std::string text = text_of(PyDescr_NAME(descriptor));
  const ObjectKind object_kind = object_kind_of(object);
  const bool is_fixed =
      (object_kind != ObjectKind::object && !is_mutable_container(object_kind)) ||
      (PyType_Check(object) && PyType_HasFeature(as_type(object), Py_TPFLAGS_IMMUTABLETYPE) != 0);
  if (text == "__dict__") {
    accesses_.read_instance_dict(object);
  } else if (PyObject** field = field_for(descriptor, object)) {
    accesses_.read_field(object, field, name);
  } else if (accesses_.is_old(object) && !is_fixed && text != "__class__") {
    accesses_.read_query(Ref::steal(PyObject_GetAttrString(descriptor, "__get__")),
                         pack(Ref::borrow(object)), name);
  }
  return Depth::none;
}

Depth BuiltinCalls::get_attribute(PyObject* object, PyObject* name, bool is_plain) {
  static PyObject* const fallback_name = intern("__getattr__");
  static PyObject* const self_name = intern("__self__");
  if (is_array(object) || !PyUnicode_Check(name)) return Depth::none;
  if (accesses_.touch(object) == ObjectKind::numpy) {
    if (!has_word("T dtype itemsize nbytes ndim shape size strides __class__", text_of(name)))
      accesses_.read(object, Depth::items);
    return Depth::none;
  }
  PyObject* in_class = accesses_.read_class_attribute(Py_TYPE(object), name);
  if (Py_IS_TYPE(object, &PySuper_Type))
    return get_from_super(Ref::steal(PyObject_GenericGetAttr(object, self_name)).get(), name);
  if (PyMethod_Check(object) && in_class == nullptr)
    return get_attribute(PyMethod_GET_FUNCTION(object), name);
  PyObject* dict = sets(in_class) ? nullptr : accesses_.read_instance_dict(object);
  if (dict != nullptr && accesses_.read_entry(dict, name) != nullptr) return Depth::none;
  if (PyType_Check(object) && !sets(in_class)) {
    if (PyObject* own = accesses_.read_class_attribute(as_type(object), name)) {
      if (Py_TYPE(own)->tp_descr_get != nullptr) accesses_.touch(own);
      return Depth::none;
    }
  }
  const Depth depth = in_class != nullptr ? bind(in_class, object, name) : Depth::none;
  // A descriptor that raises AttributeError leads on to the fallback.
  if (is_plain || (in_class != nullptr && !sets(in_class))) return depth;
  if (PyModule_Check(object) && in_class == nullptr) {
    if (PyObject* fallback = accesses_.read_entry(dict, fallback_name))
      return call(fallback, {{name}});
  }
  PyObject* fallback = accesses_.read_class_attribute(Py_TYPE(object), fallback_name);
  return fallback != nullptr ? std::max(depth, invoke(fallback, object, {{name}})) : depth;
}

// A dotted name is followed as far as each step is an entry of a `__dict__`.
Depth BuiltinCalls::get_paths(PyObject* attrgetter, PyObject* object) {
  const Ref paths = item(Ref::steal(PyObject_CallMethod(attrgetter, "__reduce__", "")).get(), 1);
  Depth depth = Depth::none;
  for (PyObject* path : items_in(paths.get())) {
    const Ref names = Ref::steal(PyObject_CallMethod(path, "split", "s", "."));
    PyObject* holder = object;
    for (PyObject*& name : items_in(names.get())) {
      depth = std::max(depth, get_attribute(holder, name));
      if (&name == &items_in(names.get()).back()) break;
      PyObject* dict =
          sets(_PyType_Lookup(Py_TYPE(holder), name)) ? nullptr : instance_dict(holder);
      PyObject* next = dict != nullptr ? PyDict_GetItem(dict, name) : nullptr;
      if (next == nullptr) return read_all({&object, 1}, Depth::everything);
      holder = next;
    }
  }
  return depth;
}

// Where in the classes the search starts does not matter: it is enough to allow for them all.
Depth BuiltinCalls::get_from_super(PyObject* self, PyObject* name) {
  accesses_.touch(self);
  Depth depth = Depth::none;
  for (PyObject* owner : {reinterpret_cast<PyObject*>(Py_TYPE(self)), self}) {
    if (!PyType_Check(owner)) continue;
    for (PyObject* base : items_in(as_type(owner)->tp_mro)) {
      PyObject* found = accesses_.read_class_attribute(as_type(base), name);
      if (found != nullptr && owner != self) depth = std::max(depth, bind(found, self, name));
    }
  }
  return depth;
}

Depth BuiltinCalls::set_attribute(PyObject* object, PyObject* name, PyObject* value,
                                  bool is_plain) {
  static PyObject* const setter_name = intern("__setattr__");
  const ObjectKind object_kind = accesses_.touch(object);
  if (!PyUnicode_Check(name)) return Depth::none;
  PyObject* setter = accesses_.read_class_attribute(Py_TYPE(object), setter_name);
  if (!is_plain && setter != nullptr) return invoke(setter, object, {{name, value}});
  // A Module looks through what it is given for scalars.
  if (is_module(object) && (PyList_Check(value) || PyDict_Check(value)))
    accesses_.read(value, Depth::items);
  PyObject* descriptor = accesses_.read_class_attribute(Py_TYPE(object), name);
  if (!sets(descriptor)) {
    PyObject* dict = accesses_.read_instance_dict(object);
    if (dict != nullptr) {
      accesses_.write_entry(dict, name, value);
    } else {
      accesses_.change(object);
    }
  } else if (PyObject** field = field_for(descriptor, object)) {
    accesses_.write_field(object, field, name, value);
  } else if (PyObject_TypeCheck(descriptor, &PyProperty_Type)) {
    accesses_.touch(descriptor);
    PyObject* function = accessor_of(descriptor, "fset");
    if (function != nullptr) return call(function, {{object, value}});
  } else if (accesses_.touch(descriptor) != ObjectKind::object) {
    if (object_kind == ObjectKind::array) throw Refusal("it sets an attribute of an array");
    accesses_.change(object);
    if (PyType_Check(value)) accesses_.mark_made(as_type(value));  // `self.__class__ = Other`
  }
  return Depth::none;
}

Depth BuiltinCalls::get_item(PyObject* container, PyObject* key) {
  static PyObject* const factory_name = intern("default_factory");
  accesses_.read_item(container, key);
  if (is_array(container)) return Depth::operands;
  if (std::string_view(native_base(Py_TYPE(container))->tp_name) != "collections.defaultdict")
    return Depth::none;
  if (is_plain_value(key) && PyDict_GetItem(container, key) != nullptr) return Depth::none;
  accesses_.change(container);
  const Ref factory = Ref::steal(PyObject_GenericGetAttr(container, factory_name));
  return factory.get() != Py_None ? call(factory.get(), {}) : Depth::none;
}

Depth BuiltinCalls::contains(PyObject* container, PyObject* item) {
  const ObjectKind object_kind = accesses_.touch(container);
  if (object_kind == ObjectKind::dict || Py_IS_TYPE(container, &PyDictProxy_Type)) {
    accesses_.read_item(container, item);
    return Depth::none;
  }
  // The search would stop early at the very same object, which a signature does not describe.
  if (is_array(item)) throw Refusal("it reads an array's values (in)");
  accesses_.read(container, Depth::values);
  accesses_.read(item, Depth::values);
  return Depth::values;
}

Depth BuiltinCalls::operate(PyObject* left, PyObject* right, bool is_in_place) {
  const auto is_sequence = [](PyObject* x) { return PyList_Check(x) || PyTuple_Check(x); };
  Depth depth = Depth::values;
  if (is_array(left) || is_array(right)) {
    depth = Depth::operands;
  } else if (is_sequence(left) || (PyDict_Check(left) && PyDict_Check(right))) {
    depth = Depth::items;
  }
  if (is_in_place && !is_array(left) && !is_plain_value(left)) {
    const ObjectKind object_kind = accesses_.touch(left);
    if (is_mutable_container(object_kind) || object_kind == ObjectKind::numpy)
      accesses_.change(left);
  }
  accesses_.read(left, depth);
  accesses_.read(right, depth);
  // A method written in Python hands its result straight back.
  return depth == Depth::values && is_python_class(Py_TYPE(left)) ? Depth::none : depth;
}

}  // namespace jiffy::python
