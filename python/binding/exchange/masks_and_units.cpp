#include "binding/exchange/masks_and_units.h"

#include "binding/exchange/numpy_and_buffers.h"

namespace jiffy::python {
namespace {

// Unlike getattr, this runs no code, and raises nothing for a name that is absent.
PyObject* in_class(PyObject* object, PyObject* name) {
  return _PyType_Lookup(Py_TYPE(object), name);
}

// Lists, and NumPy's own arrays and scalars, which are most operands.
bool is_of_built_in_class(PyObject* object) {
  return PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE) == 0;
}

bool is_numpy_subclass(PyObject* object) {
  return !is_of_built_in_class(object) && is_numpy_array(object);
}

// None of the reference in place of None. Only NumPy's subclasses are asked for what their class
// lacks, since a data frame would answer with its column of that name.
Ref annotation(PyObject* object, PyObject* name) {
  if (in_class(object, name) == nullptr && !is_numpy_subclass(object)) return {};
  const Ref value = find_attribute(object, name);
  return value.get() == Py_None ? Ref() : value;
}

// As numpy.ma and Astropy have. pandas has a method of this name.
Ref mask_of(PyObject* object) {
  static PyObject* const name = intern("mask");
  const Ref mask = annotation(object, name);
  return mask && (is_numpy_array(mask.get()) || is_numpy_scalar(mask.get())) ? mask : Ref();
}

// As Astropy, Pint, unyt and quantities have. A string is a label, which arithmetic ignores.
Ref unit_of(PyObject* object) {
  static PyObject* const names[] = {intern("unit"), intern("units")};
  for (PyObject* name : names) {
    if (Ref unit = annotation(object, name); unit && !PyUnicode_Check(unit.get())) return unit;
  }
  return {};
}

PyObject* ufunc_hook() {
  static PyObject* const name = intern("__array_ufunc__");
  return name;
}

}  // namespace

void refuse_lost_mask(PyObject* object) {
  if (const Ref mask = mask_of(object)) {
    const Ref hides_any = Ref::steal(PyObject_CallMethod(mask.get(), "any", nullptr));
    if (check(PyObject_IsTrue(hides_any.get())) != 0) {
      fail<TypeError>("asarray: this ", type_name(object),
                      " has masked elements, and Jiffy's arrays have no mask. Pass m.filled(value) "
                      "or m.compressed(), or m.data and m.mask apart");
    }
  }
}

void refuse_lost_meaning(PyObject* object) {
  if (is_of_built_in_class(object)) return;
  refuse_lost_mask(object);
  if (const Ref unit = unit_of(object)) {
    fail<TypeError>("asarray: this ", type_name(object), " has the unit '", text_of(unit.get()),
                    "', and Jiffy's arrays have none. Pass its numbers in the unit that you mean, "
                    "as q.to_value(unit) or q.m_as(unit) gives them");
  }
  static PyObject* const sparse_method = intern("tocoo");
  if (in_class(object, sparse_method) != nullptr) {
    fail<TypeError>("asarray: this ", type_name(object),
                    " is sparse, and Jiffy's arrays are dense. Pass its toarray()");
  }
}

bool opts_out_of_ufuncs(PyObject* object) {
  return !is_of_built_in_class(object) && in_class(object, ufunc_hook()) == Py_None;
}

void refuse_update_with(PyObject* other) {
  fail<TypeError>("unsupported operand: cannot update an array in place with a ", type_name(other),
                  opts_out_of_ufuncs(other) ? ", whose __array_ufunc__ is None" : "",
                  ". Convert it to an array, or write x = x + y");
}

bool has_own_arithmetic(PyObject* object) {
  if (is_of_built_in_class(object)) return false;
  // ndarray's own hook is a method descriptor.
  if (is_numpy_array(object) && !Py_IS_TYPE(in_class(object, ufunc_hook()), &PyMethodDescr_Type))
    return true;
  return mask_of(object) || unit_of(object);
}

bool is_numpy_matrix(PyObject* object) {
  return is_numpy_subclass(object) &&
         check(PyObject_IsInstance(object, import_attribute("numpy", "matrix").get())) != 0;
}

}  // namespace jiffy::python
