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

void bind_distributions(const Scope& type);

}  // namespace jiffy::python
