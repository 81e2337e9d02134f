// The Generator type.
#include "jiffy/random.h"

#include "binder.h"
#include "subjects.h"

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

namespace {

using Size = std::optional<Dims>;
using MaybeDType = std::optional<DType>;

uint64_t to_word(const char* what, const Scalar& value) {
  if (is_floating(value.dtype())) {
    fail<TypeError>("random: the ", what, " must be an integer, got ", value.as<double>());
  }
  if (!value.fits<uint64_t>()) {
    fail<ValueError>("random: the ", what, " must be from 0 to 2**64 - 1, got ",
                     value.as<double>());
  }
  return value.as<uint64_t>();
}

using Bound = Typed<"SupportsIndex">;

// An excluded bound is made inclusive in Python's integers, since 2**64 fits no Scalar exactly.
Scalar to_integer(const Bound& bound, bool inclusive) {
  if (PyIndex_Check(bound.get()) == 0) {
    fail<TypeError>("integers: the bounds must be integers, got ", type_name(bound.get()));
  }
  Ref integer = Ref::steal(PyNumber_Index(bound.get()));
  if (!inclusive)
    integer = Ref::steal(PyNumber_Subtract(integer.get(), to_python(int64_t{1}).get()));
  Scalar scalar;
  to_scalar(integer.get(), scalar);
  return scalar;
}

void bind_draws(const Scope& type) {
  type.def("random(self, /, size=None, dtype=None)", "Uniform in [0, 1).",
           [](const Generator& self, Size size, MaybeDType dtype) {
             return self.random(size.value_or(Dims()), dtype.value_or(float32));
           });
  type.def("standard_normal(self, /, size=None, dtype=None)",
           "Normal, with mean 0 and deviation 1.",
           [](const Generator& self, Size size, MaybeDType dtype) {
             return self.standard_normal(size.value_or(Dims()), dtype.value_or(float32));
           });
  type.def("uniform(self, /, low=0.0, high=1.0, size=None, *, dtype=None)",
           "Uniform between `low` and `high`, which may be arrays.",
           [](const Generator& self, const Operand& low, const Operand& high, Size size,
              MaybeDType dtype) {
             return self.uniform(low, high, size.value_or(Dims()), dtype.value_or(float32));
           });
  type.def("normal(self, /, loc=0.0, scale=1.0, size=None, *, dtype=None)",
           "Normal, with mean `loc` and deviation `scale`, which may be arrays.",
           [](const Generator& self, const Operand& mean, const Operand& scale, Size size,
              MaybeDType dtype) {
             return self.normal(mean, scale, size.value_or(Dims()), dtype.value_or(float32));
           });
  type.def("integers(self, /, low, high=None, size=None, dtype=None, endpoint=False)",
           "Uniform integers in [low, high), or in [0, low) if there is no `high`.",
           [](const Generator& self, const Bound& low, const std::optional<Bound>& high, Size size,
              MaybeDType dtype, bool endpoint) {
             const Scalar highest = to_integer(high.value_or(low), endpoint);
             return self.integers(high ? to_integer(low, true) : Scalar(0), highest,
                                  size.value_or(Dims()), dtype.value_or(int64), true);
           });
}

}  // namespace

void bind_random(PyObject* module) {
  const Scope type = GeneratorBox::define(
      module, "jiffy.random.Generator",
      "A stream of random numbers, made by default_rng. Draws are float32 or int64 by default.");
  bind_draws(type);
  type.def("_reseed(self, seed, /)", "Starts the stream of another seed.",
           [](const Generator& self, std::optional<Scalar> seed) {
             self.reseed(seed ? std::optional(to_word("seed", *seed)) : std::nullopt);
           });
  // Stored pickles name `_make_generator` and pass these two arguments. Both stay as they are.
  type.def(
      "__reduce__(self, /)", "Pickles the seed and the position.",
      [](const Generator& self) -> Typed<"tuple[Any, ...]"> {
        return {pack(import_attribute("jiffy._core", "_make_generator"),
                     pack(to_number(self.seed()), to_number(self.position())))};
      });
  Scope(module).def(
      "_default_rng(seed, /)", "See random.default_rng.",
      [](std::optional<Scalar> seed) -> Typed<"Generator"> {
        return {GeneratorBox::make(seed ? Generator(to_word("seed", *seed)) : Generator())};
      });
  Scope(module).def(
      "_make_generator(seed, position, /)", "A generator at a place in a stream.",
      [](Scalar seed, Scalar position) -> Typed<"Generator"> {
        return {
            GeneratorBox::make(Generator(to_word("seed", seed), to_word("position", position)))};
      });
}

}  // namespace jiffy::python
