#include "binding/array/conversion.h"

#include <cmath>
#include <cstring>

#include "binding/exchange/borrow_and_lend.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "core/interrupt.h"
#include "core/promotion.h"
#include "core/reinterpret.h"
#include "core/scratch.h"
#include "core/transform.h"
#include "jiffy/creation.h"
#include "ops/copy.h"

#include "binding/ragged/ragged.h"
#include "core/element_access.h"
#include "core/gil.h"
#include "core/parallel.h"
#include "ops/transfers.h"

namespace jiffy::python {
namespace {

bool is_list_or_tuple(PyObject* object) { return PyList_Check(object) || PyTuple_Check(object); }

bool is_other_sequence(PyObject* object) {
  return PySequence_Check(object) != 0 && !PyUnicode_Check(object) && !PyBytes_Check(object) &&
         PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_MAPPING) == 0;
}

Ref array_method_of(PyObject* object) {
  static PyObject* const name = intern("__array__");
  return PyType_Check(object) ? Ref() : find_attribute(object, name);
}

Scalar integer_value(PyObject* object) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow == 0) return value;
  if (overflow > 0) {
    const uint64_t large = PyLong_AsUnsignedLongLong(object);
    if (PyErr_Occurred() == nullptr) return Scalar(large).with_dtype(int64);
    PyErr_Clear();
  }
  const double nearest = PyLong_AsDouble(object);
  if (PyErr_Occurred() != nullptr) throw PythonError();
  return Scalar(nearest).with_dtype(int64);
}

Array import_by_array_method(PyObject* object, bool* copied) {
  const Ref method = array_method_of(object);
  if (!method) return {};
  const Ref converted = call(method.get(), pack().get());
  if (!is_numpy_array(converted.get())) {
    fail<TypeError>("asarray: ", type_name(object), ".__array__ did not return a NumPy array");
  }
  return import_memory(converted.get(), copied);
}

// In order of preference. The first two tell PyTorch and JAX not to move or reuse the memory, and
// tell us whether it may be written.
constexpr Array (*import_protocols[])(PyObject*, bool*) = {import_memory, import_by_array_method,
                                                           import_by_dlpack, import_by_interface};

// Each protocol has dtypes that it cannot carry, so an object that fails in one may do in a later
// one. If it does not, the first error stands.
Array import_foreign(PyObject* object, bool* copied, size_t protocol = 0) {
  for (; protocol < std::size(import_protocols); ++protocol) {
    try {
      if (Array found = import_protocols[protocol](object, copied); found.defined()) return found;
    } catch (const PythonError&) {
      if (PyErr_ExceptionMatches(PyExc_Exception) == 0 || is_numpy_array(object)) throw;
      SavedException first;
      if (!has_dlpack(object)) throw;
      Array found = import_foreign(object, copied, protocol + 1);
      if (!found.defined()) throw;
      first.forget();
      return found;
    }
  }
  return {};
}

// An object that is an array already, of ours or of another library; or none.
Array existing_array(PyObject* object, bool* copied) {
  if (is_array(object)) return array_in(object);
  const bool is_builtin = is_list_or_tuple(object) || PyFloat_CheckExact(object) ||
                          PyLong_CheckExact(object) || PyBool_Check(object);
  return is_builtin ? Array() : import_foreign(object, copied);
}

// `list(object)`, which Python's own loop would not interrupt in a long range.
Ref items_of(PyObject* object) {
  // Without a length it might never end. With an impossible one, this fails at once.
  const auto length = static_cast<size_t>(check(PySequence_Size(object)));
  void* room = PyMem_RawCalloc(length, sizeof(void*));
  if (room == nullptr) fail<MemoryError>("asarray: cannot hold a sequence of length ", length);
  PyMem_RawFree(room);
  Ref items = Ref::steal(PyList_New(0));
  const Ref iterator = Ref::steal(PyObject_GetIter(object));
  for (InterruptPoll poll; PyObject* next = PyIter_Next(iterator.get()); poll.count()) {
    check(PyList_Append(items.get(), Ref::steal(next).get()));
  }
  if (PyErr_Occurred() != nullptr) throw PythonError();
  return items;
}

