// Objects that are no part of a tree but hold others: functions, wrappers and plain instances.
#pragma once

#include <functional>

#include "binding/python.h"

namespace jiffy::python {

/// How an object holds others, and so how to make one like it that holds different ones.
enum class Holder : uint8_t {
  nothing,  // It holds no values, or only as globals and class attributes are held.
  opaque,   // There is no way, as for a generator or an object with `__del__`.
  function,
  cell,
  method,
  builtin_method,
  weak_reference,
  partial,
  compiled,
  frozen,      // a tuple or a frozenset
  collection,  // a list, dict, set or deque
  instance,    // Its attributes are all that there is to it.
};

Holder holder_of(PyObject* object);

/// Calls `visit` on what an object holds until that returns false, and returns whether it never
/// did. It runs no Python code, and `visit` may run none.
bool for_each_held(PyObject* object, Holder holder, const std::function<bool(PyObject*)>& visit);

/// Whether it is a function that carries values with it, or a wrapper round one.
bool carries_values(PyObject* object);

/// The Module, or bound method of one, inside any nest of `compile`, the other transforms and
/// `functools.partial`. Anything else comes back as it is.
Ref unwrap_layer(PyObject* object);

/// The Module that `unwrap_layer` finds, or whose method it finds. None if there is neither.
Ref module_behind(PyObject* object);

/// A new dict of what an object's `__dict__` and `__slots__` hold, or of what a stand-in shows.
Ref stored_attributes(PyObject* object);

/// A new list of the names in its classes' `__slots__`.
Ref slot_names(PyObject* object);

/// Sets one of those attributes, or with null deletes it, and calls none of the class's code.
void store_attribute(PyObject* object, PyObject* name, PyObject* value);

/// Another `instance` or `collection` with the same contents. It is never a stand-in.
Ref duplicate(PyObject* object, Holder holder);

}  // namespace jiffy::python
