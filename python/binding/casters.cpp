#include "binding/casters.h"

#include "binding/exchange/masks_and_units.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "binding/functions/generator.h"
#include "core/thread_state.h"
#include "core/transform.h"
#include "ops/random/generator.h"
#include "ops/transfers.h"

namespace jiffy::python {
namespace {

std::string subject_of(const Argument& argument) {
  if (argument.names == nullptr) return "an operand";
  return join({"argument '", text_of(argument.names[argument.position]), "'"});
}

[[noreturn]] void refuse_value(const Argument& argument, PyObject* value, const char* expected) {
  fail<TypeError>(argument.function, ": ", subject_of(argument), " must be ", expected, ", got ",
                  type_name(value));
}

// A list or another library's array goes to the device that the call's arrays, or its generator,
// are on.
Array beside_the_others(const Argument& argument, Array converted) {
  for (PyObject* other : argument.all) {
    if (other != nullptr && is_array(other) && !is_on_host(array_in(other))) [[unlikely]] {
      return moved_beside(array_in(other), converted);
    }
  }
  PyObject* self = argument.all.empty() ? nullptr : argument.all[0];
  if (self == nullptr || !Py_IS_TYPE(self, GeneratorBox::type)) return converted;
  return to_device(converted, device_of(GeneratorBox::value_in(self)));
}

}  // namespace

void Argument::refuse(const char* expected) const { refuse_value(*this, object(), expected); }

Array Argument::converted(PyObject* value) const {
  if (is_numpy_array(value)) return beside_the_others(*this, to_array(value));
  if (!is_array_like(value) && (PySequence_Check(value) == 0 || PyUnicode_Check(value))) {
    refuse_value(*this, value, "an array, a number or a sequence of them");
  }
  return beside_the_others(*this, to_array(value, {.python_float = weak_float64}));
}

int64_t integer_argument(const Argument& argument, PyObject* value, const char* expected) {
  if (!PyLong_CheckExact(value) && (PyIndex_Check(value) == 0 || PyBool_Check(value))) {
    refuse_value(argument, value, expected);
  }
  if (!PyLong_CheckExact(value) && is_numpy_array(value)) {
    refuse_lost_meaning(value);
    note_read(argument.function);
  }
  int overflow = 0;
  const int64_t result = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (result == -1 && PyErr_Occurred() != nullptr) throw PythonError();
  if (overflow != 0) fail<ValueError>(argument.function, ": ", subject_of(argument), " is too big");
  return result;
}

Caster<double>::Caster(const Argument& argument) {
  const PyNumberMethods* number = Py_TYPE(argument.object())->tp_as_number;
  if (number == nullptr || (number->nb_float == nullptr && number->nb_index == nullptr)) {
    argument.refuse("a number");
  }
  if (is_array(argument.object())) before_read(argument.function, array_in(argument.object()));
  if (is_numpy_array(argument.object())) {
    refuse_lost_meaning(argument.object());
    note_read(argument.function);
  }
  value = PyFloat_AsDouble(argument.object());
  if (value == -1 && PyErr_Occurred() != nullptr) throw PythonError();
}

bool Caster<bool>::read(const Argument& argument) {
  Scalar scalar;
  if (!to_scalar(argument.object(), scalar)) argument.refuse("True or False");
  return scalar.as<bool>();
}

Caster<std::string>::Caster(const Argument& argument) {
  if (!PyUnicode_Check(argument.object())) argument.refuse("a string");
  value = text_of(argument.object());
}

Caster<Scalar>::Caster(const Argument& argument) {
  if (to_scalar(argument.object(), value)) return;
  if (!is_array(argument.object()) && !is_numpy_array(argument.object()))
    argument.refuse("a number");
  const Array x = to_array(argument.object());
  if (x.ndim() != 0) argument.refuse("a single number");
  before_read(argument.function, x);
  value = x.item();
}

Caster<DType>::Caster(const Argument& argument) {
  const std::optional<DType> dtype = find_dtype(argument.object());
  if (!dtype) {
    fail<TypeError>(argument.function, ": ", text_of(argument.object()),
                    " is not one of Jiffy's dtypes: bool, int8 to int64, uint8 to uint64, float16, "
                    "bfloat16, float32, float64, complex64 and complex128");
  }
  value = *dtype;
}

Operand Caster<Operand>::read(const Argument& argument) {
  if (Scalar scalar; to_scalar(argument.object(), scalar)) return scalar;
  if (opts_out_of_ufuncs(argument.object()))
    argument.refuse("an array or a number, and take part in ufuncs");
  return converted = argument.converted(argument.object());
}

Caster<std::span<const Array>>::Caster(const Argument& argument) {
  PyObject* sequence = argument.object();
  if (!PyList_Check(sequence) && !PyTuple_Check(sequence)) {
    if (PySequence_Check(sequence) == 0) argument.refuse("a sequence of arrays");
    check(PySequence_Size(sequence));
  }
  // Converting an item can run code that changes a list, so any such item takes a tuple first.
  const Ref items = Ref::steal(PySequence_Fast(sequence, "expected a sequence of arrays"));
  const std::span<PyObject* const> objects(PySequence_Fast_ITEMS(items.get()),
                                           PySequence_Fast_GET_SIZE(items.get()));
  if (std::all_of(objects.begin(), objects.end(), is_array)) {
    for (PyObject* object : objects) value.push_back(array_in(object));
    return;
  }
  const Ref fixed = Ref::steal(PySequence_Tuple(items.get()));
  const std::span<PyObject* const> parts(PySequence_Fast_ITEMS(fixed.get()),
                                         PyTuple_GET_SIZE(fixed.get()));
  for (PyObject* part : parts) value.push_back(to_array(part, {.python_float = weak_float64}));
}

Caster<Dims>::Caster(const Argument& argument) {
  constexpr auto expected = "an integer or a sequence of integers";
  PyObject* object = argument.object();
  Ref items;
  if (!PyTuple_Check(object)) {
    const bool is_one =
        PyLong_Check(object) || PySequence_Check(object) == 0 || PyUnicode_Check(object) ||
        ((is_array(object) || is_numpy_array(object)) && to_array(object).ndim() == 0);
    if (is_one) {
      value.push_back(integer_argument(argument, object, expected));
      return;
    }
    if (check(PySequence_Size(object)) > max_ndim) {
      fail<ValueError>(argument.function, ": ", subject_of(argument), " exceeds the limit of ",
                       max_ndim, " dimensions");
    }
    if (is_numpy_array(object)) note_read(argument.function);
    items = Ref::steal(PySequence_Tuple(object));
    object = items.get();
  }
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(object); ++i) {
    value.push_back(integer_argument(argument, PyTuple_GET_ITEM(object, i), expected));
  }
}

