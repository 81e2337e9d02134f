// What jiffy.nn and jiffy.optim call.
#include "jiffy/training.h"

#include "binding/binder.h"
#include "binding/exchange/collectives.h"
#include "binding/functions/optimizer_state.h"
#include "binding/module.h"
#include "binding/trees/tree.h"
#include "core/master_copies.h"
#include "ops/training/in_place_updates.h"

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
  bind_optimizer_state(module);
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
