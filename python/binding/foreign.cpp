#include "foreign.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "array_object.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "core/watcher.h"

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

// Converts to strides in elements. Fails if the elements are not all aligned.
bool element_geometry(const void* data, int ndim, const Py_ssize_t* extents,
                      const Py_ssize_t* byte_strides, DType dtype, Shape& shape, Shape& strides) {
  const int shift = std::countr_zero(static_cast<uint64_t>(itemsize_of(dtype)));
  auto bits = reinterpret_cast<uintptr_t>(data) & (alignment_of(dtype) - 1);
  for (int i = 0; i < ndim; ++i) {
    shape.push_back(extents[i]);
    if (byte_strides == nullptr) continue;
    const int64_t stride = extents[i] > 1 ? byte_strides[i] : 0;
    strides.push_back(stride >> shift);
    bits |= static_cast<uintptr_t>(stride);
  }
  if (byte_strides == nullptr) strides = contiguous_strides(shape);
  return (bits & (itemsize_of(dtype) - 1)) == 0;
}

// Arrays are freed only with the interpreter's lock held: it is released just for kernels, whose
// operands their caller keeps alive.
struct HeldObject final : ForeignMemory {
  explicit HeldObject(PyObject* held) : object(Ref::borrow(held)) {}
  Ref object;
};

struct HeldBuffer final : ForeignMemory {
  explicit HeldBuffer(PyObject* object) {
    check(PyObject_GetBuffer(object, &view, PyBUF_RECORDS_RO));
  }
  ~HeldBuffer() override { PyBuffer_Release(&view); }

  std::string_view format() const { return view.format != nullptr ? view.format : "B"; }
  bool is_big_endian() const { return format().starts_with('>') || format().starts_with('!'); }

  std::optional<DType> dtype() const {
    const std::string_view code = format().substr(format().find_first_of("@=<>!") == 0 ? 1 : 0);
    std::optional<DType> found = code.size() == 1 ? dtype_for_code(code[0]) : std::nullopt;
    if (code == "Zf" || code == "Zd") found = code == "Zf" ? complex64 : complex128;
    if (view.itemsize == 4 && found == int64) found = int32;  // 'l' in standard sizes
    if (view.itemsize == 4 && found == uint64) found = uint32;
    return found && itemsize_of(*found) == view.itemsize ? found : std::nullopt;
  }

  Py_buffer view;
};

[[noreturn]] void refuse_elements(PyObject* object, std::string_view format) {
  static PyObject* const dtype_name = intern("dtype");
  const Ref dtype = find_attribute(object, dtype_name);
  fail<TypeError>("asarray: Jiffy has no dtype for ", type_name(object), " elements of type ",
                  dtype ? text_of(dtype.get()) : std::string(format));
}

Array try_numpy_fields(PyObject* object) {
  const auto& fields = *reinterpret_cast<NumPyArray*>(object);
  const std::optional<DType> dtype = dtype_for_code(fields.descriptor->code);
  if (!dtype || fields.descriptor->kind == 'V') refuse_elements(object, "");
  Shape shape;
  Shape strides;
  if (fields.descriptor->byte_order == '>' ||
      !element_geometry(fields.data, fields.ndim, fields.shape, fields.strides, *dtype, shape,
                        strides)) {
    return {};
  }
  return wrap_foreign(fields.data, *dtype, shape, strides,
                      (fields.flags & NumPyArray::writeable) != 0,
                      std::make_unique<HeldObject>(object));
}

Array import_buffer(PyObject* object, bool* copied) {
  auto held = std::make_unique<HeldBuffer>(object);
  const Py_buffer& view = held->view;
  const std::optional<DType> dtype = held->dtype();
  if (!dtype) refuse_elements(object, held->format());
  Shape shape;
  Shape strides;
  if (element_geometry(view.buf, view.ndim, view.shape, view.strides, *dtype, shape, strides) &&
      !held->is_big_endian()) {
    void* data = view.buf;
    const bool writable = view.readonly == 0;
    return wrap_foreign(data, *dtype, shape, strides, writable, std::move(held));
  }
  note_read("asarray of misaligned or big-endian data");
  Array result = allocate("asarray", *dtype, shape);
  std::byte* bytes = bytes_of(result);
  check(PyBuffer_ToContiguous(bytes, &view, result.size() * result.itemsize(), 'C'));
  const int64_t part = itemsize_of(real_dtype_of(*dtype));
  for (int64_t at = 0; held->is_big_endian() && at < result.size() * view.itemsize; at += part) {
    std::reverse(bytes + at, bytes + at + part);
  }
  *copied = true;
  return result;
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
    const Array& x = array_in(self);
    before_export("buffer", x);
    if (x.dtype() == bfloat16) {
      fail<TypeError>("buffer: NumPy and the buffer protocol have no bfloat16; use astype first");
    }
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
    view->obj = Py_NewRef(self);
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

bool is_numpy_scalar(PyObject* object) {
  const NumPy* types = PyObject_CheckBuffer(object) != 0 ? numpy() : nullptr;
  return types != nullptr && !Py_IS_TYPE(object, types->ndarray) &&
         PyObject_TypeCheck(object, types->generic);
}

bool is_numpy_number(PyObject* object) {
  if (!is_numpy_scalar(object)) return false;
  const HeldBuffer held(object);
  return held.view.ndim == 0 && held.dtype();
}

Scalar numpy_scalar_value(PyObject* object) {
  const HeldBuffer held(object);
  const std::optional<DType> dtype = held.dtype();
  if (!dtype || held.view.ndim != 0) refuse_elements(object, held.format());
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
    const auto& fields = *reinterpret_cast<NumPyDescriptor*>(dtype.get());
    const std::optional<DType> known =
        fields.kind == 'V' ? std::nullopt : dtype_for_code(fields.code);
    if (known) return Ref::steal(PyUnicode_FromString(name_of(*known)));
  }
  return Ref::steal(PyObject_GetAttrString(dtype.get(), "name"));
}

Array import_memory(PyObject* object, bool* copied) {
  if (PyObject_CheckBuffer(object) == 0 || PyBytes_Check(object)) return {};
  if (is_numpy_array(object) && numpy()->has_known_layout) {
    if (Array shared = try_numpy_fields(object); shared.defined()) return shared;
  }
  return import_buffer(object, copied);
}

}  // namespace jiffy::python
