#include "binding/exchange/numpy_and_buffers.h"

#include <bit>
#include <string_view>

#include "binding/array/object.h"
#include "binding/exchange/borrow_and_lend.h"
#include "binding/exchange/masks_and_units.h"
#include "binding/exchange/torch.h"
#include "core/element_access.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "jiffy/creation.h"

namespace jiffy::python {
namespace {

struct NumPy {
  PyTypeObject* ndarray = nullptr;
  PyTypeObject* generic = nullptr;
  PyTypeObject* dtype = nullptr;
  bool has_known_layout = false;
};

// Null until the program has imported NumPy.
const NumPy* numpy() {
  static NumPy types;
  if (types.dtype != nullptr) return &types;
  const Ref module = find_module("numpy");
  if (!module) return nullptr;
  const auto attribute = [&](const char* name) {
    return find_attribute(module.get(), intern(name));
  };
  const auto type = [&](const char* name) {
    Ref found = attribute(name);
    const bool is_builtin_type =
        found && PyType_Check(found.get()) &&
        std::string_view(reinterpret_cast<PyTypeObject*>(found.get())->tp_name)
            .starts_with("numpy.");
    return is_builtin_type ? reinterpret_cast<PyTypeObject*>(found.release()) : nullptr;
  };
  const Ref version = attribute("__version__");
  const std::string text = version ? text_of(version.get()) : "";
  const NumPy found{type("ndarray"), type("generic"), type("dtype"),
                    text.starts_with("1.") || text.starts_with("2.")};
  if (found.ndarray == nullptr || found.generic == nullptr || found.dtype == nullptr)
    return nullptr;
  types = found;
  return &types;
}

// The leading fields of NumPy's structs, which are part of the ABI of its versions 1 and 2. Reading
// them is several times cheaper than asking for a buffer.
struct NumPyDescriptor {
  PyObject base;
  PyTypeObject* scalar_type;
  char kind;
  char code;
  char byte_order;
};

struct NumPyArray {
  static constexpr int row_major = 0x1;
  static constexpr int writeable = 0x400;

