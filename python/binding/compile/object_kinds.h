// What kinds of Python object there are, by what C code can find in one.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "binding/python.h"

namespace jiffy::python {

enum class ObjectKind : uint8_t {
  value,     // never changes and holds nothing that does: a number, a string, a dtype
  array,     // Jiffy's arrays and generators, which change only by ops
  numpy,     // a NumPy array, whose elements only ops may read
  frozen,    // holds other objects for good: a tuple, a frozenset, a slice
  dict,      // or a subclass
  list,      // likewise
  bag,       // any other container: a set, a deque
  view,      // shows another container: `dict.keys()`
  iterator,  // changes as it is read
  wrapper,   // calls or binds what it holds for good: a method, a property, a partial
  object,    // shows C code nothing but attributes: an instance, a class, a function, a module
  unknown,
};

/// Whether a `class` statement or the like made it.
bool is_python_class(const PyTypeObject* type);

/// Whether its attributes can be assigned.
inline bool can_change(PyTypeObject* type) {
  return PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE) == 0;
}

/// The class written in C that gives an object its layout.
PyTypeObject* native_base(PyTypeObject* type);

ObjectKind object_kind_of(PyObject* object);

inline bool is_mutable_container(ObjectKind object_kind) {
  return object_kind == ObjectKind::dict || object_kind == ObjectKind::list ||
         object_kind == ObjectKind::bag;
}

/// Of a list or a tuple, while no Python runs.
inline std::span<PyObject*> items_in(PyObject* sequence) {
  return {PySequence_Fast_ITEMS(sequence), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence))};
}

/// Adds what an object's native base holds, borrowed: a dict's keys and values in turn.
void list_referents(PyObject* object, std::vector<PyObject*>& found);

/// A number, string or None, or a tuple of those: what no tree looks into.
bool is_plain_value(PyObject* object);

/// Whether one of the words, which spaces separate, is `word`.
bool has_word(std::string_view words, std::string_view word);

}  // namespace jiffy::python
