// Python holds an `OptimizerState` in a box, and each parameter's state as a tuple of its parts.
//
// A box never changes but for its arrays' elements, so `compile` guards it by its identity. What
// would change it returns another.
#include "binding/functions/optimizer_state.h"

#include "binding/array/scalars.h"
#include "binding/binder.h"
#include "binding/trees/tree.h"
#include "compiler/recording.h"
#include "core/thread_state.h"
#include "ops/training/optimizer_state.h"

namespace jiffy::python {

using optim::OptimizerState;
using StateBox = Box<OptimizerState>;

// Only ever the instance of a method, whose type Python has checked.
template <>
struct Caster<OptimizerState> {
  static constexpr Annotation annotation{"_OptimizerState"};
  explicit Caster(const Argument& argument) : object(argument.object()) {}
  const OptimizerState& get() const { return StateBox::value_in(object); }
  PyObject* object;
};

namespace {

using optim::Method;
using optim::ParameterState;
using optim::part_count;
using AnyTree = Typed<"Any">;
using Boxed = Typed<"_OptimizerState">;

// `self`, unless `change` gives it another variant.
template <class Change>
Boxed changed(const Boxed& self, const Change& change) {
  const OptimizerState& before = StateBox::value_in(self.get());
  OptimizerState after = before;
  change(after);
  return after.variant() == before.variant() ? self : Boxed{StateBox::make(std::move(after))};
}

int position_of(const OptimizerState& state, const std::string& option) {
  const int position = state.method().position_of(option);
  if (position < 0) fail<ValueError>(state.method().name, ": there is no option '", option, "'");
  return position;
}

void check_part_count(PyObject* parts) {
  if (tuple_size(parts) != part_count)
    fail<ValueError>("optim: a state has ", part_count, " parts");
}

ParameterState to_state(PyObject* parts) {
  check_part_count(parts);
  ParameterState state;
  for (int part = 0; part < part_count; ++part) {
    PyObject* x = PyTuple_GET_ITEM(parts, part);
    if (is_array(x)) state[part] = array_in(x);
  }
  return state;
}

optim::PartSet to_part_set(PyObject* flags) {
  check_part_count(flags);
  optim::PartSet parts = {};
  for (int part = 0; part < part_count; ++part) {
    parts[part] = PyTuple_GET_ITEM(flags, part) == Py_True;
  }
  return parts;
}

// It has the objects of `earlier` for the parts that are the same, and is that if all are.
Ref to_parts(const ParameterState& state, PyObject* earlier) {
  const ParameterState known = to_state(earlier);
  if (std::ranges::equal(known, state, {}, &Array::block, &Array::block)) {
    return Ref::borrow(earlier);
  }
  return make_tuple(part_count, [&](Py_ssize_t part) {
    if (!state[part].defined()) return Ref::borrow(Py_None);
    const bool is_known = state[part].block() == known[part].block();
    return is_known ? Ref::borrow(PyTuple_GET_ITEM(earlier, part)) : wrap_array(state[part]);
  });
}

// Nothing unless `plan` pairs exactly these leaves with their states.
std::optional<std::vector<ParameterState>> states_of(const std::vector<Ref>& leaves,
                                                     PyObject* plan) {
  if (tuple_size(plan) != std::ssize(leaves)) return {};
  std::vector<ParameterState> states;
  states.reserve(leaves.size());
  for (const Ref& leaf : leaves) {
    PyObject* pair = PyTuple_GET_ITEM(plan, std::ssize(states));
    if (tuple_size(pair) != 2 || PyTuple_GET_ITEM(pair, 0) != leaf.get()) return {};
    states.push_back(to_state(PyTuple_GET_ITEM(pair, 1)));
  }
  return states;
}

void bind_options(const Scope& type) {
  type.property("method", "Such as 'Adam'.",
                [](const OptimizerState& self) { return self.method().name; });
  type.property("is_centered", "Whether RMSprop keeps means.",
                [](const OptimizerState& self) { return self.variant().is_centered; });
  type.property("has_momentum", "Whether it has had a momentum at any time.",
                [](const OptimizerState& self) { return self.variant().has_momentum; });
  type.property(
      "steps", "How many steps it has taken. It is no copy.",
      [](const OptimizerState& self) -> ArrayResult { return {wrap_array(self.steps())}; });
  type.property("options", "All the options. It is no copy.",
                [](const OptimizerState& self) { return self.options(); });
  type.property(
      "option_names", "The options' names, in order.",
      [](const OptimizerState& self) -> Typed<"tuple[str, ...]"> {
        return {make_tuple(optim::option_count,
                           [&](Py_ssize_t i) { return to_python(self.method().options[i].name); })};
      });
  type.def("option(self, name, /)", "A 0-d view of one.",
           [](const OptimizerState& self, const std::string& name) -> ArrayResult {
             return {wrap_array(self.option(position_of(self, name)))};
           });
  type.def("check_option(self, name, value, /)", "Raises if it is out of range.",
           [](const OptimizerState& self, const std::string& name, double value) {
             self.method().check_option(position_of(self, name), value);
           });
  type.def("set_option(self, name, value, /)",
           "Writes one. Returns the state to go on with, which is another if momentum is new.",
           [](const Boxed& self, const std::string& name, const Operand& value) {
             return changed(self, [&](OptimizerState& state) {
               state.set_option(position_of(state, name), value);
             });
           });
  type.def("beside(self, parameter, /)", "The same, on the parameter's device.",
           [](const OptimizerState& self, const Array& parameter) -> Boxed {
             return {StateBox::make(self.beside(parameter))};
           });
}

void bind_parameter_states(const Scope& type) {
  type.property(
      "part_names", "The names of the parts of a parameter's state.",
      [](const OptimizerState& self) -> Typed<"tuple[str, ...]"> {
        return {make_tuple(part_count, [&](Py_ssize_t part) {
          return to_python(self.method().name_of_part(static_cast<int>(part)));
        })};
      });
  type.def(
      "fitted(self, parameter, state, /)",
      "The state with just the parts that the parameter needs: itself, if it has them.",
      [](const OptimizerState& self, const Array& parameter,
         const Tuple& state) -> Typed<"tuple[Array | None, ...]"> {
        return {to_parts(self.fitted(parameter, to_state(state.get())), state.get())};
      });
  type.def("has_started(self, state, /)", "Whether a parameter's state has had an update.",
           [](const OptimizerState& /*self*/, const Tuple& state) {
             return optim::has_started(to_state(state.get()));
           });
  type.def("take_step(self, model, grads, plans, /)",
           "See Optimizer.step. A plan has a pair of each trainable leaf and its state. If none "
           "fits the model, this only checks the gradients, and returns False.",
           [](const OptimizerState& self, const AnyTree& model, const AnyTree& gradients,
              const Tuple& plans) {
             const Tree tree(self.method().update.name, model.get());
             const std::vector<Array> terms = tree.matching_arrays(gradients.get(), "gradients");
             std::optional<std::vector<ParameterState>> states;
             for (Py_ssize_t i = 0; !states && i < tuple_size(plans.get()); ++i)
               states = states_of(tree.leaves(), PyTuple_GET_ITEM(plans.get(), i));
             if (states) {
               self.step(tree.arrays(false), terms, *states);
             } else {
               self.check_step(tree.arrays(false), terms);
               if (is_observed()) thread_state.observer->refuse(compiler::new_optimizer_state);
             }
             return states.has_value();
           });
}

void bind_loading(const Scope& type) {
  type.def("start_load(self, stored, /)",
           "The state to load with, given for each part whether any parameter has it stored.",
           [](const Boxed& self, const Tuple& stored) {
             return changed(
                 self, [&](OptimizerState& state) { state.start_load(to_part_set(stored.get())); });
           });
  type.def(
      "prepare_load(self, parameter, state, stored, /)",
      "The parameter's next state, and the arrays that the stored one must fill. Its other "
      "parts are to be zeros.",
      [](const OptimizerState& self, const Array& parameter, const Tuple& state,
         const Tuple& stored) -> Typed<"tuple[tuple[Array | None, ...], ...]"> {
        const auto [next, targets] =
            self.prepare_load(parameter, to_state(state.get()), to_part_set(stored.get()));
        const Ref parts = to_parts(next, state.get());
        return {pack(parts, to_parts(targets, parts.get()))};
      });
  type.def("finish_load(self, /)", "The state to go on with, once the options are overwritten.",
           [](const Boxed& self) {
             return changed(self, [](OptimizerState& state) { state.finish_load(); });
           });
}

}  // namespace

void bind_optimizer_state(PyObject* module) {
  const Scope type = StateBox::define(module, "jiffy._core._OptimizerState",
                                      "An optimiser's options and count of steps.");
  bind_options(type);
  bind_parameter_states(type);
  bind_loading(type);
  const Scope scope(module);
  scope.def(
      "_pack_options(method, centered, a, b, c, d, e, /)",
      "A new optimiser's state, with these options, which are checked.",
      [](const std::string& method, bool is_centered, double a, double b, double c, double d,
         double e) -> Boxed {
        return {StateBox::make({Method::named(method), std::array{a, b, c, d, e}, is_centered})};
      });
  scope.def("_unpickle_optimizer_state(method, centered, momentum, options, steps, /)",
            "The state that had these arrays.",
            [](const std::string& method, bool is_centered, bool has_momentum, const Array& options,
               const Array& steps) -> Boxed {
              return {StateBox::make(
                  {Method::named(method), {is_centered, has_momentum}, options, steps})};
            });
  scope.def(
      "_named_parameters(method, model, with_fixed, /)",
      "Each leaf's path, the leaf and its array. Frozen ones and buffers may be included.",
      [](const std::string& name, const AnyTree& model,
         bool with_fixed) -> Typed<"tuple[tuple[str, Any, Array], ...]"> {
        const Method& method = Method::named(name);
        const Tree tree(method.name, model.get(),
                        with_fixed ? Tree::Leaves::all_floats : Tree::Leaves::trainable);
        const std::vector<Array> arrays = tree.arrays(false);
        return {make_tuple(std::ssize(arrays), [&](Py_ssize_t i) {
          if (!with_fixed) method.check_parameter(arrays[i]);
          make_parameter(tree.leaves()[i].get());
          return pack(to_python(tree.is_leaf() ? "" : tree.path_of_leaf(i)), tree.leaves()[i],
                      wrap_array(arrays[i]));
        })};
      });
}

}  // namespace jiffy::python
