// Pickling and copying arrays.
#include "binding/binder.h"
#include "binding/exchange/sharing.h"
#include "binding/subjects.h"
#include "core/transform.h"
#include "jiffy/creation.h"
#include "ops/strided.h"

namespace jiffy::python {
namespace {

// The first protocol that can carry memory out of band.
constexpr int64_t buffer_protocol = 5;

PyObject* unpickle_function = nullptr;

// Stored pickles name `_unpickle_array` and pass these three arguments. Both stay as they are.
Tuple reduction(const Array& x, const Ref& data) {
  return {pack(Ref::borrow(unpickle_function),
               pack(to_python(name_of(x.dtype())), to_python(x.shape()), data))};
}

// As plain bytes, since the buffer protocol has no bfloat16.
Ref to_pickle_buffer(const Array& x) {
  before_export("pickle", x);
  const Array packed = x.is_contiguous() ? x : copy(x);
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
  Array result = empty(shape, dtype);
  copy_elements({bytes_of(result), uint8, {size}, {1}},
                {static_cast<std::byte*>(view.buf), uint8, {size}, {1}});
  return result;
}

}  // namespace

void bind_pickling(PyObject* module) {
  const Scope type(&array_type);
  type.def("__copy__(self, /)", "A copy.", [](const Array& x) { return copy(x); });
  type.def("__deepcopy__(self, memo, /)", "A copy.",
           [](const Array& x, const Typed<"object">&) { return copy(x); });
  type.def("__reduce__(self, /)", "Pickles the elements of this view alone.",
           [](const Array& x) { return reduction(x, to_bytes(x)); });
  type.def("__reduce_ex__(self, protocol, /)",
           "The same. From protocol 5 on, the elements can travel out of band, without a copy.",
           [](const Array& x, int64_t protocol) {
             return reduction(x, protocol < buffer_protocol ? to_bytes(x) : to_pickle_buffer(x));
           });
  Scope(module).def("_unpickle_array(dtype, shape, data, /)", "Rebuilds a pickled array.",
                    [](DType dtype, Dims shape, const Typed<"object">& data) {
                      return unpickle(dtype, shape, data.get());
                    });
  unpickle_function = Ref::steal(PyObject_GetAttrString(module, "_unpickle_array")).release();
}

}  // namespace jiffy::python
