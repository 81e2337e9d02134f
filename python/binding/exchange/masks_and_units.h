// Other libraries' arrays that are more than their elements: masked ones, quantities, matrices.
#pragma once

#include "binding/python.h"

namespace jiffy::python {

/// Throws a TypeError if the object's elements alone would say something else than it does.
void refuse_lost_meaning(PyObject* object);

/// The same for a mask alone. NumPy's own `@` ignores one, so it must not be left to that.
void refuse_lost_mask(PyObject* object);

/// Whether its type sets `__array_ufunc__` to None, by which it asks to do all operators itself.
bool opts_out_of_ufuncs(PyObject* object);

/// Throws the TypeError for `x += other`, where `other` is no operand of ours.
[[noreturn]] void refuse_update_with(PyObject* other);

/// Whether it has a mask, a unit or ufuncs of its own, which only its own operators would keep.
bool has_own_arithmetic(PyObject* object);

/// Whether it is a `numpy.matrix`, whose `*` is the matrix product.
bool is_numpy_matrix(PyObject* object);

}  // namespace jiffy::python
