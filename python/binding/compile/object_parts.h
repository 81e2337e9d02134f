// Taking Python objects apart and making them again, without running any of their classes' code.
#pragma once

#include <functional>
#include <span>

#include "binding/python.h"

namespace jiffy::python {

/// An object's `__dict__`, made if need be; or null if it can have none. Borrowed.
PyObject* instance_dict(PyObject* object);

/// Visits the places of its `__slots__`, and of a cell's or a defaultdict's one field.
void for_each_slot(PyObject* object, const std::function<void(PyObject**)>& visit);

/// How an object is made from its parts.
enum class Making : uint8_t {
  impossible,
  whole,    // by `make_whole`
  filling,  // by `make_empty` and `fill`, so that its parts may lead back to it
};
Making making_of(PyTypeObject* type);

/// Its slots, which may be null, its `__dict__`, a Module's flag, and its items or its keys and
/// values in turn. `visit` must run no Python.
void for_each_part(PyObject* object, const std::function<void(PyObject*)>& visit);

Ref make_whole(PyTypeObject* type, std::span<PyObject* const> parts);
Ref make_empty(PyTypeObject* type);

/// Replaces all its parts.
void fill(PyObject* object, std::span<PyObject* const> parts);

}  // namespace jiffy::python
