// A Module's arrays have a dtype of their own and can be updated, so it holds copies of weak arrays
// and of scalars. Arrays that shared memory still do, also if they are assigned one at a time.
#pragma once

#include "binding/python.h"

namespace jiffy::python {

/// What a Module stores when it is assigned `value`: the same, with a 0-d array in place of each
/// scalar, and single precision in place of weak. Lists, dicts and dataclasses are changed, and
/// tuples made anew.
Ref as_held_by_module(PyObject* value);

/// The same for what got into a Module without an assignment. Every dtype is kept.
Ref with_scalars_replaced(PyObject* value);

}  // namespace jiffy::python
