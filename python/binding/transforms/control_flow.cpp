// while_loop, fori_loop, cond and switch over trees, and checkpoint.
#include "binding/binder.h"
#include "binding/compile/body_call.h"
#include "binding/compile/object_kinds.h"
#include "binding/module.h"
#include "binding/stack_room.h"
#include "binding/transforms/carried_tree.h"
#include "compiler/checkpoint.h"
#include "transforms/loops.h"

namespace jiffy::python {
namespace {

using Any = Typed<"Any">;

Array to_value(PyObject* object) { return to_array(object, {.python_float = weak_float64}); }

Ref as_tuple(const Each<Any>& operands) {
  return make_tuple(operands.items.size(), [&](Py_ssize_t i) { return operands.items[i].object; });
}

Ref run_while(PyObject* condition, PyObject* body, PyObject* initial) {
  const CarriedTree tree("while_loop", initial);
  const auto call_on = [&](PyObject* function, const Carry& now) {
    return call_body(function, {initial}, [&] { return pack(tree.rebuild(now.arrays, now.form)); });
  };
  const auto holds = [&](const Carry& now) {
    Array result;
    within_body([&] {
      const Ref answer = call_on(condition, now);
      if (answer.get() == Py_None) fail<TypeError>("while_loop: the condition returned None");
      result = to_value(answer.get());
    });
    return result;
  };
  const auto step = [&](const Carry& now) {
    Carry next;
    within_body([&] { next = tree.carry_of(call_on(body, now).get()); });
    return next;
  };
  const Carry first = tree.carry();
  return tree.rebuild(while_loop(holds, step, first), first.form);
}

Ref run_fori(const Operand& lower, const Operand& upper, PyObject* body, PyObject* initial) {
  const CarriedTree tree("fori_loop", initial);
  const auto step = [&](const Array& i, const Carry& now) {
    const auto arguments = [&] { return pack(wrap(i), tree.rebuild(now.arrays, now.form)); };
    Carry next;
    within_body([&] { next = tree.carry_of(call_body(body, {initial}, arguments).get()); });
    return next;
  };
  const Carry first = tree.carry();
  return tree.rebuild(fori_loop(lower, upper, step, first), first.form);
}

// The branches of one call, and the structure of what they return.
class Branches {
 public:
  Branches(const char* operation, PyObject* operands)
      : operation_(operation), operands_(operands) {}

  Function of(PyObject* function) {
    if (PyCallable_Check(function) == 0) {
      fail<TypeError>(operation_, ": a branch must be a function, got ", type_name(function));
    }
    return [this, function](const Arrays&) {
      Arrays results;
      within_body([&] { results = run(function); });
      return results;
    };
  }

  /// A 0-d result is a scalar, whichever branch gave it.
  Ref rebuild(const Arrays& results) const { return model_->rebuild(results); }

 private:
  Arrays run(PyObject* function) {
    const Ref result = call_body(function, {operands_}, [&] { return Ref::borrow(operands_); });
    CarriedTree tree(operation_, result.get());
    // A dry run that was dropped has no say.
    const bool is_first = !model_ || (thread_state.dry_run == enclosing_ && model_is_staged_);
    if (!is_first && !tree.is_like(*model_)) {
      fail<TypeError>(operation_, ": the branches must return trees of one structure");
    }
    Arrays arrays = tree.carry().arrays;
    if (is_first) {
      model_.emplace(std::move(tree));
      model_is_staged_ = thread_state.dry_run != enclosing_;
    }
    return arrays;
  }

  const char* operation_;
  PyObject* operands_;
  const DryRun* const enclosing_ = thread_state.dry_run;
  std::optional<CarriedTree> model_;
  bool model_is_staged_ = false;
};

}  // namespace

void bind_control_flow(PyObject* module) {
  using Unary = Typed<"Callable[[Any], Any]">;
  const Scope scope(module);
  scope.def("while_loop(cond_fun, body_fun, init_val)",
            "Runs `val = body_fun(val)` for as long as `cond_fun(val)` holds, and returns the last "
            "val, which may be a tree.",
            [](const Unary& condition, const Unary& body, const Any& initial) -> Any {
              return {run_while(condition.get(), body.get(), initial.get())};
            });
  scope.def("fori_loop(lower, upper, body_fun, init_val, *, unroll=None)",
            "Runs `val = body_fun(i, val)` for each int64 scalar i from `lower` to below `upper`, "
            "and returns the last val, which may be a tree. JAX's `unroll` has no effect.",
            [](const Operand& lower, const Operand& upper,
               const Typed<"Callable[[Array, Any], Any]">& body, const Any& initial,
               const Typed<"int | None">& /*unroll*/) -> Any {
              return {run_fori(lower, upper, body.get(), initial.get())};
            });
  scope.def("cond(pred, true_fun, false_fun, *operands)",
            "`true_fun(*operands)` if `pred` holds, and otherwise `false_fun(*operands)`. The "
            "results are new arrays.",
            [](const Operand& condition, const Callable& if_true, const Callable& if_false,
               const Each<Any>& operands) -> Any {
              const Ref given = as_tuple(operands);
              Branches branches("cond", given.get());
              return {branches.rebuild(
                  cond(condition, branches.of(if_true.get()), branches.of(if_false.get())))};
            });
  scope.def(
      "_checkpoint(fun, /)", "One call of a checkpointed function.",
      [](const Callable& function) -> Any {
        static const auto* const staging =  // A thread may use it until the process ends.
            new std::shared_ptr(std::make_shared<compiler::Staging>(compiler::Bodies::audited));
        check_stack_room();
        Ref result;
        compiler::run_checkpointed([&] { result = call(function.get(), pack().get()); }, **staging);
        return {std::move(result)};
      });
  scope.def("switch(index, branches, *operands)",
            "`branches[index](*operands)`, with the index clipped to those that there are. The "
            "results are new arrays.",
            [](const Operand& index, const Typed<"Sequence[Callable[..., Any]]">& choices,
               const Each<Any>& operands) -> Any {
              const Ref given = as_tuple(operands);
              const Ref listed = Ref::steal(PySequence_Tuple(choices.get()));
              Branches branches("switch", given.get());
              std::vector<Function> functions;
              for (PyObject* choice : items_in(listed.get()))
                functions.push_back(branches.of(choice));
              return {branches.rebuild(switch_case(index, functions))};
            });
}

}  // namespace jiffy::python
