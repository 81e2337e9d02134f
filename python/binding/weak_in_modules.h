// A Module holds weak arrays in single precision, so that its parameters have a dtype of their own.
#pragma once

#include "binding/python.h"

namespace jiffy::python {

/// What a Module stores when it is assigned `value`: the same, with a single-precision copy in
/// place of each weak array. Lists, dicts and dataclasses are changed, and tuples made anew.
/// Arrays that shared memory still do, also if they are assigned one at a time.
Ref with_weak_arrays_settled(PyObject* value);

}  // namespace jiffy::python
