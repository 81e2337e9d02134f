// What the buffer protocol, DLPack and pickles have in common: borrowing memory, and lending it.
#pragma once

#include <memory>

#include "binding/python.h"
#include "core/write_watcher.h"

namespace jiffy::python {

/// Elements in another library's memory.
struct ForeignElements {
  void* data;
  DType dtype;
  Dims shape;
  const int64_t* byte_strides;  // null for row-major order
  bool writable;
  bool is_big_endian = false;
};

/// An array over the elements, which keeps `owner`. If they are misaligned or big-endian, a copy,
/// and `*copied` is set.
Array import_elements(const ForeignElements& elements, std::unique_ptr<ForeignMemory> owner,
                      bool* copied);

// Arrays over foreign memory are freed only with the GIL held: it is released just
// for kernels, whose operands their caller keeps alive.
struct HeldBuffer final : ForeignMemory {
  HeldBuffer(PyObject* object, int flags) { check(PyObject_GetBuffer(object, &view, flags)); }
  ~HeldBuffer() override { PyBuffer_Release(&view); }

  Py_buffer view;
};

/// Keeps an array's memory alive, and marked as one that others can write to.
struct Loan final : ForeignMemory {
  explicit Loan(Array lent) : array(std::move(lent)) { begin_export(array); }
  ~Loan() override { end_export(array); }

  Array array;
};

/// Deletes what holds `lent`, on any thread and even after Python has ended. Only memory that we
/// borrowed in turn needs the interpreter, and is left to the system once that is gone.
template <class Holder>
void delete_on_any_thread(Holder* holder, const Array& lent) {
  if (storage_of(lent).foreign == nullptr) {
    delete holder;
  } else if (Py_IsInitialized() != 0) {
    const PyGILState_STATE state = PyGILState_Ensure();
    delete holder;
    PyGILState_Release(state);
  }
}

/// Marks the memory as one that others can write to, for as long as it lives.
void lend_for_good(const Array& x);

/// The memory of `x`, on loan, as a view of another dtype. Strides count the new elements.
Array lend_as(const Array& x, DType dtype, Dims shape, Dims strides);

/// Sets aside any Python exception, so that Python code can run, and then raises it again in place
/// of any later one.
class SavedException {
 public:
  SavedException() { PyErr_Fetch(&type_, &value_, &traceback_); }
  ~SavedException() {
    if (type_ != nullptr) PyErr_Restore(type_, value_, traceback_);
  }
  SavedException(const SavedException&) = delete;
  SavedException& operator=(const SavedException&) = delete;

  void forget() {
    Py_CLEAR(type_);
    Py_CLEAR(value_);
    Py_CLEAR(traceback_);
  }

 private:
  PyObject* type_ = nullptr;
  PyObject* value_ = nullptr;
  PyObject* traceback_ = nullptr;
};

/// What an object's `__dlpack__` offers. None if it has no such method.
Array import_by_dlpack(PyObject* object, bool* copied);
bool has_dlpack(PyObject* object);

}  // namespace jiffy::python
