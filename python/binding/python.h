// Owning Python references, and carrying exceptions across the boundary in both directions.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <exception>
#include <string>
#include <utility>

#include "core/fail.h"
#include "core/interrupt.h"

namespace jiffy::python {

/// Thrown when a Python exception is already set.
struct PythonError : FrontError {};

/// An owned reference, or none.
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) : object_(Py_XNewRef(other.object_)) {}
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr && Py_REFCNT(object_) == 1) {
      drop_last(object_);
    } else {
      Py_XDECREF(object_);
    }
  }

  /// Takes the result of a Python call, and throws if the call failed.
  static Ref steal(PyObject* result) {
    if (result == nullptr) throw PythonError();
    return Ref(result);
  }
  static Ref borrow(PyObject* object) { return Ref(Py_XNewRef(object)); }

  PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  explicit Ref(PyObject* object) : object_(object) {}

  // It stops a daemon thread that Python is ending, which has no right to free anything.
  static void drop_last(PyObject* object) noexcept;

  PyObject* object_ = nullptr;
};

/// For Python calls that fail with a negative number.
template <class Integer>
Integer check(Integer status) {
  if (status < 0) throw PythonError();
  return status;
}

inline const char* type_name(PyObject* object) { return Py_TYPE(object)->tp_name; }

/// `str(object)`.
std::string text_of(PyObject* object);

/// An interned string that is never freed.
PyObject* intern(const char* text);

/// None of the reference if there is no such attribute.
Ref find_attribute(PyObject* object, PyObject* name);

/// A module if the program has imported it already.
Ref find_module(const char* name);

Ref import_attribute(const char* module, const char* name);

/// Calls the program's own code, which may run long enough to give up the GIL.
Ref call(PyObject* function, PyObject* arguments, PyObject* keywords = nullptr);

Ref call_vector(PyObject* function, PyObject* const* arguments, Py_ssize_t positional,
                PyObject* keyword_names);

/// Throws if it is no tuple.
inline Py_ssize_t tuple_size(PyObject* tuple) {
  if (!PyTuple_Check(tuple)) fail<TypeError>("expected a tuple, got ", type_name(tuple));
  return PyTuple_GET_SIZE(tuple);
}

inline Ref item(PyObject* tuple, Py_ssize_t position) {
  return Ref::steal(Py_XNewRef(PyTuple_GetItem(tuple, position)));
}

/// The halves of a tuple or list of two, which `who` returned.
std::pair<Ref, Ref> split_pair(PyObject* pair, const char* operation, const char* who);

/// A tuple of `count` items made by `item(i)`.
template <class Item>
Ref make_tuple(Py_ssize_t count, const Item& item) {
  Ref tuple = Ref::steal(PyTuple_New(count));
  for (Py_ssize_t i = 0; i < count; ++i) PyTuple_SET_ITEM(tuple.get(), i, item(i).release());
  return tuple;
}

template <class... Refs>
Ref pack(const Refs&... items) {
  return Ref::steal(PyTuple_Pack(sizeof...(items), items.get()...));
}

/// Sets the Python exception that corresponds to the C++ one being handled.
void raise_current_exception() noexcept;

/// Clears any Python exception that is set, unless it is one such as KeyboardInterrupt.
bool try_forget_exception();

/// Runs the body of a function that Python calls. It returns a `Ref`, or a number.
template <class Body>
[[gnu::always_inline]] inline auto guarded(const Body& body) {
  constexpr bool returns_object = std::is_same_v<decltype(body()), Ref>;
  using Result = std::conditional_t<returns_object, PyObject*, decltype(body())>;
  try {
    if constexpr (returns_object) {
      return body().release();
    } else {
      return body();
    }
  } catch (const std::exception&) {
    raise_current_exception();
    if constexpr (returns_object) {
      return Result{nullptr};
    } else {
      return Result{-1};
    }
  }
}

/// Adds the exception classes to the module, and lets large kernels release the GIL.
void bind_interpreter(PyObject* module);

}  // namespace jiffy::python
