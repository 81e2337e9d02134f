// The Python object that holds an Array.
#pragma once

#include <new>

#include "binding/python.h"
#include "jiffy/array.h"

namespace jiffy::python {

struct ArrayObject {
  PyObject base;
  Array array;
  PyObject* weak_references;
};

/// It cannot be subclassed, so one comparison recognises it.
extern PyTypeObject array_type;

inline bool is_array(PyObject* object) { return Py_IS_TYPE(object, &array_type); }
inline const Array& array_in(PyObject* object) {
  return reinterpret_cast<ArrayObject*>(object)->array;
}

/// Dead objects kept for reuse. The interpreter's lock protects them.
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

[[gnu::always_inline]] inline Ref wrap(Array array) {
  void* memory = spare_objects.count > 0 ? spare_objects.objects[--spare_objects.count]
                                         : PyObject_Malloc(sizeof(ArrayObject));
  if (memory == nullptr) throw std::bad_alloc();
  auto* object = static_cast<ArrayObject*>(memory);
  new (&object->array) Array(std::move(array));
  object->weak_references = nullptr;
  return Ref::steal(PyObject_Init(&object->base, &array_type));
}

}  // namespace jiffy::python
