// What jiffy.nn and jiffy.optim call.
#include "jiffy/training.h"

#include "binding/array/scalars.h"
#include "binding/binder.h"
#include "binding/exchange/collectives.h"
#include "binding/subjects.h"
#include "binding/trees/tree.h"
#include "compiler/recording.h"
#include "core/master_copies.h"
#include "core/shape.h"
#include "core/thread_state.h"
#include "ops/training/optimizers.h"

namespace jiffy::python {
namespace {

using AnyTree = Typed<"Any">;

nn::Reduce to_reduce(const char* operation, const std::string& name) {
  if (name == "mean") return nn::Reduce::mean;
  if (name == "sum") return nn::Reduce::sum;
  if (name == "none") return nn::Reduce::none;
  fail<ValueError>(operation, ": reduction must be 'mean', 'sum' or 'none', got '", name, "'");
}

void bind_losses(const Scope& scope) {
  scope.def("_mse_loss(pred, target, reduction, /)", "See nn.mse_loss.",
            [](const Array& prediction, const Operand& target, const std::string& reduction) {
              return nn::mse_loss(prediction, target, to_reduce("mse_loss", reduction));
            });
  scope.def("_huber_loss(pred, target, delta, reduction, /)", "See nn.huber_loss.",
            [](const Array& prediction, const Operand& target, double delta,
               const std::string& reduction) {
              return nn::huber_loss(prediction, target, delta, to_reduce("huber_loss", reduction));
            });
}

optim::Method to_method(int64_t number) {
  if (number < 0 || number > static_cast<int64_t>(optim::Method::adamw)) {
    fail<ValueError>("optim: there is no method ", number);
  }
  return static_cast<optim::Method>(number);
}

optim::ParameterState to_state(PyObject* parts) {
  if (tuple_size(parts) != optim::part_count)
    fail<ValueError>("optim: a state has ", optim::part_count, " parts");
  optim::ParameterState state;
  for (int part = 0; part < optim::part_count; ++part) {
    PyObject* x = PyTuple_GET_ITEM(parts, part);
    if (is_array(x)) state[part] = array_in(x);
  }
  return state;
}

// Nothing unless `plan` pairs exactly these leaves with their states.
std::optional<std::vector<optim::ParameterState>> states_of(const std::vector<Ref>& leaves,
                                                            PyObject* plan) {
  if (tuple_size(plan) != std::ssize(leaves)) return {};
  std::vector<optim::ParameterState> states;
  states.reserve(leaves.size());
  for (const Ref& leaf : leaves) {
    PyObject* pair = PyTuple_GET_ITEM(plan, std::ssize(states));
    if (tuple_size(pair) != 2 || PyTuple_GET_ITEM(pair, 0) != leaf.get()) return {};
    states.push_back(to_state(PyTuple_GET_ITEM(pair, 1)));
  }
  return states;
}

void bind_optimizers(const Scope& scope) {
  scope.def("_pack_options(method, a, b, c, d, e, /)", "An optimiser's options, checked.",
            [](int64_t method, double a, double b, double c, double d, double e) {
              return optim::pack_options(to_method(method), std::array{a, b, c, d, e});
            });
  scope.def("_check_option(method, position, value, /)", "Raises if it is out of range.",
            [](int64_t method, int64_t position, double value) {
              optim::check_option(to_method(method),
                                  checked_axis("optim", position, optim::option_count), value);
            });
  scope.def(
      "_part_names(method, /)", "The names of the parts of a parameter's state.",
      [](int64_t method) -> Typed<"tuple[str, ...]"> {
        return {make_tuple(optim::part_count, [&](Py_ssize_t part) {
          return to_python(optim::name_of_part(to_method(method), static_cast<int>(part)));
        })};
      });
  scope.def(
      "_named_parameters(method, model, with_fixed, /)",
      "Each leaf's path, the leaf and its array. Frozen ones and buffers may be included.",
      [](int64_t number, const AnyTree& model,
         bool with_fixed) -> Typed<"tuple[tuple[str, Any, Array], ...]"> {
        const Tree tree(name_of(to_method(number)), model.get(),
                        with_fixed ? Tree::Leaves::all_floats : Tree::Leaves::trainable);
        const std::vector<Array> arrays = tree.arrays(false);
        return {make_tuple(std::ssize(arrays), [&](Py_ssize_t i) {
          if (!with_fixed) optim::check_parameter(to_method(number), arrays[i]);
          make_parameter(tree.leaves()[i].get());
          return pack(to_python(tree.is_leaf() ? "" : tree.path_of_leaf(i)), tree.leaves()[i],
                      wrap_array(arrays[i]));
        })};
      });
  scope.def(
      "_fitted_state(method, centered, momentum, parameter, state, /)",
      "The state with just the parts that the parameter needs: itself, if it has them.",
      [](int64_t method, bool is_centered, bool has_momentum, const Array& parameter,
         const Tuple& given) -> Typed<"tuple[Array | None, ...]"> {
        const optim::ParameterState old = to_state(given.get());
        const optim::ParameterState state =
            optim::fitted_state(to_method(method), {is_centered, has_momentum}, parameter, old);
        if (std::ranges::equal(old, state, {}, &Array::block, &Array::block)) {
          return {Ref::borrow(given.get())};
        }
        return {make_tuple(optim::part_count, [&](Py_ssize_t part) {
          return state[part].defined() ? wrap_array(state[part]) : Ref::borrow(Py_None);
        })};
      });
  scope.def("_take_step(method, model, grads, plans, options, steps, /)",
            "See Optimizer.step. A plan has a pair of each trainable leaf and its state. If none "
            "fits the model, this only checks the gradients, and returns False.",
            [](int64_t number, const AnyTree& model, const AnyTree& gradients, const Tuple& plans,
               const Array& options, const Array& steps) {
              const optim::Method method = to_method(number);
              const Tree tree(optim::step_name_of(method), model.get());
              const std::vector<Array> terms = tree.matching_arrays(gradients.get(), "gradients");
              std::optional<std::vector<optim::ParameterState>> states;
              for (Py_ssize_t i = 0; !states && i < tuple_size(plans.get()); ++i)
                states = states_of(tree.leaves(), PyTuple_GET_ITEM(plans.get(), i));
              if (states) {
                optim::take_step(method, tree.arrays(false), terms, {*states, options, steps});
              } else {
                optim::check_step(method, tree.arrays(false), terms);
                if (is_observed()) thread_state.observer->refuse(compiler::new_optimizer_state);
              }
              return states.has_value();
            });
}

using ScheduleBox = Box<optim::Schedule>;
using BoxedSchedule = Typed<"_Rate">;

const optim::Schedule& to_schedule(const BoxedSchedule& box) {
  if (!Py_IS_TYPE(box.get(), ScheduleBox::type)) {
    fail<TypeError>("optim: expected a schedule, got ", type_name(box.get()));
  }
  return ScheduleBox::value_in(box.get());
}

// Joins are made in Python, since their parts may be Python's functions.
void bind_schedules(const Scope& scope, PyObject* module) {
  ScheduleBox::define(module, "jiffy._core._Rate", "A schedule of the C++ library.");
  scope.def("_rate_at(schedule, step, /)", "Evaluates a schedule.",
            [](const BoxedSchedule& box, const Array& step) { return to_schedule(box)(step); });
  scope.def("_linear_schedule(init, end, steps, /)", "See optim.linear_schedule.",
            [](double init, double end, int64_t steps) -> BoxedSchedule {
              return {ScheduleBox::make(optim::linear_schedule(init, end, steps))};
            });
  scope.def("_cosine_decay(init, decay_steps, end, /)", "See optim.cosine_decay.",
            [](double init, int64_t steps, double end) -> BoxedSchedule {
              return {ScheduleBox::make(optim::cosine_decay(init, steps, end))};
            });
  scope.def("_exponential_decay(init, decay_rate, /)", "See optim.exponential_decay.",
            [](double init, double rate) -> BoxedSchedule {
              return {ScheduleBox::make(optim::exponential_decay(init, rate))};
            });
  scope.def("_step_decay(init, decay_rate, step_size, /)", "See optim.step_decay.",
            [](double init, double rate, int64_t size) -> BoxedSchedule {
              return {ScheduleBox::make(optim::step_decay(init, rate, size))};
            });
}

}  // namespace

void bind_training(PyObject* module) {
  const Scope scope(module);
  bind_losses(scope);
  bind_optimizers(scope);
  bind_schedules(scope, module);
  bind_collectives(scope);
  scope.def("_polyak(target, source, tau, /)", "See optim.polyak.",
            [](const AnyTree& target, const AnyTree& source, double tau) {
              const Tree tree("polyak", target.get(), Tree::Leaves::all_floats);
              const std::vector<Array> sources = tree.matching_arrays(source.get(), "two models");
              if (Tree("polyak", source.get(), Tree::Leaves::all_floats).leaves().size() >
                  sources.size()) {
                fail<ValueError>("polyak: the source has arrays that the target lacks");
              }
              optim::polyak(tree.arrays(false), sources, tau);
            });
  scope.def(
      "_master_of(x, /)", "The float32 copy that polyak keeps of x, or None.",
      [](const Array& x) -> Typed<"Array | None"> {
        const Array master = find_master(x);
        return {master.defined() ? wrap_array(master) : Ref::borrow(Py_None)};
      });
  scope.def(
      "_make_master(x, /)", "The same, made of zeros if a half-precision x has none.",
      [](const Array& x) -> Typed<"Array"> { return {wrap_array(optim::master_of(x))}; });
  scope.def(
      "_clip_grad_norm(grads, max_norm, /)", "See optim.clip_grad_norm.",
      [](const AnyTree& gradients, double max_norm) -> Typed<"tuple[Any, Array]"> {
        const Tree tree("clip_grad_norm", gradients.get());
        const optim::ClippedGradients clipped = optim::clip_grad_norm(tree.arrays(true), max_norm);
        return {pack(tree.rebuild(clipped.gradients), wrap(clipped.norm))};
      });
  scope.def("_clip_grad_value(grads, clip_value, /)", "See optim.clip_grad_value.",
            [](const AnyTree& gradients, double clip_value) -> AnyTree {
              const Tree tree("clip_grad_value", gradients.get());
              return {tree.rebuild(optim::clip_grad_value(tree.arrays(true), clip_value))};
            });
}

}  // namespace jiffy::python
