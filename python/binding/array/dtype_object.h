// Dtypes as Python objects.
#pragma once

#include <optional>

#include "binding/python.h"
#include "jiffy/dtype.h"

namespace jiffy::python {

Ref wrap(DType dtype);

/// The dtype that an object names: one of ours, NumPy's, a name, or `bool`, `int`, `float` or
/// `complex`.
std::optional<DType> find_dtype(PyObject* object);

/// Whether it is one of ours.
bool is_dtype(PyObject* object);

}  // namespace jiffy::python
