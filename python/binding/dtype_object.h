// Dtypes as Python objects.
#pragma once

#include <optional>

#include "jiffy/dtype.h"
#include "python.h"

namespace jiffy::python {

Ref wrap(DType dtype);

/// The dtype that an object names: one of ours, NumPy's, a name, or `bool`, `int` or `float`.
std::optional<DType> find_dtype(PyObject* object);

bool is_dtype(PyObject* object, DType dtype);

}  // namespace jiffy::python
