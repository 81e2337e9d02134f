// Pickling and copying arrays.
#include "binding/binder.h"
#include "binding/exchange/borrow_and_lend.h"
#include "binding/module.h"
#include "core/transform.h"
#include "jiffy/creation.h"
#include "ops/transfers.h"

namespace jiffy::python {
namespace {

// The first protocol that can carry memory out of band.
constexpr int64_t buffer_protocol = 5;

PyObject* unpickle_function = nullptr;

// A scalar that has been hashed may be in a dict or a set, so its copies stay scalars.
bool is_key(const ArrayResult& self) { return role_of(self.get()) == Role::key; }

ArrayResult copied(const ArrayResult& self) {
  const Role role = role_of(self.get());
  return {wrap_as(role == Role::scalar ? Role::array : role, copy(array_in(self.get())))};
}

// Stored pickles name `_unpickle_array` and pass these arguments. Both stay as they are.
Tuple reduction(const ArrayResult& self, Ref (*to_data)(const Array&)) {
  const Array& x = array_in(self.get());
  if (is_key(self))
    return {pack(import_attribute("operator", "getitem"), pack(wrap_array(x), pack()))};
  const Ref name = to_python(name_of(x.dtype()));
  const Ref shape = to_python(x.shape());
  const Ref data = to_data(x);
  return {pack(Ref::borrow(unpickle_function), is_weak(x.dtype())
                                                   ? pack(name, shape, data, to_python(true))
                                                   : pack(name, shape, data))};
}

// As plain bytes, since the buffer protocol has no bfloat16.
Ref to_pickle_buffer(const Array& x) {
  before_read("pickle", x);
  const Array packed = download("pickle", x, x.dtype());
  const Ref bytes = wrap(lend_as(packed, uint8, {x.size() * x.itemsize()}, {1}));
  return Ref::steal(PyPickleBuffer_FromObject(bytes.get()));
}

Array unpickle(DType dtype, Dims shape, PyObject* data) {
  const int64_t size = checked_element_count("pickle", shape, dtype) * itemsize_of(dtype);
  auto held = std::make_unique<HeldBuffer>(data, PyBUF_C_CONTIGUOUS);
  const Py_buffer& view = held->view;
  if (view.len != size) {
    fail<ValueError>("pickle: expected ", size, " bytes for shape ", shape, " of ", dtype, ", got ",
                     view.len);
  }
  if (!PyBytes_CheckExact(data) && !PyByteArray_CheckExact(data)) {
    bool copied = false;
    const ForeignElements elements{view.buf, dtype, shape, nullptr, view.readonly == 0};
    return import_elements(elements, std::move(held), &copied);
  }
  // These two are what came in band. An array over them could be read-only, and would be copied
  // whenever `grad` saved it, for the rest of its life.
  Array result = staging_array("pickle", dtype, shape);
  stage_bytes(result, view.buf, {size}, {1});
  return result;
}

}  // namespace

void bind_pickling(PyObject* module) {
  const Scope type(&array_type);
  type.def("__copy__(self, /)", "A copy.", [](const ArrayResult& self) { return copied(self); });
  type.def("__deepcopy__(self, memo, /)", "A copy.",
           [](const ArrayResult& self, const Typed<"object">&) { return copied(self); });
  type.def("__reduce__(self, /)", "Pickles the elements of this view alone.",
           [](const ArrayResult& self) { return reduction(self, to_bytes); });
  type.def("__reduce_ex__(self, protocol, /)",
           "The same. From protocol 5 on, the elements can travel out of band, without a copy.",
           [](const ArrayResult& self, int64_t protocol) {
             return reduction(self, protocol < buffer_protocol ? to_bytes : to_pickle_buffer);
           });
  Scope(module).def("_unpickle_array(dtype, shape, data, weak=False, /)",
                    "Rebuilds a pickled array.",
                    [](DType dtype, Dims shape, const Typed<"object">& data, bool weak) {
                      if (weak && dtype != float64 && dtype != complex128)
                        fail<ValueError>("pickle: ", dtype, " cannot be weak");
                      if (weak) dtype = is_complex(dtype) ? weak_complex128 : weak_float64;
                      return ArrayResult{wrap_array(unpickle(dtype, shape, data.get()))};
                    });
  unpickle_function = Ref::steal(PyObject_GetAttrString(module, "_unpickle_array")).release();
}

}  // namespace jiffy::python
