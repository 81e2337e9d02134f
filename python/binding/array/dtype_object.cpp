#include "binding/array/dtype_object.h"

#include <string_view>

#include "binding/array/conversion.h"
#include "binding/binder.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "binding/module.h"

namespace jiffy::python {
namespace {

using DTypeBox = Box<DType>;

PyObject* dtype_objects[detail::dtype_count] = {};

constexpr std::pair<std::string_view, DType> aliases[] = {
    {"float", float64},      {"double", float64}, {"single", float32}, {"half", float16},
    {"int", int64},          {"bool_", bool_},    {"?", bool_},        {"i1", int8},
    {"i2", int16},           {"i4", int32},       {"i8", int64},       {"u1", uint8},
    {"u2", uint16},          {"u4", uint32},      {"u8", uint64},      {"f2", float16},
    {"f4", float32},         {"f8", float64},     {"f", float32},      {"d", float64},
    {"complex", complex128}, {"c8", complex64},   {"c16", complex128}, {"b1", bool_}};

std::optional<DType> dtype_named(PyObject* text) {
  std::string name = text_of(text);
  if (name.size() > 1 && name.find_first_of("<=|") == 0) name.erase(0, 1);  // our byte order
  for (int i = 0; i < detail::dtype_count; ++i) {
    if (name == detail::dtype_infos[i].name) return static_cast<DType>(i);
  }
  for (const auto& [alias, dtype] : aliases) {
    if (name == alias) return dtype;
  }
  return {};
}

PyObject* compare(PyObject* self, PyObject* other, int operation) {
  return guarded([&] {
    const std::optional<DType> theirs = find_dtype(other);
    if (!theirs || (operation != Py_EQ && operation != Py_NE))
      return Ref::borrow(Py_NotImplemented);
    return to_python((DTypeBox::value_in(self) == theirs) == (operation == Py_EQ));
  });
}

Py_hash_t hash(PyObject* self) {  // that of its name, which it equals
  return guarded([&] { return PyObject_Hash(to_python(name_of(DTypeBox::value_in(self))).get()); });
}

PyObject* str(PyObject* self) { return PyUnicode_FromString(name_of(DTypeBox::value_in(self))); }

PyObject* repr(PyObject* self) {
  return PyUnicode_FromFormat("jiffy.%s", name_of(DTypeBox::value_in(self)));
}

PyObject* make_array(PyObject* self, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    const DType dtype = DTypeBox::value_in(self);
    if (PyTuple_GET_SIZE(arguments) != 1 || (keywords != nullptr && PyDict_Size(keywords) > 0)) {
      fail<TypeError>(dtype, ": takes exactly one positional argument");
    }
    return wrap(to_array(PyTuple_GET_ITEM(arguments, 0), {.dtype = dtype, .copy = true}));
  });
}

}  // namespace

Ref wrap(DType dtype) { return Ref::borrow(dtype_objects[detail::ordinal(dtype)]); }

bool is_dtype(PyObject* object) { return Py_IS_TYPE(object, DTypeBox::type); }

std::optional<DType> find_dtype(PyObject* object) {
  if (is_dtype(object)) return DTypeBox::value_in(object);
  if (PyUnicode_Check(object)) return dtype_named(object);
  if (object == reinterpret_cast<PyObject*>(&PyFloat_Type)) return float64;
  if (object == reinterpret_cast<PyObject*>(&PyComplex_Type)) return complex128;
  if (object == reinterpret_cast<PyObject*>(&PyLong_Type)) return int64;
  if (object == reinterpret_cast<PyObject*>(&PyBool_Type)) return bool_;
  if (PyType_Check(object)) {
    static PyObject* const stands_for = intern("_jiffy_dtype");  // See _element_types.py.
    PyObject* dtype = _PyType_Lookup(reinterpret_cast<PyTypeObject*>(object), stands_for);
    if (dtype != nullptr && is_dtype(dtype)) return DTypeBox::value_in(dtype);
  }
  const Ref name = numpy_dtype_name(object);
  return name ? dtype_named(name.get()) : std::nullopt;
}

void bind_dtypes(PyObject* module) {
  Scope type = DTypeBox::define(
      module, "jiffy.DType", "The type of an array's elements. Calling one converts a value.",
      {slot(Py_tp_richcompare, compare), slot(Py_tp_hash, hash), slot(Py_tp_str, str),
       slot(Py_tp_repr, repr), slot(Py_tp_call, make_array)});
  type.property("name", "NumPy's name for it.", [](DType dtype) { return name_of(dtype); });
  type.property("itemsize", "Bytes per element.", [](DType dtype) { return itemsize_of(dtype); });
  type.property(
      "type", "NumPy's class for one element, which converts a value when called.",
      [](const Typed<"DType">& self) -> Typed<"Any"> {
        return {call(import_attribute("jiffy._element_types", "element_type").get(),
                     pack(self.object).get())};
      });
  type.property("kind", "NumPy's letter for its kind: b, i, u, f or c.",
                [](DType dtype) { return std::string(1, kind_letter(dtype)); });
  type.property(
      "char", "NumPy's letter for it.", [](DType dtype) -> Typed<"str"> {
        return {Ref::steal(PyObject_GetAttrString(numpy_dtype(dtype).get(), "char"))};
      });
  type.property("byteorder", "'=' for this machine's order, or '|' for a single byte.",
                [](DType dtype) { return itemsize_of(dtype) == 1 ? "|" : "="; });
  // NumPy takes any object with one of these attributes as a dtype.
  const auto as_numpy = [](DType dtype) -> Typed<"Any"> { return {numpy_dtype(dtype)}; };
  type.property("dtype", "NumPy's equivalent.", as_numpy);
  type.property("__numpy_dtype__", "NumPy's equivalent.", as_numpy);
  type.def("__reduce__(self, /)", "Pickles by name.", [](DType dtype) { return name_of(dtype); });

  for (int i = 0; i < detail::dtype_count; ++i) {
    const auto dtype = static_cast<DType>(i);
    dtype_objects[i] = DTypeBox::make(dtype).release();
    check(PyModule_AddObjectRef(module, name_of(dtype), dtype_objects[i]));
  }
}

}  // namespace jiffy::python
