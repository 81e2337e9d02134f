// Sharing memory with NumPy and anything else that has the buffer protocol. NumPy is never
// imported here: an object can be NumPy's only if the program has imported it.
#pragma once

#include <optional>

#include "binding/python.h"
#include "jiffy/array.h"

namespace jiffy::python {

/// An array over an object's memory, or none if the object offers no memory. Memory that is
/// misaligned or of the other byte order is copied, and `*copied` is then set. It is the first
/// thing tried on any foreign object, so it refuses one whose mask or unit would be lost.
Array import_memory(PyObject* object, bool* copied);

/// What an object's `__array_interface__` describes, as Pillow's images do. None if it has none.
Array import_by_interface(PyObject* object, bool* copied);
bool has_array_interface(PyObject* object);

/// The elements of a row-major NumPy array of just this dtype and shape, which may be misaligned.
/// Null for any other object.
const void* packed_numpy_elements(PyObject* object, DType dtype, Dims shape);

/// `Array.__array__`.
Ref to_numpy(PyObject* array, PyObject* dtype, PyObject* copy);

/// `Array.__array_interface__`.
Ref array_interface(PyObject* array);

/// NumPy's letter for the dtype's kind.
inline char kind_letter(DType dtype) { return "biufc"[static_cast<int>(detail::kind_of(dtype))]; }

/// NumPy's equivalent. For bfloat16 it raises AttributeError, unless ml_dtypes has been imported.
Ref numpy_dtype(DType dtype);

bool is_numpy_array(PyObject* object);
bool is_plain_numpy_array(PyObject* object);  // of no subclass
bool is_numpy_scalar(PyObject* object);

/// A NumPy scalar of one of our dtypes.
bool is_numpy_number(PyObject* object);

/// The value of an object for which `is_numpy_scalar` holds, with its dtype.
Scalar numpy_scalar_value(PyObject* object);

/// The name of a NumPy dtype or scalar type. None of the reference for anything else.
Ref numpy_dtype_name(PyObject* object);

/// Array's buffer protocol.
extern PyBufferProcs array_buffer;

}  // namespace jiffy::python
