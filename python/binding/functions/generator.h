// What the files that bind the Generator share.
#pragma once

#include "binding/binder.h"
#include "jiffy/random.h"

namespace jiffy::python {

using random::Generator;
using GeneratorBox = Box<Generator>;

// Only ever the instance of a method, whose type Python has checked.
template <>
struct Caster<Generator> {
  static constexpr Annotation annotation{"Generator"};
  explicit Caster(const Argument& argument) : object(argument.object()) {}
  const Generator& get() const { return GeneratorBox::value_in(object); }
  PyObject* object;
};

/// A `size` parameter, for which None means no axes.
struct Size : Dims {};

template <>
struct Caster<Size> {
  static constexpr Annotation annotation{"_Shape", true};
  explicit Caster(const Argument& argument);
  Size get() const { return {value}; }
  Shape value;
};

/// A distribution's parameter. Python's floats keep all their digits, whatever dtype is drawn: a
/// probability of 1 - 1e-9 is not 1.
struct Exact : Operand {
  Array as_array() const;
};

template <>
struct Caster<Exact> {
  static constexpr Annotation annotation{"_ArrayLike"};
  explicit Caster(const Argument& argument);
  Exact get() const { return {array.defined() ? Operand(array) : Operand(scalar)}; }
  Array array;
  Scalar scalar;
};

void bind_distributions(const Scope& type);

}  // namespace jiffy::python
