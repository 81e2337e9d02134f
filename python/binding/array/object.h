// The Python object that holds an Array.
#pragma once

#include <new>

#include "binding/python.h"
#include "jiffy/array.h"

namespace jiffy::python {

/// What `+=` and `hash` do. It belongs to the Python object, since C++ has no use for it.
enum class Role : uint8_t {
  array,       // It is updated in place.
  former_key,  // A key that became a parameter. It is updated in place, and goes on hashing.
  scalar,      // It is 0-d, and never changes (`scalars.h`).
  key,  // A scalar that has been hashed. A dict or set may hold it, so its copies must hash too.
};

struct ArrayObject {
  PyObject base;
  Array array;
  PyObject* weak_references;
  Role role;
};

/// It cannot be subclassed, so one comparison recognises it.
extern PyTypeObject array_type;

inline bool is_array(PyObject* object) { return Py_IS_TYPE(object, &array_type); }
inline const Array& array_in(PyObject* object) {
  return reinterpret_cast<ArrayObject*>(object)->array;
}

inline Role& role_of(PyObject* object) { return reinterpret_cast<ArrayObject*>(object)->role; }
inline bool is_scalar(PyObject* object) {
  return is_array(object) && role_of(object) >= Role::scalar;
}

/// Dead objects kept for reuse. The GIL protects them.
struct SpareObjects {
#ifdef JIFFY_NO_POOLS
  static constexpr int capacity = 0;
#else
  static constexpr int capacity = 128;
#endif
  int count = 0;
  ArrayObject* objects[capacity + 1] = {};
};
extern SpareObjects spare_objects;

[[gnu::always_inline]] inline Ref wrap_as(Role role, Array&& array) {
  void* memory = spare_objects.count > 0 ? spare_objects.objects[--spare_objects.count]
                                         : PyObject_Malloc(sizeof(ArrayObject));
  if (memory == nullptr) throw std::bad_alloc();
  auto* object = static_cast<ArrayObject*>(memory);
  new (&object->array) Array(std::move(array));
  object->weak_references = nullptr;
  object->role = role;
  return Ref::steal(PyObject_Init(&object->base, &array_type));
}

/// For what was computed or picked, which is a scalar if it is 0-d and in memory of ours.
[[gnu::always_inline]] inline Ref wrap(Array array) {
  const bool is_number = array.ndim() == 0 && array.block()->storage->foreign == nullptr;
  return wrap_as(is_number ? Role::scalar : Role::array, std::move(array));
}

/// For what was asked for, viewed, copied or loaded, which is never a scalar.
inline Ref wrap_array(Array array) { return wrap_as(Role::array, std::move(array)); }

}  // namespace jiffy::python
