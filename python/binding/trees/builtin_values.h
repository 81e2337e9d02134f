// Comparing and remaking Python's built-in values.
#pragma once

#include "binding/python.h"

namespace jiffy::python {

/// The same object, or an int, float or str of the same type and value. Either may be null.
bool is_same_value(PyObject* a, PyObject* b);

/// Whether it is a list, or a tuple with nothing to it but its class and its items.
bool is_plain_sequence(PyObject* object);

/// The items of `tuple`, in the type of the plain sequence `model`.
Ref sequence_like(PyObject* model, const Ref& tuple);

}  // namespace jiffy::python
