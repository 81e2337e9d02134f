// Scalars: the 0-d arrays that stand for a number, as NumPy's scalars do, and so never change.
#pragma once

#include "binding/array/object.h"

namespace jiffy::python {

/// The object for an array that takes the place of `model`, as a tracer, a row or a gradient does.
/// A 0-d one is a scalar, unless the model is a 0-d array that is not.
Ref wrap_like(PyObject* model, Array array);

/// The object for a `result` that may be a view of `source`. A view of an array is no scalar, and
/// one of a scalar is copied, so that no write reaches a scalar.
Ref wrap_derived(PyObject* source, Array result);

/// Makes a scalar an array that is updated in place, under all its names. Anything else is left.
inline void make_parameter(PyObject* object) {
  if (is_scalar(object))
    role_of(object) = role_of(object) == Role::key ? Role::former_key : Role::array;
}

/// The same for it, and for all that its lists, tuples and dicts hold.
void make_parameters(PyObject* object);

/// Must precede a write to an array that the program names.
void refuse_write_to_scalar(const char* operation, PyObject* target);

/// Whether a subscript has one, and so asks for an array even if it names a single element.
bool has_ellipsis(PyObject* key);

/// Array's `tp_hash`.
Py_hash_t hash_scalar(PyObject* self);

/// Whether `number * other` repeats a sequence.
bool repeats(PyObject* number, PyObject* other);

void bind_scalars(PyObject* module);

}  // namespace jiffy::python
