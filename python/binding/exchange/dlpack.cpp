// Lending and borrowing memory through DLPack's capsules.
#include "io/dlpack.h"

#include "binding/binder.h"
#include "binding/exchange/borrow_and_lend.h"
#include "binding/exchange/masks_and_units.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "binding/exchange/torch.h"
#include "binding/module.h"
#include "core/element_access.h"
#include "core/transform.h"
#include "jiffy/creation.h"

namespace jiffy::python {
namespace {

using dlpack::LegacyTensor;
using dlpack::VersionedTensor;

template <class... Parts>
[[noreturn]] void refuse_exchange(const Parts&... parts) {
  PyErr_Format(PyExc_BufferError, "%s", join({MessagePart(parts)...}).c_str());
  throw PythonError();
}

Ref cpu_device() { return pack(to_python(int64_t{dlpack::cpu}), to_python(int64_t{0})); }

// Lending.

// A consumer may overwrite the shape and strides that it is given, so it gets copies.
template <class Managed>
struct Export {
  explicit Export(const Array& x)
      : loan(x), shape(x.shape()), strides(contiguous_strides(x.shape())) {
    // A stride that reaches no element keeps its usual value, since some consumers check them all.
    for (int i = 0; i < x.ndim(); ++i) {
      if (!x.is_contiguous() && shape[i] > 1) strides[i] = x.strides()[i];
    }
    managed.tensor = {.data = x.size() == 0 ? nullptr : bytes_of(x),
                      .device_type = dlpack::cpu,
                      .device_number = 0,
                      .ndim = x.ndim(),
                      .type = dlpack::element_type_of(x.dtype()),
                      .shape = shape.data(),
                      .strides = strides.data(),
                      .byte_offset = 0};
    managed.context = this;
    managed.deleter = release;
  }

  static void release(Managed* ended) {
    auto* self = static_cast<Export*>(ended->context);
    delete_on_any_thread(self, self->loan.array);
  }

  // A consumer renames the capsule when it takes over the duty to release it.
  static void release_if_unused(PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, Managed::capsule_name) == 0) return;
    release(static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::capsule_name)));
  }

  Loan loan;
  Shape shape;
  Shape strides;
  Managed managed = {};
};

template <class Managed>
Ref make_capsule(const Array& x, bool is_copy) {
  auto lent = std::make_unique<Export<Managed>>(x);
  if constexpr (std::is_same_v<Managed, VersionedTensor>) {
    lent->managed.major = dlpack::major_version;
    lent->managed.flags =
        (x.is_writable() ? 0 : Managed::read_only) | (is_copy ? Managed::copied : 0);
  }
  Ref capsule = Ref::steal(
      PyCapsule_New(&lent->managed, Managed::capsule_name, Export<Managed>::release_if_unused));
  [[maybe_unused]] const auto* capsules_now = lent.release();
  return capsule;
}

// PyTorch aborts the process on a negative stride.
bool runs_backwards(const Array& x) {
  for (int i = 0; i < x.ndim() && !x.is_contiguous(); ++i) {
    if (x.strides()[i] < 0 && x.shape()[i] > 1) return true;
  }
  return false;
}

// The standard's device types are Enums, which need not be integers.
std::pair<int64_t, int64_t> integer_pair(PyObject* pair, const char* parameter) {
  if (!PyTuple_Check(pair) || PyTuple_GET_SIZE(pair) != 2) {
    fail<TypeError>("__dlpack__: ", parameter, " must be a tuple of two integers, got ",
                    text_of(pair));
  }
  const auto integer = [&](Py_ssize_t position) {
    static PyObject* const value_name = intern("value");
    const Ref given = item(pair, position);
    const Ref value =
        PyIndex_Check(given.get()) != 0 ? Ref() : find_attribute(given.get(), value_name);
    const int64_t result = PyLong_AsLongLong(value ? value.get() : given.get());
    if (result == -1 && PyErr_Occurred() != nullptr) throw PythonError();
    return result;
  };
  return {integer(0), integer(1)};
}

