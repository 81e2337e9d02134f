// The Generator type: its state, and its ways to choose and to shuffle.
#include "binding/functions/generator.h"
#include "binding/exchange/numpy_and_buffers.h"
#include "binding/module.h"
#include "jiffy/jiffy.h"
#include "ops/random/generator.h"
#include "ops/random/parameters.h"
#include "ops/transfers.h"

namespace jiffy::python {

Caster<Size>::Caster(const Argument& argument) {
  if (argument.object() != Py_None) value = Caster<Dims>(argument).value;
}

namespace {

uint64_t to_word(const char* what, const Scalar& value) {
  if (is_inexact(value.dtype())) {
    fail<TypeError>("random: the ", what, " must be an integer, got ", value.as<double>());
  }
  if (!value.fits<uint64_t>()) {
    fail<ValueError>("random: the ", what, " must be from 0 to 2**64 - 1, got ",
                     value.as<double>());
  }
  return value.as<uint64_t>();
}

// A list keeps its own objects.
void shuffle_sequence(const Generator& generator, PyObject* sequence) {
  const Ref items = Ref::steal(PySequence_Tuple(sequence));
  const Py_ssize_t count = PyTuple_GET_SIZE(items.get());
  const Downloaded<int64_t> order("shuffle", generator.permutation(count));
  for (Py_ssize_t i = 0; i < count; ++i) {
    check(PySequence_SetItem(sequence, i, PyTuple_GET_ITEM(items.get(), order[i])));
  }
}

void shuffle(const Generator& generator, PyObject* object, int64_t axis) {
  if (is_array(object) || is_numpy_array(object)) {
    return generator.shuffle(to_array(object, {.copy = false}), axis);
  }
  // Another library's array may hand out views of its rows, which would overwrite each other.
  const Ref mutable_sequence = import_attribute("collections.abc", "MutableSequence");
  if (check(PyObject_IsInstance(object, mutable_sequence.get())) == 0) {
    fail<TypeError>("shuffle: expected a Jiffy or NumPy array or a list, got ", type_name(object));
  }
  checked_axis("shuffle", axis, 1);
  shuffle_sequence(generator, object);
}

void bind_choosing(const Scope& type) {
  type.def("choice(self, /, a, size=None, replace=True, p=None, axis=0, shuffle=True)",
           "Entries of `a` along `axis`, or of `arange(a)`, with probabilities `p` or equal ones.",
           [](const Generator& self, const Operand& from, Size size, bool replace,
              const std::optional<Array>& p, int64_t axis,
              bool /*shuffle*/) { return self.choice(from, size, replace, p, axis); });
  type.def("categorical(self, /, logits, axis=-1, size=None)",
           "Positions along `axis`, with probabilities `softmax(logits, axis)`.",
           [](const Generator& self, const Array& logits, int64_t axis, Size size) {
             return self.categorical(logits, axis, size);
           });
  type.def("permutation(self, /, x, axis=0)",
           "A copy of `x`, or `arange(x)`, with the entries along `axis` in a random order.",
           [](const Generator& self, const Operand& x, int64_t axis) {
             return self.permutation(x, axis);
           });
  type.def("permuted(self, /, x, *, axis=None, out=None)",
           "A copy in which each line along `axis` is shuffled separately, or else all elements.",
           [](const Generator& self, const Array& x, std::optional<int64_t> axis, Out out) {
             return result_in("permuted", self.permuted(x, axis), out);
           });
  type.def("shuffle(self, /, x, axis=0)",
           "Puts the entries of an array or a list in a random order, in place.",
           [](const Generator& self, const Typed<"Any">& x, int64_t axis) {
             shuffle(self, x.get(), axis);
           });
}

// The checks of jiffy.distributions. They are ops, so that they hold under vmap and compile.
void bind_checks(const Scope& scope) {
  using random::above_zero, random::Domain, random::infinity, random::largest_finite;
  static constexpr Domain number = {"must be a number", -infinity, infinity};
  static constexpr Domain finite = {"must be finite", -largest_finite, largest_finite};
  static constexpr Domain weight = {"must be finite and not negative", 0, largest_finite};
  static constexpr Domain positive = {"must be finite and positive", above_zero, largest_finite};
  scope.def("_check_logits(logits, /)", "See distributions.Categorical.", [](const Array& logits) {
    random::check("Categorical", "the largest logit of each row", max(stop_gradient(logits), -1),
                  finite);
  });
  scope.def("_check_probs(probs, totals, /)", "See distributions.Categorical.",
            [](const Array& probs, const Array& totals) {
              random::check("Categorical", "probs", probs, weight);
              random::check("Categorical", "the sum of each row of probs", totals, positive);
            });
  scope.def("_check_normal(loc, scale, /)", "See distributions.Normal.",
            [](const Array& location, const Array& scale) {
              random::check("Normal", "loc", location, number);
              random::check("Normal", "scale", scale, positive);
            });
  scope.def("_as_classes(value, count, /)", "See distributions.Categorical.log_prob.",
            [](const Array& value, int64_t count) {
              constexpr auto name = "Categorical.log_prob";
              random::check_real(name, value);
              Array classes = astype(value, int64, false);
              random::require(name, "value must hold whole numbers from 0 to the last class",
                              equal(clip(classes, 0, count - 1), value));
              return classes;
            });
}

}  // namespace

void bind_generator(PyObject* module) {
  const Scope type = GeneratorBox::define(
      module, "jiffy.random.Generator",
      "A stream of random numbers, made by default_rng. Draws from numbers are float32 or int64.");
  bind_distributions(type);
  bind_choosing(type);
  bind_checks(Scope(module));
  type.def(
      "spawn(self, /, n_children)", "Independent generators, seeded from this one's stream.",
      [](const Generator& self, int64_t count) -> Typed<"list[Generator]"> {
        const std::vector<Generator> children = self.spawn(count);
        const Ref boxes =
            make_tuple(count, [&](Py_ssize_t i) { return GeneratorBox::make(children[i]); });
        return {Ref::steal(PySequence_List(boxes.get()))};
      });
  type.def("_reseed(self, seed, /)", "Starts the stream of another seed.",
           [](const Generator& self, std::optional<Scalar> seed) {
             self.reseed(seed ? std::optional(to_word("seed", *seed)) : std::nullopt);
           });
  type.def("_restore(self, seed, position, /)", "Continues from a place in a stream.",
           [](const Generator& self, Scalar seed, Scalar position) {
             self.reseed(to_word("seed", seed), to_word("position", position));
           });
  type.def(
      "_to_device(self, device, /)",
      "A generator that continues from here, and draws on the device. If this one is there "
      "already, the two share a stream.",
      [](const Generator& self, const std::string& device) -> Typed<"Generator"> {
        return {GeneratorBox::make(to_device(self, device_named("to_device", device)))};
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
