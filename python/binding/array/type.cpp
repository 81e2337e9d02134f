// The Array type: its life cycle, attributes, and conversions to Python's own types.
#include "binding/array/protocols.h"
#include "binding/binder.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "binding/module.h"
#include "core/transform.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {

PyTypeObject array_type;
SpareObjects spare_objects;

namespace {

void destroy(PyObject* self) {
  auto* object = reinterpret_cast<ArrayObject*>(self);
  if (object->weak_references != nullptr) PyObject_ClearWeakRefs(self);
  object->array.~Array();
  if (spare_objects.count < SpareObjects::capacity) {
    spare_objects.objects[spare_objects.count++] = object;
  } else {
    PyObject_Free(object);
  }
}

PyObject* refuse_construction(PyTypeObject* /*type*/, PyObject* /*args*/, PyObject* /*kwargs*/) {
  PyErr_SetString(PyExc_TypeError,
                  "Array: make arrays with jiffy.asarray, jiffy.zeros and the like");
  return nullptr;
}

Scalar only_element(const char* operation, const Array& x) {
  if (x.size() != 1) {
    fail<TypeError>(operation, ": only an array of one element converts, and this has shape ",
                    x.shape());
  }
  return x.item();
}

int to_bool(PyObject* self) {
  return guarded([&] {
    const Array& x = array_in(self);
    if (x.size() != 1) {
      fail<ValueError>("bool: the truth of an array of shape ", x.shape(),
                       " is ambiguous; use .any() or .all()");
    }
    return x.item<bool>() ? 1 : 0;
  });
}

PyObject* to_int(PyObject* self) {
  return guarded([&] {
    return Ref::steal(PyNumber_Long(to_number(only_element("int", array_in(self))).get()));
  });
}

PyObject* to_float(PyObject* self) {
  return guarded([&] {
    before_read("float", array_in(self));  // or math.exp(x) would silently drop a term
    return Ref::steal(PyNumber_Float(to_number(only_element("float", array_in(self))).get()));
  });
}

PyObject* to_index(PyObject* self) {
  return guarded([&] {
    const Array& x = array_in(self);
    if (x.ndim() != 0 || !is_integer(x.dtype())) {
      fail<TypeError>("only a 0-d integer array can stand for an integer, and this has shape ",
                      x.shape(), " and dtype ", x.dtype());
    }
    return to_number(x.item());
  });
}

Scalar item_at(const Array& x, PyObject* position) {
  if (PyTuple_Check(position) && PyTuple_GET_SIZE(position) == 0) return x.item();
  const Shape numbers = Caster<Dims>({"item", nullptr, {&position, 1}, 0}).value;
  if (numbers.size() == 1) return index(x.ndim() == 1 ? x : reshape(x, {-1}), {numbers[0]}).item();
  if (numbers.size() != x.ndim()) {
    fail<ValueError>("item: ", numbers.size(), " indices do not name an element of shape ",
                     x.shape());
  }
  return index(x, std::vector<Index>(numbers.begin(), numbers.end())).item();
}

// Writing to a copy would lose the values silently.
Array read_only(const Array& x) { return broadcast_to(x, x.shape()); }

// The real or imaginary parts of `self`. Those of a scalar are one.
ArrayResult parts_of(PyObject* self, const Array& parts) {
  return {is_scalar(self) ? wrap_like(self, parts) : wrap_array(read_only(parts))};
}

Shape byte_strides(const Array& x) {
  Shape strides = x.is_contiguous() ? contiguous_strides(x.shape()) : Shape(x.strides());
  for (int64_t& stride : strides) stride *= x.itemsize();
  return strides;
}

void bind_attributes(const Scope& type) {
  type.property("dtype", "The type of the elements.", [](const Array& x) { return x.dtype(); });
  type.property("shape", "The length of each axis.",
                [](const Array& x) -> Shape { return x.shape(); });
  type.property("ndim", "The number of axes.", [](const Array& x) -> int64_t { return x.ndim(); });
  type.property("size", "The number of elements.", [](const Array& x) { return x.size(); });
  type.property("itemsize", "Bytes per element.", [](const Array& x) { return x.itemsize(); });
  type.property("nbytes", "Bytes in all the elements.",
                [](const Array& x) { return x.size() * x.itemsize(); });
  type.property("strides", "The step along each axis, in bytes.",
                [](const Array& x) { return byte_strides(x); });
  type.property("device", "Always 'cpu'.", [](const Array& x) { return name_of(device_of(x)); });
  type.property("real", "A real array itself, or a read-only copy of the real parts.",
                [](const ArrayResult& self) {
                  const Array& x = array_in(self.get());
                  return is_complex(x.dtype()) ? parts_of(self.get(), real(x)) : self;
                });
  type.property("imag", "A read-only copy of the imaginary parts.", [](const ArrayResult& self) {
    return parts_of(self.get(), imag(array_in(self.get())));
  });
  type.property("flat",
                "The elements as a vector: a view if the strides allow one, or a read-only copy.",
                [](const Array& x) {
                  const Array flat = reshape(x, {-1});
                  return &storage_of(flat) == &storage_of(x) ? flat : read_only(flat);
                });
  type.property(
      "flags", "Its layout, and whether it may be written.",
      [](const ArrayResult& self) -> Typed<"Flags"> {
        const Array& x = array_in(self.get());
        const bool owns = &storage_of(x) == x.block() && storage_of(x).foreign == nullptr;
        return {call(import_attribute("jiffy._results", "Flags").get(),
                     pack(to_python(x.is_contiguous()), to_python(transpose(x).is_contiguous()),
                          to_python(x.is_writable() && !is_scalar(self.get())), to_python(owns))
                         .get())};
      });
}

void bind_conversions(const Scope& type) {
  type.def(
      "item(self, /, *position)",
      "The one element, or the one at a flat or a full position, as a Python number. No gradient "
      "flows through it.",
      [](const Array& x, const Typed<"_Shape">& position) { return item_at(x, position.get()); });
  type.def(
      "tolist(self, /)", "The elements as nested Python lists.",
      [](const Array& x) -> Typed<"Any"> { return {to_lists(x)}; });
  type.def(
      "tobytes(self, /)", "The elements' bytes, in row-major order.",
      [](const Array& x) -> Typed<"bytes"> { return {to_bytes(x)}; });
  type.def(
      "__complex__(self, /)", "The one element as a complex number.",
      [](const Array& x) -> Typed<"builtins.complex"> {
        before_read("complex", x);
        const Scalar value = only_element("complex", x);
        return {Ref::steal(PyComplex_FromDoubles(value.as<double>(), value.imag()))};
      });
}

}  // namespace

void bind_array_type(PyObject* module) {
  static PyNumberMethods number;
  number.nb_bool = to_bool;
  number.nb_int = to_int;
  number.nb_float = to_float;
  number.nb_index = to_index;

  PyTypeObject& type = array_type;
  Py_SET_REFCNT(&type, 1);
  type.tp_name = "jiffy.Array";
  type.tp_doc = "A strided, n-dimensional array with NumPy's semantics.";
  type.tp_basicsize = sizeof(ArrayObject);
  type.tp_flags = Py_TPFLAGS_DEFAULT;
  type.tp_weaklistoffset = offsetof(ArrayObject, weak_references);
  type.tp_new = refuse_construction;
  type.tp_dealloc = destroy;
  type.tp_hash = hash_scalar;
  type.tp_as_number = &number;
  type.tp_as_buffer = &array_buffer;
  set_operator_slots(type, number);
  set_indexing_slots(type);
  set_printing_slots(type);
  check(PyModule_AddType(module, &type));

  const Scope scope(&type);
  bind_attributes(scope);
  bind_conversions(scope);
  bind_array_protocols();
  bind_scalars(module);
}

}  // namespace jiffy::python