Ref export_capsule(PyObject* self, PyObject* stream, PyObject* max_version, PyObject* device,
                   std::optional<bool> wants_copy) {
  if (stream != Py_None && text_of(stream) != "-1") {  // which asks for no synchronisation
    fail<ValueError>("__dlpack__: the CPU has no streams, so stream must be None");
  }
  if (device != Py_None) {
    const auto [type, number] = integer_pair(device, "dl_device");
    if (type != dlpack::cpu || number != 0) {
      refuse_exchange("__dlpack__: cannot export to device ", Dims({type, number}),
                      "; the only one is the CPU, (1, 0)");
    }
  }
  const bool is_versioned = max_version != Py_None &&
                            integer_pair(max_version, "max_version").first >= dlpack::major_version;
  const Array& x = array_in(self);
  before_export("__dlpack__", x);
  const char* obstacle = runs_backwards(x) ? "it has a negative stride"
                         : is_scalar(self) ? "it is a scalar, which must not change"
                         : !is_versioned && !x.is_writable() ? "it is read-only, which only DLPack "
                                                               "1.0 and later can say"
                                                             : nullptr;
  if (obstacle != nullptr && wants_copy == false) {
    refuse_exchange("__dlpack__: cannot export this array without a copy: ", obstacle);
  }
  // PyTorch ignores the flag, and a write to a read-only memory map would end the process.
  const bool is_unsafe = !wants_copy && !x.is_writable() && is_called_from_torch();
  const bool is_copy = obstacle != nullptr || is_unsafe || wants_copy == true;
  const Array lent = is_copy ? copy(x) : x;
  return is_versioned ? make_capsule<VersionedTensor>(lent, is_copy)
                      : make_capsule<LegacyTensor>(lent, is_copy);
}

// Borrowing.

template <class Managed>
struct Import final : ForeignMemory {
  explicit Import(PyObject* capsule)
      : managed(static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::capsule_name))) {
    check(PyCapsule_SetName(capsule, Managed::used_capsule_name));
  }

  ~Import() override {
    const SavedException in_flight;  // The deleter may run Python code.
    if (managed->deleter != nullptr) managed->deleter(managed);
  }

  Managed* managed;
};

DType dtype_for(const char* operation, dlpack::ElementType type) {
  for (int i = 0; i < detail::dtype_count; ++i) {
    if (dlpack::element_type_of(static_cast<DType>(i)) == type) return static_cast<DType>(i);
  }
  refuse_exchange(operation, ": Jiffy has no dtype for DLPack's type code ", type.code, " with ",
                  type.bits, " bits and ", type.lanes, " lanes");
}

Array import_tensor(const char* operation, const dlpack::Tensor& tensor, bool writable,
                    std::unique_ptr<ForeignMemory> owner, bool* copied) {
  if (tensor.device_type != dlpack::cpu && tensor.device_type != dlpack::pinned_by_cuda &&
      tensor.device_type != dlpack::pinned_by_rocm) {
    refuse_exchange(operation, ": the array is on DLPack's device type ", tensor.device_type,
                    ", not the CPU; from_dlpack(x, device='cpu') asks its library for a copy");
  }
  const DType dtype = dtype_for(operation, tensor.type);
  if (tensor.ndim < 0 || tensor.ndim > max_ndim || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    refuse_exchange(operation, ": the capsule has no valid shape, with ", tensor.ndim,
                    " dimensions and a limit of ", max_ndim);
  }
  const Dims shape(tensor.shape, tensor.shape + tensor.ndim);
  const bool is_empty = checked_element_count(operation, shape, dtype) == 0;
  if (!is_empty && tensor.data == nullptr) {
    refuse_exchange(operation, ": the array of shape ", shape, " has no memory");
  }
  int64_t byte_strides[max_ndim] = {};
  for (int i = 0; tensor.strides != nullptr && i < tensor.ndim; ++i) {
    if (shape[i] > 1 &&
        __builtin_mul_overflow(tensor.strides[i], itemsize_of(dtype), &byte_strides[i])) {
      refuse_exchange(operation, ": the stride ", tensor.strides[i], " is too big");
    }
  }
  void* first = is_empty ? nullptr : static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  return import_elements(
      {first, dtype, shape, tensor.strides != nullptr ? byte_strides : nullptr, writable},
      std::move(owner), copied);
}

Array import_capsule(const char* operation, PyObject* capsule, bool* copied) {
  if (PyCapsule_IsValid(capsule, LegacyTensor::capsule_name) != 0) {
    auto owner = std::make_unique<Import<LegacyTensor>>(capsule);
    const dlpack::Tensor& tensor = owner->managed->tensor;
    // It cannot say whether writing is allowed, and JAX's arrays, which come this way, never
    // change.
    return import_tensor(operation, tensor, false, std::move(owner), copied);
  }
  if (PyCapsule_IsValid(capsule, VersionedTensor::capsule_name) == 0) {
    fail<ValueError>(operation, ": expected a DLPack capsule that has not been used, got ",
                     text_of(capsule));
  }
  auto owner = std::make_unique<Import<VersionedTensor>>(capsule);
  const VersionedTensor& managed = *owner->managed;
  if (managed.major != dlpack::major_version) {
    refuse_exchange(operation, ": version ", managed.major, " of DLPack is unknown");
  }
  *copied = (managed.flags & VersionedTensor::copied) != 0;
  return import_tensor(operation, managed.tensor, (managed.flags & VersionedTensor::read_only) == 0,
                       std::move(owner), copied);
}