  PyObject base;
  char* data;
  int ndim;
  Py_ssize_t* shape;
  Py_ssize_t* strides;
  PyObject* owner;
  NumPyDescriptor* descriptor;
  int flags;
};

// By the codes of the struct module, which NumPy shares.
std::optional<DType> dtype_for_code(char code) {
  // clang-format off
  switch (code) {
    case '?': return bool_;
    case 'b': return int8;
    case 'B': return uint8;
    case 'h': return int16;
    case 'H': return uint16;
    case 'i': return int32;
    case 'I': return uint32;
    case 'l': case 'q': case 'n': return int64;
    case 'L': case 'Q': case 'N': return uint64;
    case 'e': return float16;
    case 'f': return float32;
    case 'd': return float64;
    case 'F': return complex64;
    case 'D': return complex128;
    default: return {};
  }
  // clang-format on
}

// In the order of DType. No code means bfloat16.
constexpr const char* formats[] = {"?", "b", "h", "i", "l", "B",  "H", "I",
                                   "L", "e", "",  "f", "d", "Zf", "Zd"};
static_assert(sizeof(long) == 8 && std::endian::native == std::endian::little);

// NumPy has no bfloat16. The ml_dtypes package, which JAX uses, adds one.
bool is_bfloat16_type(const PyTypeObject* scalar_type) {
  return std::string_view(scalar_type->tp_name) == "ml_dtypes.bfloat16";
}

// Other packages' types reuse NumPy's codes, but are of kind 'V'.
std::optional<DType> dtype_for(const NumPyDescriptor& descriptor) {
  if (descriptor.kind != 'V') return dtype_for_code(descriptor.code);
  return is_bfloat16_type(descriptor.scalar_type) ? std::optional(bfloat16) : std::nullopt;
}

std::string_view format_of(const Py_buffer& view) {
  return view.format != nullptr ? view.format : "B";
}

std::optional<DType> dtype_for(const Py_buffer& view) {
  const std::string_view format = format_of(view);
  const std::string_view code = format.substr(format.find_first_of("@=<>!") == 0 ? 1 : 0);
  std::optional<DType> found = code.size() == 1 ? dtype_for_code(code[0]) : std::nullopt;
  if (code == "Zf" || code == "Zd") found = code == "Zf" ? complex64 : complex128;
  if (view.itemsize == 4 && found == int64) found = int32;  // 'l' in standard sizes
  if (view.itemsize == 4 && found == uint64) found = uint32;
  return found && itemsize_of(*found) == view.itemsize ? found : std::nullopt;
}

const int64_t* as_extents(const Py_ssize_t* values) {
  return reinterpret_cast<const int64_t*>(values);
}

Dims as_shape(const Py_ssize_t* extents, int ndim) {
  return {as_extents(extents), as_extents(extents) + ndim};
}

struct HeldObject final : ForeignMemory {
  explicit HeldObject(PyObject* held) : object(Ref::borrow(held)) {}
  Ref object;
};

[[noreturn]] void refuse_elements(PyObject* object, std::string_view format) {
  static PyObject* const dtype_name = intern("dtype");
  const Ref dtype = find_attribute(object, dtype_name);
  fail<TypeError>("asarray: Jiffy has no dtype for ", type_name(object), " elements of type ",
                  dtype ? text_of(dtype.get()) : std::string(format));
}

Array import_numpy(PyObject* object, bool* copied) {
  const auto& fields = *reinterpret_cast<NumPyArray*>(object);
  const std::optional<DType> dtype = dtype_for(*fields.descriptor);
  if (!dtype) refuse_elements(object, "");
  return import_elements(
      {fields.data, *dtype, as_shape(fields.shape, fields.ndim), as_extents(fields.strides),
       (fields.flags & NumPyArray::writeable) != 0, fields.descriptor->byte_order == '>'},
      std::make_unique<HeldObject>(object), copied);
}

Array import_buffer(PyObject* object, bool* copied) {
  auto held = std::make_unique<HeldBuffer>(object, PyBUF_RECORDS_RO);
  const Py_buffer& view = held->view;
  const std::string_view format = format_of(view);
  const std::optional<DType> dtype = dtype_for(view);
  if (!dtype && has_dlpack(object)) return import_by_dlpack(object, copied);  // as MLX's bfloat16
  if (!dtype) refuse_elements(object, format);
  return import_elements(
      {view.buf, *dtype, as_shape(view.shape, view.ndim), as_extents(view.strides),
       view.readonly == 0, format.starts_with('>') || format.starts_with('!')},
      std::move(held), copied);
}

// None unless the program has imported the package.
Ref bfloat16_for_numpy() {
  static PyObject* const name = intern("bfloat16");
  const Ref module = find_module("ml_dtypes");
  return module ? find_attribute(module.get(), name) : Ref();
}

// A scalar must not change, so it lends a copy.
Ref to_lend(const char* operation, PyObject* array) {
  before_export(operation, array_in(array));
  return is_scalar(array) ? wrap_array(copy(array_in(array))) : Ref::borrow(array);
}

// Something that NumPy can make an array from.
Ref memory_for_numpy(PyObject* object, bool will_convert) {
  if (array_in(object).dtype() != bfloat16) return Ref::steal(PyMemoryView_FromObject(object));
  const Array x = array_in(to_lend("__array__", object).get());
  if (const Ref type = bfloat16_for_numpy()) {
    const Ref bits = call(import_attribute("numpy", "asarray").get(),
                          pack(wrap(lend_as(x, uint16, x.shape(), x.strides()))).get());
    return Ref::steal(PyObject_CallMethod(bits.get(), "view", "O", type.get()));
  }
  if (will_convert) return wrap_array(astype(x, float32));
  fail<TypeError>("__array__: NumPy has no bfloat16; use astype first, or import ml_dtypes");
}

void check_layout_request(const Py_buffer& view, int flags) {
  const auto asks = [&](int request) { return (flags & request) == request; };
  const char order = !asks(PyBUF_STRIDES) || asks(PyBUF_C_CONTIGUOUS) ? 'C'
                     : asks(PyBUF_F_CONTIGUOUS)                       ? 'F'
                     : asks(PyBUF_ANY_CONTIGUOUS)                     ? 'A'
                                                                      : '\0';
  const char* problem = nullptr;
  if (order != '\0' && PyBuffer_IsContiguous(&view, order) == 0) problem = "not contiguous";
  if (asks(PyBUF_WRITABLE) && view.readonly != 0) problem = "read-only";
  if (problem == nullptr) return;
  PyErr_Format(PyExc_BufferError, "buffer: the array is %s; pass a copy", problem);
  throw PythonError();
}

int export_buffer(PyObject* self, Py_buffer* view, int flags) {
  view->obj = nullptr;
  return guarded([&] {
    Ref lent = to_lend("buffer", self);
    const Array& x = array_in(lent.get());
    if (x.dtype() == bfloat16) {
      fail<TypeError>("buffer: the buffer protocol has no bfloat16; use astype first");
    }
    refuse_misreading_by_torch(x, flags);
    const int ndim = x.ndim();
    auto dims = std::make_unique<Py_ssize_t[]>(2 * static_cast<size_t>(ndim));
    for (int i = 0; i < ndim; ++i) {
      dims[i] = x.shape()[i];
      dims[ndim + i] = x.strides()[i] * x.itemsize();
    }
    *view = {.buf = bytes_of(x),
             .obj = nullptr,
             .len = x.size() * x.itemsize(),
             .itemsize = x.itemsize(),
             .readonly = x.is_writable() ? 0 : 1,
             .ndim = ndim,
             .format = const_cast<char*>(formats[detail::ordinal(x.dtype())]),
             .shape = ndim > 0 ? dims.get() : nullptr,
             .strides = ndim > 0 ? dims.get() + ndim : nullptr,
             .suboffsets = nullptr,
             .internal = nullptr};
    check_layout_request(*view, flags);
    if ((flags & PyBUF_FORMAT) == 0) view->format = nullptr;
    if ((flags & PyBUF_STRIDES) != PyBUF_STRIDES) view->strides = nullptr;
    if ((flags & PyBUF_ND) == 0) {
      view->shape = nullptr;
      view->ndim = 1;
    }
    begin_export(x);
    view->internal = dims.release();
    view->obj = lent.release();
    return 0;
  });
}

void release_buffer(PyObject* self, Py_buffer* view) {
  end_export(array_in(self));
  delete[] static_cast<Py_ssize_t*>(view->internal);
}

}  // namespace

PyBufferProcs array_buffer = {export_buffer, release_buffer};

bool is_numpy_array(PyObject* object) {
  const NumPy* types = PyObject_CheckBuffer(object) != 0 ? numpy() : nullptr;
  return types != nullptr && PyObject_TypeCheck(object, types->ndarray);
}

bool is_plain_numpy_array(PyObject* object) {
  const NumPy* types = PyObject_CheckBuffer(object) != 0 ? numpy() : nullptr;
  return types != nullptr && Py_IS_TYPE(object, types->ndarray);
}

bool is_numpy_scalar(PyObject* object) {
  const NumPy* types = PyObject_CheckBuffer(object) != 0 ? numpy() : nullptr;
  return types != nullptr && !Py_IS_TYPE(object, types->ndarray) &&
         PyObject_TypeCheck(object, types->generic);
}

bool is_numpy_number(PyObject* object) {
  if (!is_numpy_scalar(object)) return false;
  if (is_bfloat16_type(Py_TYPE(object))) return true;
  const HeldBuffer held(object, PyBUF_RECORDS_RO);
  return held.view.ndim == 0 && dtype_for(held.view);
}

Scalar numpy_scalar_value(PyObject* object) {
  if (is_bfloat16_type(Py_TYPE(object))) {
    return Scalar(PyFloat_AS_DOUBLE(Ref::steal(PyNumber_Float(object)).get())).with_dtype(bfloat16);
  }
  const HeldBuffer held(object, PyBUF_RECORDS_RO);
  const std::optional<DType> dtype = dtype_for(held.view);
  if (!dtype || held.view.ndim != 0) refuse_elements(object, format_of(held.view));
  return load_scalar(*dtype, held.view.buf);
}

Ref numpy_dtype_name(PyObject* object) {
  const NumPy* types = numpy();
  if (types == nullptr) return {};
  Ref dtype = Ref::borrow(object);
  if (PyType_Check(object)) {
    if (PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(object), types->generic) == 0) return {};
    dtype = Ref::steal(PyObject_CallOneArg(reinterpret_cast<PyObject*>(types->dtype), object));
  }
  if (!PyObject_TypeCheck(dtype.get(), types->dtype)) return {};
  // Its `name` is computed in Python, and takes microseconds.
  if (types->has_known_layout) {
    const std::optional<DType> known = dtype_for(*reinterpret_cast<NumPyDescriptor*>(dtype.get()));
    if (known) return Ref::steal(PyUnicode_FromString(name_of(*known)));
  }
  return Ref::steal(PyObject_GetAttrString(dtype.get(), "name"));
}