// An element of nested sequences is exactly one of these three.
struct Element {
  Element(PyObject* object, DType python_float) {
    if (to_scalar(object, scalar)) {
      if (PyFloat_CheckExact(object)) scalar = scalar.with_dtype(python_float);
      if (PyComplex_CheckExact(object)) scalar = scalar.with_dtype(complex_dtype_of(python_float));
      return;
    }
    bool copied = false;
    array = existing_array(object, &copied);
    if (array.defined()) return;
    if (!is_other_sequence(object)) {
      fail<TypeError>("asarray: expected a number, an array or a sequence, got ",
                      type_name(object));
    }
    sequence = is_list_or_tuple(object) ? Ref::borrow(object) : items_of(object);
  }

  // A list can change while its items are converted, so it is measured anew each time.
  int64_t length() const { return PySequence_Fast_GET_SIZE(sequence.get()); }
  PyObject* item(int64_t i) const { return PySequence_Fast_GET_ITEM(sequence.get(), i); }

  Operand value() const { return array.defined() ? Operand(array) : Operand(scalar); }

  Scalar scalar;
  Array array;
  Ref sequence;
};

// `x` is float32 or float64.
void store_float(const Array& x, int64_t offset, double value) {
  if (x.dtype() == float32) {
    elements_of<float>(x)[offset] = static_cast<float>(value);
  } else {
    elements_of<double>(x)[offset] = value;
  }
}

// A fast path for the commonest case, such as an observation. No array for any other.
Array try_list_of_floats(PyObject* object, DType dtype) {
  if (!is_list_or_tuple(object) || (dtype != float32 && dtype != float64)) return {};
  const int64_t count = PySequence_Fast_GET_SIZE(object);
  PyObject* const* items = PySequence_Fast_ITEMS(object);
  if (count == 0 || !PyFloat_CheckExact(items[0])) return {};
  Array result = allocate("asarray", dtype, {count});
  for (int64_t i = 0; i < count; ++i) {
    if (!PyFloat_CheckExact(items[i])) return {};
    store_float(result, i, PyFloat_AS_DOUBLE(items[i]));
  }
  note_made(result);
  return result;
}

// A fast path for a batch of NumPy arrays, all row-major and of one dtype and shape. It makes no
// array of ours for each, and wakes the threads once for them all.
Array try_list_of_numpy_arrays(PyObject* object, std::optional<DType> dtype) {
  if (!is_list_or_tuple(object) || PySequence_Fast_GET_SIZE(object) == 0 || is_observed() ||
      !is_numpy_array(PySequence_Fast_GET_ITEM(object, 0))) {
    return {};
  }
  // Another thread may change a list. A subclass's `__iter__` is not asked, as nowhere else here.
  const Ref items = PyList_Check(object) ? Ref::steal(PyList_AsTuple(object)) : Ref::borrow(object);
  bool copied = false;
  const Array first = import_memory(item(items.get(), 0).get(), &copied);
  if (!first.defined() || first.size() == 0 || first.dtype() != dtype.value_or(first.dtype()))
    return {};
  const Py_ssize_t count = PyTuple_GET_SIZE(items.get());
  const Scratch scratch(count * sizeof(void*));
  auto* parts = scratch.as<const std::byte*>();
  for (Py_ssize_t i = 0; i < count; ++i) {
    parts[i] = static_cast<const std::byte*>(
        packed_numpy_elements(PyTuple_GET_ITEM(items.get(), i), first.dtype(), first.shape()));
    if (parts[i] == nullptr) return {};
  }
  Array result = allocate("asarray", first.dtype(), concatenated({count}, first.shape()));
  const int64_t part_bytes = first.size() * first.itemsize();
  const int64_t grain = 8 * cheap_grain;
  const GilScope unlocked(count * part_bytes > grain);
  parallel_ranges(count * part_bytes, grain, [&](int64_t at, int64_t end) {
    for (int64_t part = at / part_bytes, skip = at % part_bytes; at < end; ++part, skip = 0) {
      const int64_t length = std::min(part_bytes - skip, end - at);
      std::memcpy(bytes_of(result) + at, parts[part] + skip, length);
      at += length;
    }
  });
  return result;
}

// Whether it has 64 bits of its own, and would lose them on meeting float32.
bool could_be_rounded(const Operand& value) {
  const DType dtype = value.dtype();
  return is_weak(dtype) || ((dtype == int64 || dtype == uint64) &&
                            (value.is_array() || value.scalar().has_own_width()));
}

