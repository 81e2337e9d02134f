#include "binding/array/protocols.h"

#include "binding/binder.h"
#include "binding/exchange/masks_and_units.h"
#include "binding/exchange/numpy_and_buffers.h"

namespace jiffy::python {
namespace {

// An operator with NumPy's value on its left reaches us as (ufunc, "__call__", left, right). It
// gives a Jiffy array, as it would the other way round. Anything else is NumPy's own work.
PyObject* take_over_ufunc(PyObject* /*self*/, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    static PyObject* operators = nullptr;
    static PyObject* product = nullptr;
    static PyObject* run_in_numpy = nullptr;
    if (run_in_numpy == nullptr) {
      operators = import_attribute("jiffy._numpy_interop", "OPERATORS").release();
      product = import_attribute("jiffy._core", "matmul").release();
      run_in_numpy = import_attribute("jiffy._numpy_interop", "run_ufunc").release();
    }
    PyObject* const* items = PySequence_Fast_ITEMS(arguments);
    const bool is_plain_call = PyTuple_GET_SIZE(arguments) == 4 &&
                               (keywords == nullptr || PyDict_GET_SIZE(keywords) == 0) &&
                               PyUnicode_Check(items[1]) &&
                               PyUnicode_CompareWithASCIIString(items[1], "__call__") == 0;
    if (is_plain_call && (is_numpy_array(items[2]) || is_numpy_scalar(items[2]))) {
      PyObject* function = PyDict_GetItem(operators, items[0]);
      if (function == product) refuse_lost_mask(items[2]);
      if (function != nullptr && !has_own_arithmetic(items[2]))
        return Ref::steal(PyObject_Vectorcall(function, items + 2, 2, nullptr));
    }
    return call(run_in_numpy, arguments, keywords);
  });
}

PyObject* run_torch_function(PyObject* /*type*/, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    return call(import_attribute("jiffy._torch_interop", "run_function").get(), arguments,
                keywords);
  });
}

PyMethodDef hook(const char* name, PyCFunctionWithKeywords function, const char* doc) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(function)),
          METH_VARARGS | METH_KEYWORDS, doc};
}

void add_hook(const PyMethodDef& method, PyObject* descriptor) {
  check(PyDict_SetItemString(array_type.tp_dict, method.ml_name, Ref::steal(descriptor).get()));
}

}  // namespace

void bind_array_protocols() {
  const Scope type(&array_type);
  type.def(
      "__array__(self, /, dtype=None, copy=None)", "A NumPy array that shares the elements.",
      [](const Typed<"Array">& self, const Typed<"Any">& dtype,
         const Typed<"builtins.bool | None">& copy) -> Typed<"Any"> {
        return {to_numpy(self.get(), dtype.get(), copy.get())};
      });
  // Without this, Matplotlib takes a matrix for a list of rows, and plots those for its columns.
  type.def(
      "to_numpy(self, /)", "A NumPy array that shares the elements, as numpy.asarray gives.",
      [](const ArrayResult& self) -> Typed<"Any"> {
        return {to_numpy(self.get(), Py_None, Py_None)};
      });
  type.property(
      "__numpy_dtype__", "NumPy's equivalent of the dtype.", [](const Array& x) -> Typed<"Any"> {
        return {Ref::steal(PyObject_GetAttrString(wrap(x.dtype()).get(), "__numpy_dtype__"))};
      });
  type.property(
      "__array_interface__", "NumPy's description of the memory, in version 3.",
      [](const ArrayResult& self) -> Typed<"dict[str, Any]"> {
        return {array_interface(self.get())};
      });
  static PyMethodDef array_ufunc = hook("__array_ufunc__", take_over_ufunc,
                                        "Lets `numpy_value * jiffy_array` give a Jiffy array.");
  static PyMethodDef torch_function =
      hook("__torch_function__", run_torch_function, "Lets PyTorch's functions take the array.");
  add_hook(array_ufunc, PyDescr_NewMethod(&array_type, &array_ufunc));
  add_hook(torch_function, PyDescr_NewClassMethod(&array_type, &torch_function));
  PyType_Modified(&array_type);
}

}  // namespace jiffy::python