PyObject* method_name() {
  static PyObject* const name = intern("__dlpack__");
  return name;
}

// PyTorch negates some tensors by setting a flag, and exports their memory without it.
void refuse_lazy_negation(const char* operation, PyObject* producer) {
  static PyObject* const name = intern("is_neg");
  const Ref method = is_numpy_array(producer) ? Ref() : find_attribute(producer, name);
  if (method && call_vector(method.get(), nullptr, 0, nullptr).get() == Py_True) {
    refuse_exchange(operation, ": this tensor's memory has the wrong sign; use its resolve_neg()");
  }
}

// Keywords that are not needed are left out, since a producer may know only some.
Ref request_capsule(const char* operation, PyObject* producer, bool names_device,
                    std::optional<bool> wants_copy) {
  static PyObject* const version =
      pack(to_python(int64_t{dlpack::major_version}), to_python(int64_t{0})).release();
  static PyObject* const version_alone = pack(Ref::borrow(intern("max_version"))).release();
  static PyObject* const all_keywords =
      pack(item(version_alone, 0), Ref::borrow(intern("dl_device")), Ref::borrow(intern("copy")))
          .release();
  refuse_lost_meaning(producer);
  refuse_lazy_negation(operation, producer);
  const Ref method = Ref::steal(PyObject_GetAttr(pinned_if_tensor(producer).get(), method_name()));
  const Ref device = names_device ? cpu_device() : Ref::borrow(Py_None);
  PyObject* const values[] = {version, device.get(), wants_copy == false ? Py_False : Py_None};
  try {
    return call_vector(method.get(), values, 0,
                       names_device || wants_copy == false ? all_keywords : version_alone);
  } catch (const PythonError&) {
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw;
    PyErr_Clear();
  }
  return call_vector(method.get(), nullptr, 0, nullptr);  // as before version 1
}

Array from_dlpack(PyObject* object, bool names_device, std::optional<bool> wants_copy) {
  constexpr auto operation = "from_dlpack";
  if (is_array(object) && !is_scalar(object))
    return wants_copy == true ? copy(array_in(object)) : array_in(object);
  const Ref capsule = PyCapsule_CheckExact(object)
                          ? Ref::borrow(object)
                          : request_capsule(operation, object, names_device, wants_copy);
  bool copied = false;
  const Array result = import_capsule(operation, capsule.get(), &copied);
  if (copied && wants_copy == false) {
    refuse_exchange(operation,
                    ": cannot use this memory without a copy: it is misaligned, or its "
                    "library made one");
  }
  return wants_copy == true && !(copied && result.is_writable()) ? copy(result) : result;
}

}  // namespace

bool has_dlpack(PyObject* object) {
  return !PyType_Check(object) && find_attribute(object, method_name());
}

Array import_by_dlpack(PyObject* object, bool* copied) {
  if (!has_dlpack(object)) return {};
  return import_capsule("asarray", request_capsule("asarray", object, false, {}).get(), copied);
}

void bind_dlpack(PyObject* module) {
  const Scope type(&array_type);
  type.def(
      "__dlpack__(self, /, *, stream=None, max_version=None, dl_device=None, copy=None)",
      "A DLPack capsule that shares the elements, or holds a copy if a stride is negative.",
      [](const ArrayResult& self, const Typed<"Any">& stream,
         const Typed<"tuple[int, int] | None">& max_version,
         const Typed<"tuple[Any, int] | None">& device, std::optional<bool> copy) -> Typed<"Any"> {
        return {export_capsule(self.get(), stream.get(), max_version.get(), device.get(), copy)};
      });
  type.def(
      "__dlpack_device__(self, /)", "DLPack's name for the CPU, (1, 0).",
      [](const Array& x) -> Typed<"tuple[int, int]"> {
        if (!is_on_host(x))
          refuse_exchange("__dlpack_device__: the array is on ", name_of(device_of(x)));
        return {cpu_device()};
      });
  Scope(module).def(
      "from_dlpack(x, /, *, device=None, copy=None)",
      "An array that shares the memory of another library's, or of a DLPack capsule. With "
      "device='cpu', one on another device is copied.",
      [](const Typed<"object">& x, std::optional<DeviceArgument> device, std::optional<bool> copy) {
        return ArrayResult{wrap_array(from_dlpack(x.get(), device.has_value(), copy))};
      });
}

}  // namespace jiffy::python
