// Python objects to arrays and scalars, and back.
#pragma once

#include <optional>

#include "binding/array/object.h"

namespace jiffy::python {

struct Conversion {
  std::optional<DType> dtype = {};
  std::optional<bool> copy = {};  // true: always; false: never; unset: only if it must
  DType python_float = float32;   // the dtype that Python's floats suggest
};

/// `asarray`.
Array to_array(PyObject* object, const Conversion& how = {});

/// Whether `to_array` is worth trying. An operator leaves anything else to the other operand.
bool is_array_like(PyObject* object);

bool to_scalar_slowly(PyObject* object, Scalar& scalar);

/// Reads a Python or NumPy number. Returns false for anything else.
inline bool to_scalar(PyObject* object, Scalar& scalar) {
  if (!PyFloat_CheckExact(object)) return to_scalar_slowly(object, scalar);
  scalar = PyFloat_AS_DOUBLE(object);
  return true;
}

/// A Python bool, int, float or complex.
Ref to_number(const Scalar& scalar);

/// The elements' bytes, in row-major order.
Ref to_bytes(const Array& x);

/// Nested lists of them.
Ref to_lists(const Array& x);

}  // namespace jiffy::python