Array import_memory(PyObject* object, bool* copied) {
  refuse_lost_meaning(object);
  if (PyObject_CheckBuffer(object) == 0 || PyBytes_Check(object)) return {};
  if (is_numpy_array(object) && numpy()->has_known_layout) return import_numpy(object, copied);
  return import_buffer(object, copied);
}

const void* packed_numpy_elements(PyObject* object, DType dtype, Dims shape) {
  if (!is_plain_numpy_array(object) || !numpy()->has_known_layout) return nullptr;
  const auto& fields = *reinterpret_cast<NumPyArray*>(object);
  const bool matches =
      (fields.flags & NumPyArray::row_major) != 0 && fields.descriptor->byte_order != '>' &&
      dtype_for(*fields.descriptor) == dtype && as_shape(fields.shape, fields.ndim) == shape;
  return matches ? fields.data : nullptr;
}

Ref to_numpy(PyObject* array, PyObject* dtype, PyObject* copy) {
  const Ref memory = memory_for_numpy(array, dtype != Py_None && copy != Py_False);
  return call(import_attribute("jiffy._numpy_interop", "from_memory").get(),
              pack(memory, Ref::borrow(dtype), Ref::borrow(copy)).get());
}

Ref numpy_dtype(DType dtype) {
  const Ref type =
      dtype == bfloat16 ? bfloat16_for_numpy() : Ref::steal(PyUnicode_FromString(name_of(dtype)));
  if (!type) {
    PyErr_SetString(PyExc_AttributeError, "NumPy has no bfloat16");
    throw PythonError();
  }
  return call(import_attribute("numpy", "dtype").get(), pack(type).get());
}

}  // namespace jiffy::python