void Caster<DeviceArgument>::check_is_cpu(const Argument& argument) {
  const std::string device = text_of(argument.object());
  if (device != "cpu") {
    fail<ValueError>(argument.function, ": the only device is 'cpu', got '", device, "'");
  }
}

void Caster<RowMajor>::check_order(const Argument& argument) {
  const std::string order = text_of(argument.object());
  if (order != "C" && order != "A" && order != "K") {
    fail<ValueError>(argument.function, ": new arrays are row-major, so order cannot be '", order,
                     "'; transpose one instead");
  }
}

Ref make_named_tuple(const char* name, PyTypeObject*& type, const std::vector<Array>& arrays) {
  if (type == nullptr) {
    type = reinterpret_cast<PyTypeObject*>(import_attribute("jiffy._results", name).release());
  }
  return Ref::steal(PyTuple_Type.tp_new(type, pack(to_python(arrays)).get(), nullptr));
}

Ref to_python(const Shape& shape) {
  return make_tuple(shape.size(), [&](Py_ssize_t i) { return to_python(shape[i]); });
}

Ref to_python(const std::vector<Array>& arrays) {
  return make_tuple(std::ssize(arrays), [&](Py_ssize_t i) { return wrap(arrays[i]); });
}

}  // namespace jiffy::python
