// Parameters that may be compared with integers, or written into them.
#pragma once

#include "binding/casters.h"
#include "core/promotion.h"

namespace jiffy::python {

/// An Array or Operand in which Python's floats keep their precision, unless one of the call's
/// first two arguments is an array of floats for them to adopt. float32 would confuse integers.
template <class T>
struct Compared {
  const T& value;
};

template <class T>
struct Caster<Compared<T>> {
  static constexpr Annotation annotation = Caster<T>::annotation;
  explicit Caster(const Argument& argument)
      : objects{argument.object(), wrap(float64).get()}, inner(widened(argument)) {}
  Compared<T> get() const { return {inner.get()}; }

 private:
  static bool holds_floats(PyObject* object) {
    const bool is_plain = PyList_Check(object) || PyTuple_Check(object) || PyRange_Check(object) ||
                          PyLong_Check(object) || PyFloat_Check(object) || PyComplex_Check(object);
    return !is_plain && is_array_like(object) && is_inexact(to_array(object).dtype());
  }

  // The same argument, in a call that names float64.
  Argument widened(const Argument& argument) const {
    if (is_array(argument.object()) || std::ranges::any_of(argument.all.first(2), holds_floats)) {
      return argument;
    }
    return {argument.function, argument.names + argument.position, objects, 0};
  }

  PyObject* objects[2];
  Caster<T> inner;
};

}  // namespace jiffy::python
