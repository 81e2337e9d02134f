// An argument that has a say in the dtype of draws or of a range.
#pragma once

#include <algorithm>

#include "binding/binder.h"
#include "jiffy/creation.h"

namespace jiffy::python {

/// An Operand or an Array. A list of Python's integers counts as plain numbers, not as int64.
template <class T>
struct DTypeSource {
  operator const T&() const { return value; }
  T value;
};

/// The object has been converted to an array, so its depth is bounded.
inline bool holds_only_python_integers(PyObject* object) {
  if (!PyList_Check(object) && !PyTuple_Check(object))
    return PyLong_Check(object) || PyRange_Check(object);
  return std::ranges::all_of(std::span(PySequence_Fast_ITEMS(object), Py_SIZE(object)),
                             holds_only_python_integers);
}

template <class T>
struct Caster<DTypeSource<T>> {
  static constexpr Annotation annotation = Caster<T>::annotation;
  explicit Caster(const Argument& argument) : given(argument) {
    const Operand operand = given.get();
    if (operand.is_array() && holds_only_python_integers(argument.object()))
      weak = astype(operand.array(), weak_float64);
  }
  DTypeSource<T> get() const { return {weak.defined() ? T(weak) : given.get()}; }
  Caster<T> given;
  Array weak;
};

}  // namespace jiffy::python