// Builds an array from nested sequences in one pass. The first element gives the shape and a guess
// at the dtype, and the pass starts again if a later one needs a wider dtype.
class NestedReader {
 public:
  NestedReader(const Element& root, const Conversion& how) : how_(how) {
    dtype_ = how.python_float;
    measure(root);
    dtype_ = how.dtype.value_or(dtype_);
    do {
      checked_element_count("asarray", shape_, dtype_);
      result = staging_array("asarray", dtype_, shape_);
      takes_raw_writes_ = true;
    } while (!fill(root, 0, 0));
  }

  Array result;

 private:
  void measure(const Element& element) {
    if (!element.sequence) {
      const Dims rest = element.value().shape();
      shape_.append(rest.begin(), rest.end());
      dtype_ = element.value().dtype();
      return;
    }
    if (shape_.size() == max_ndim) {
      fail<ValueError>("asarray: the sequences are nested more than ", max_ndim, " deep");
    }
    shape_.push_back(element.length());
    if (element.length() > 0)
      measure(Element(Ref::borrow(element.item(0)).get(), how_.python_float));
  }

  [[noreturn]] void refuse_ragged(int depth) const {
    fail<ValueError>("asarray: the sequences are ragged: the first entry gives shape ", shape_,
                     ", but another differs at depth ", depth);
  }

  bool fill(const Element& element, int depth, int64_t offset) {
    if (!element.sequence) return fill_value(element.value(), depth, offset);
    if (depth == shape_.size() || element.length() != shape_[depth]) refuse_ragged(depth);
    const bool is_last = depth + 1 == shape_.size();
    const bool keeps_floats =
        how_.dtype || identical(promote_types(how_.python_float, dtype_), dtype_);
    const bool takes_floats = is_last && keeps_floats && (dtype_ == float32 || dtype_ == float64);
    const int64_t stride = result.strides()[depth];
    for (int64_t i = 0; i < shape_[depth]; ++i, offset += stride) {
      poll_.count();
      if (i >= element.length()) refuse_ragged(depth);
      PyObject* item = element.item(i);
      if (takes_floats && PyFloat_CheckExact(item) && takes_raw_writes_) {
        store_float(result, offset, PyFloat_AS_DOUBLE(item));
      } else if (!fill(Element(Ref::borrow(item).get(), how_.python_float), depth + 1, offset)) {
        return false;
      }
    }
    return true;
  }

  bool fill_value(const Operand& value, int depth, int64_t offset) {
    const Dims rest = result.shape().slice(depth, result.ndim());
    if (value.shape() != rest) refuse_ragged(depth);
    if (!how_.dtype && !is_weak(how_.python_float) && could_be_rounded(value)) {
      // Python's floats are no reason to round it, so they count as weak from the start.
      how_.python_float = weak_float64;
      dtype_ = value.dtype();
      return false;
    }
    if (!how_.dtype && !identical(value.dtype(), dtype_)) {
      const DType wider = promote_types(dtype_, value.dtype());
      if (!identical(std::exchange(dtype_, wider), wider)) return false;
    }
    if (!value.is_array() && takes_raw_writes_) {
      store_scalar("asarray", value.scalar(), dtype_,
                   bytes_of(result) + offset * result.itemsize());
    } else {  // An ordinary write, so a tracer's gradient follows it in.
      poll_.count(element_count(rest) / 16);
      if (value.is_array() && is_on_host(result))
        result = to_device(result, device_of(value.array()));
      const Dims strides = result.strides().slice(depth, result.ndim());
      overwrite("asarray", make_view(result, offset, value.shape(), strides), value);
      takes_raw_writes_ = is_plain_and_dense(result) && !is_observed();
    }
    return true;
  }

  Conversion how_;
  Shape shape_;
  DType dtype_;
  InterruptPoll poll_;
  bool takes_raw_writes_ =
      true;  // until a transform or a recording knows of the result, or it moves
};

template <class T>
PyObject* new_number(const std::byte* element) {
  const T value = *reinterpret_cast<const T*>(element);
  return std::is_floating_point_v<T> ? PyFloat_FromDouble(static_cast<double>(value))
                                     : PyLong_FromLongLong(static_cast<int64_t>(value));
}

