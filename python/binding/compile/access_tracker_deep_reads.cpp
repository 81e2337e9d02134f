// Reads that go through an object to all that it holds.
#include <algorithm>

#include "binding/array/conversion.h"
#include "binding/compile/access_tracker.h"
#include "binding/compile/object_parts.h"
#include "binding/trees/container_entries.h"
#include "binding/trees/module_object.h"

namespace jiffy::python {

void AccessTracker::read_attributes(PyObject* object, std::vector<PyObject*>& found) {
  if (PyType_Check(object)) return;
  for_each_slot(object, [&](PyObject** slot) {
    if (PyObject* value = read_field(object, slot, nullptr)) found.push_back(value);
  });
  if (PyObject* dict = read_instance_dict(object)) {
    read_contents(dict);
    list_referents(dict, found);
  }
}

// The attributes by which Jiffy and NumPy take any object for an array or a dtype.
void AccessTracker::read_protocols(PyObject* object, std::vector<PyObject*>& inside) {
  static PyObject* const interface = intern("__array_interface__");
  static PyObject* const names[] = {interface, intern("__array__"), intern("__dlpack__"),
                                    intern("dtype")};
  if (is_module(object) || PyType_Check(object) || PyFunction_Check(object)) return;
  PyObject* own = read_instance_dict(object);
  for (PyObject* name : names) {
    PyObject* inherited = read_class_attribute(Py_TYPE(object), name);
    PyObject* value = own != nullptr ? read_entry(own, name) : nullptr;
    if (name == interface) inside.insert(inside.end(), {inherited, value});
  }
}

void AccessTracker::read_one(PyObject* object, Depth depth, std::vector<PyObject*>& inside) {
  const ObjectKind object_kind = touch(object);
  if (object_kind == ObjectKind::numpy && depth != Depth::operands)
    throw Refusal(join({"NumPy reads the elements of ", describe(object, name_of(object))}));
  if (is_mutable_container(object_kind)) read_contents(object);
  const bool is_container = is_mutable_container(object_kind) ||
                            object_kind == ObjectKind::frozen ||
                            (object_kind == ObjectKind::iterator && !PyGen_Check(object));
  if (object_kind == ObjectKind::view || (is_container && depth > Depth::items))
    list_referents(object, inside);
  const bool is_builtin_class =
      PyType_Check(object) && !can_change(reinterpret_cast<PyTypeObject*>(object));
  if (is_builtin_class) return;
  if (object_kind == ObjectKind::object && depth > Depth::items) read_protocols(object, inside);
  if (depth == Depth::everything && (PyType_Check(object) || PyModule_Check(object)))
    throw Refusal(join({"C code reads the attributes of ", describe_fully(object)}));
  // These two show their attributes when they are printed or compared.
  if (depth == Depth::everything ||
      (depth == Depth::values &&
       (PyExceptionInstance_Check(object) ||
        has_word("types.SimpleNamespace", native_base(Py_TYPE(object))->tp_name)))) {
    read_attributes(object, inside);
    if (PyExceptionInstance_Check(object)) {
      inside.push_back(
          read_field(object, &reinterpret_cast<PyBaseExceptionObject*>(object)->args, nullptr));
    }
    for (PyObject* base : items_in(Py_TYPE(object)->tp_mro)) {
      auto* type = reinterpret_cast<PyTypeObject*>(base);
      if (can_change(type)) read_contents(type->tp_dict);
    }
  }
}

void AccessTracker::read(PyObject* object, Depth depth) {
  if (depth == Depth::none || object == nullptr || is_array(object) || is_plain_value(object))
    return;
  std::vector<PyObject*> waiting;
  std::unordered_set<PyObject*> seen;
  read_one(object, depth, waiting);
  while (!waiting.empty()) {
    PyObject* next = waiting.back();
    waiting.pop_back();
    if (next != nullptr && !is_array(next) && !is_plain_value(next) && seen.insert(next).second)
      read_one(next, depth, waiting);
  }
}

void AccessTracker::read_tree_node(PyObject* object, bool is_in_module) {
  if (is_array(object) || is_plain_value(object)) return;
  glance(object);
  const ObjectKind object_kind = object_kind_of(object);
  std::vector<PyObject*> ignored;
  if (is_module(object)) {
    static PyObject* const fixed = intern("_fixed_names");
    PyObject* attributes = read_instance_dict(object);
    read_contents(attributes, Guard::Kind::branches);
    read(read_entry(attributes, fixed), Depth::items);
  } else if (object_kind == ObjectKind::dict || object_kind == ObjectKind::list) {
    const bool has_places = object_kind == ObjectKind::list && is_in_module &&
                            !std::ranges::all_of(items_in(object), is_plain_value);
    read_contents(object,
                  is_in_module && !has_places ? Guard::Kind::branches : Guard::Kind::contents);
  } else if (is_dataclass(object)) {
    read_attributes(object, ignored);
  } else if (!is_in_module && object_kind != ObjectKind::frozen) {
    read(object, Depth::operands);  // A leaf may be made into an array.
  }
}

void AccessTracker::read_function(PyObject* function) {
  auto* fields = reinterpret_cast<PyFunctionObject*>(function);
  mark_old(fields->func_globals);
  mark_old(fields->func_builtins);
  if (!is_old(function)) return;
  mark_old(fields->func_closure);
  read_field(function, &fields->func_code, fields->func_name);
  // Defaults that it lacks now would have made the call fail, had they been needed.
  if (fields->func_defaults != nullptr)
    read_field(function, &fields->func_defaults, fields->func_name);
  if (fields->func_kwdefaults != nullptr)
    read_contents(read_field(function, &fields->func_kwdefaults, fields->func_name));
}

// A miss changes what it holds, and so is noticed when the call ends.
void AccessTracker::read_cache(PyObject* lru_cache) {
  std::vector<PyObject*> held;
  list_referents(lru_cache, held);
  for (PyObject* object : held) {
    if (PyDict_CheckExact(object)) read_contents(object);
  }
}

}  // namespace jiffy::python
