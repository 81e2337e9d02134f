// NumPy's `__array_interface__`, in both directions.
#include "binding/casters.h"
#include "binding/exchange/borrow_and_lend.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "core/element_access.h"
#include "core/transform.h"

namespace jiffy::python {

Ref array_interface(PyObject* array) {
  const Array& x = array_in(array);
  if (x.dtype() == bfloat16) {  // So NumPy goes on to `__array__`.
    PyErr_SetString(PyExc_AttributeError, "__array_interface__ has no bfloat16; use astype first");
    throw PythonError();
  }
  before_export("__array_interface__", x);
  // Nothing tells us when a bare address is given up, so the memory counts as lent for good.
  if (!is_scalar(array)) lend_for_good(x);
  const std::string type =
      join({x.itemsize() == 1 ? "|" : "<", std::string(1, kind_letter(x.dtype())), x.itemsize()});
  Shape strides = x.strides();
  for (int64_t& stride : strides) stride *= x.itemsize();
  const Ref steps = x.is_contiguous() ? Ref::borrow(Py_None) : to_python(strides);
  const Ref address = Ref::steal(PyLong_FromVoidPtr(bytes_of(x)));
  const Ref is_read_only = to_python(!x.is_writable() || is_scalar(array));
  return Ref::steal(Py_BuildValue("{s:i,s:O,s:s,s:[(ss)],s:(OO),s:O}", "version", 3, "shape",
                                  to_python(Shape(x.shape())).get(), "typestr", type.c_str(),
                                  "descr", "", type.c_str(), "data", address.get(),
                                  is_read_only.get(), "strides", steps.get()));
}

bool has_array_interface(PyObject* object) {
  static PyObject* const name = intern("__array_interface__");
  // Pillow's property copies the whole image.
  return _PyType_Lookup(Py_TYPE(object), name) != nullptr ||
         (!PyType_Check(object) && find_attribute(object, name));
}

Array import_by_interface(PyObject* object, bool* copied) {
  if (!has_array_interface(object)) return {};
  const Ref converted =
      call(import_attribute("numpy", "asarray").get(), pack(Ref::borrow(object)).get());
  return import_memory(converted.get(), copied);
}

}  // namespace jiffy::python