// With fast paths for the commonest dtypes.
[[gnu::always_inline]] inline Ref number_at(DType dtype, const std::byte* element) {
  if (dtype == float32) return Ref::steal(new_number<float>(element));
  if (dtype == float64) return Ref::steal(new_number<double>(element));
  if (dtype == int64) return Ref::steal(new_number<int64_t>(element));
  if (dtype == int32) return Ref::steal(new_number<int32_t>(element));
  if (dtype == bool_) return Ref::borrow(*element != std::byte{0} ? Py_True : Py_False);
  return to_number(load_scalar(dtype, element));
}

Ref to_lists(const Array& x, int axis, const std::byte* first, InterruptPoll& poll) {
  const DType dtype = x.dtype();
  if (axis == x.ndim()) return number_at(dtype, first);
  const int64_t length = x.shape()[axis];
  const int64_t step = x.strides()[axis] * x.itemsize();
  const bool is_last = axis + 1 == x.ndim();
  Ref list = Ref::steal(PyList_New(length));
  for (int64_t i = 0; i < length; ++i, first += step) {
    PyList_SET_ITEM(
        list.get(), i,
        (is_last ? number_at(dtype, first) : to_lists(x, axis + 1, first, poll)).release());
    poll.count();
  }
  return list;
}

}  // namespace

bool to_scalar_slowly(PyObject* object, Scalar& scalar) {
  if (is_array(object) || is_list_or_tuple(object)) return false;
  if (PyLong_Check(object)) {
    scalar = PyBool_Check(object) ? Scalar(object == Py_True) : integer_value(object);
  } else if (is_numpy_scalar(object)) {
    scalar = numpy_scalar_value(object);
    if (is_integer(scalar.dtype())) scalar = scalar.with_own_width();
  } else if (PyObject_CheckBuffer(object) == 0 && PyFloat_Check(object)) {
    scalar = PyFloat_AS_DOUBLE(object);
  } else if (PyObject_CheckBuffer(object) == 0 && PyComplex_Check(object)) {
    scalar = Scalar::complex(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
  } else {
    return false;
  }
  return true;
}

bool is_array_like(PyObject* object) {
  if (PyUnicode_Check(object) || PyBytes_Check(object) || is_varying(object)) return false;
  return is_list_or_tuple(object) || PyObject_CheckBuffer(object) != 0 || PyLong_Check(object) ||
         PyFloat_Check(object) || PyComplex_Check(object) || PyRange_Check(object) ||
         array_method_of(object) || has_dlpack(object) || has_array_interface(object);
}

Array to_array(PyObject* object, const Conversion& how) {
  bool copied = false;
  Array result = is_numpy_scalar(object) ? Array() : existing_array(object, &copied);
  if (!result.defined()) {
    result = try_list_of_floats(object, how.dtype.value_or(how.python_float));
    if (!result.defined()) result = try_list_of_numpy_arrays(object, how.dtype);
    if (!result.defined()) result = NestedReader(Element(object, how.python_float), how).result;
    copied = true;
  }
  const DType dtype = how.dtype.value_or(result.dtype());
  if (how.copy == false && (copied || dtype != result.dtype())) {
    fail<ValueError>("asarray: cannot make a ", dtype, " array from this ", type_name(object),
                     " without a copy");
  }
  if (identical(dtype, result.dtype()) && (how.copy != true || copied)) return result;
  return how.copy == false ? reinterpreted("asarray", result, dtype) : astype(result, dtype);
}

Ref to_number(const Scalar& scalar) {
  const DType dtype = scalar.dtype();
  if (is_floating(dtype)) return Ref::steal(PyFloat_FromDouble(scalar.as<double>()));
  if (is_complex(dtype))
    return Ref::steal(PyComplex_FromDoubles(scalar.as<double>(), scalar.imag()));
  if (dtype == bool_) return Ref::borrow(scalar.as<bool>() ? Py_True : Py_False);
  if (dtype == uint64) return Ref::steal(PyLong_FromUnsignedLongLong(scalar.as<uint64_t>()));
  return Ref::steal(PyLong_FromLongLong(scalar.as<int64_t>()));
}

Ref to_bytes(const Array& x) {
  before_read("tobytes", x);
  const Array packed = download("tobytes", x, x.dtype());
  return Ref::steal(PyBytes_FromStringAndSize(elements_of<char>(packed), x.size() * x.itemsize()));
}

Ref to_lists(const Array& x) {
  before_read("tolist", x);
  InterruptPoll poll;
  const Array on_host = to_device(x, Device::host);
  return to_lists(on_host, 0, bytes_of(on_host), poll);
}

}  // namespace jiffy::python
