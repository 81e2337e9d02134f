// grad, vjp, jvp and jacobian over trees.
#include "binding/array/scalars.h"
#include "binding/binder.h"
#include "binding/module.h"
#include "binding/ragged/ragged.h"
#include "binding/transforms/differentiated_call.h"
#include "core/profiler.h"
#include "jiffy/transforms.h"
#include "ops/training/unused_gradients.h"
#include "transforms/grad.h"
#include "transforms/jvp.h"

namespace jiffy::python {
namespace {

// The leaves of a tree, with `change` applied to those that are arrays.
template <class Change>
std::vector<Ref> map_arrays(const Tree& tree, const Change& change) {
  std::vector<Ref> leaves = tree.leaves();
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (is_array(leaves[i].get()) || is_ragged(leaves[i].get()))
      leaves[i] = tree.wrap_leaf(i, change(tree.array(i)));
  }
  return leaves;
}

Ref stop_gradients(PyObject* root) {
  if (is_array(root)) return wrap_like(root, stop_gradient(array_in(root)));
  const Tree tree("stop_gradient", root);
  return tree.rebuild_apart(map_arrays(tree, [](const Array& x) {
    const UnusedSources source({&x, 1});
    return source.pass_to(stop_gradient(x));
  }));
}

// Takes any auxiliary data off a function's result, and strips its tracers.
template <class TransformScope>
Ref split_off_aux(const char* operation, const TransformScope& scope, bool has_aux, Ref& result) {
  if (!has_aux) return Ref::borrow(Py_None);
  auto [first, aux] = split_pair(result.get(), operation, "with has_aux the function");
  result = std::move(first);
  if (is_array(aux.get())) return wrap_like(aux.get(), scope.value_of(array_in(aux.get())));
  const Tree tree(operation, aux.get());
  return tree.rebuild(map_arrays(tree, [&](const Array& x) { return scope.value_of(x); }));
}

Shape checked_positions(const char* operation, Dims argnums, Py_ssize_t count) {
  Shape positions;
  for (const int64_t given : argnums) {
    if (given < -count || given >= count) {
      fail<TypeError>(operation, ": argnums names argument ", given, ", but the call has ", count,
                      " positional arguments");
    }
    const int64_t position = given < 0 ? given + count : given;
    if (std::find(positions.begin(), positions.end(), position) != positions.end()) {
      fail<ValueError>(operation, ": argnums names argument ", position, " twice");
    }
    positions.push_back(position);
  }
  return positions;
}

// A call of a function, recorded for differentiation by some of its arguments.
class ForwardPass {
 public:
  ForwardPass(const char* operation, PyObject* function, Dims argnums, bool bare, bool has_aux,
              PyObject* arguments, PyObject* keywords)
      : positions_(checked_positions(operation, argnums, tuple_size(arguments))),
        primals(operation, make_tuple(positions_.size(),
                                      [&](Py_ssize_t i) { return item(arguments, positions_[i]); })
                               .get()),
        scope(operation) {
    DifferentiatedCall traced(operation, primals, !bare, [&](size_t, size_t, const Array& primal) {
      return scope.add_argument(primal);
    });
    const Ref all = make_tuple(tuple_size(arguments), [&](Py_ssize_t i) {
      const int64_t* found = std::find(positions_.begin(), positions_.end(), i);
      return found == positions_.end() ? item(arguments, i)
                                       : item(traced.stand_ins(), found - positions_.begin());
    });
    result = traced.run(function, all.get(), keywords);
    aux = split_off_aux(operation, scope, has_aux, result);
  }

  Arrays add_outputs(const Tree& outputs) {
    Arrays values = outputs.arrays(true);
    for (Array& value : values) value = scope.add_output(value);
    return values;
  }

 private:
  Shape positions_;

 public:
  ArgumentTrees primals;
  GradScope scope;
  Ref result;
  Ref aux;
};

Array to_loss(PyObject* result) {
  if (Scalar scalar; !is_array(result) && !to_scalar(result, scalar)) {
    fail<TypeError>(
        "grad: the function must return a 0-d float array, got ", type_name(result),
        PyTuple_Check(result) ? ". To return more than the loss, pass has_aux=True" : "");
  }
  return to_array(result, {.python_float = weak_float64});
}

struct Pullback {
  std::shared_ptr<Tape> tape;  // no other object's, so this one shows the collector what it holds
  ArgumentTrees primals;
  Tree outputs;
};

PyObject* call_pullback(PyObject* self, PyObject* arguments, PyObject* keywords) {
  const profiler::Turn visit("pullback");
  return guarded([&] {
    if (PyTuple_GET_SIZE(arguments) != 1 || (keywords != nullptr && PyDict_Size(keywords) > 0)) {
      fail<TypeError>("vjp: a pullback takes one argument: a cotangent shaped like the output");
    }
    const Pullback& pullback = Box<Pullback>::value_in(self);
    const Arrays cotangents =
        pullback.outputs.matching_arrays(PyTuple_GET_ITEM(arguments, 0), "cotangents");
    return pullback.primals.rebuild_gradients(pullback.tape->pull_back(cotangents));
  });
}

int traverse_pullback(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  const Pullback& pullback = Box<Pullback>::value_in(self);
  if (const int status = pullback.primals.traverse(visit, arg)) return status;
  if (const int status = pullback.outputs.traverse(visit, arg)) return status;
  return traverse_rules(*pullback.tape, visit, arg);
}

Ref push_forward(PyObject* function, bool has_aux, PyObject* arguments, PyObject* directions) {
  const ArgumentTrees primals("jvp", arguments);
  if (tuple_size(directions) != tuple_size(arguments)) {
    fail<ValueError>("jvp: there are ", tuple_size(arguments), " primals, but ",
                     tuple_size(directions), " tangents");
  }
  std::vector<Arrays> tangents;
  for (const Tree& tree : primals.trees()) {
    tangents.push_back(
        tree.matching_arrays(item(directions, std::ssize(tangents)).get(), "tangents"));
  }
  JvpScope scope;
  DifferentiatedCall traced("jvp", primals, false,
                            [&](size_t tree, size_t leaf, const Array& primal) {
                              return scope.add_argument(primal, tangents[tree][leaf]);
                            });
  Ref result = traced.run(function, traced.stand_ins(), nullptr);
  const Ref aux = split_off_aux("jvp", scope, has_aux, result);
  const Tree outputs("jvp", result.get());
  Arrays values = outputs.arrays(true);
  Arrays slopes = values;
  for (Array& value : values) value = scope.value_of(value);
  for (Array& slope : slopes) slope = scope.tangent_of(slope);
  return pack(outputs.rebuild(values), outputs.rebuild_gradients(slopes), aux);
}

}  // namespace

void bind_differentiation(PyObject* module) {
  Box<Pullback>::define(module, "jiffy._core._Pullback",
                        "Maps a cotangent of the output to a tuple of the primals' cotangents.",
                        {slot(Py_tp_call, call_pullback), slot(Py_tp_traverse, traverse_pullback)},
                        Py_TPFLAGS_HAVE_GC);
  const Scope scope(module);
  scope.def("_grad(fun, argnums, bare, has_aux, args, kwargs, /)",
            "The loss, the auxiliary data and a tuple of gradients.",
            [](const Callable& function, Dims argnums, bool bare, bool has_aux,
               const Tuple& arguments, const Keywords& keywords) -> Tuple {
              ForwardPass pass("grad", function.get(), argnums, bare, has_aux, arguments.get(),
                               keywords.get());
              const Array loss = pass.scope.add_loss(to_loss(pass.result.get()));
              return {pack(wrap(loss), pass.aux,
                           pass.primals.rebuild_gradients(gradients_of(loss, *pass.scope.tape())))};
            });
  scope.def("_vjp(fun, has_aux, args, /)", "The output, the pullback and the auxiliary data.",
            [](const Callable& function, bool has_aux, const Tuple& arguments) -> Tuple {
              Shape all;
              for (Py_ssize_t i = 0; i < tuple_size(arguments.get()); ++i) all.push_back(i);
              ForwardPass pass("vjp", function.get(), all, all.size() == 1, has_aux,
                               arguments.get(), nullptr);
              Tree outputs("vjp", pass.result.get());
              const Ref output = outputs.rebuild(pass.add_outputs(outputs));
              return {pack(output,
                           Box<Pullback>::make(
                               {pass.scope.tape(), std::move(pass.primals), std::move(outputs)}),
                           pass.aux)};
            });
  scope.def(
      "_jacobian(fun, argnums, bare, has_aux, args, kwargs, /)",
      "The Jacobian and the auxiliary data.",
      [](const Callable& function, Dims argnums, bool bare, bool has_aux, const Tuple& arguments,
         const Keywords& keywords) -> Tuple {
        ForwardPass pass("jacobian", function.get(), argnums, bare, has_aux, arguments.get(),
                         keywords.get());
        const Tree outputs("jacobian", pass.result.get());
        std::vector<Ref> rows;
        for (const Arrays& row : jacobians_of(pass.add_outputs(outputs), *pass.scope.tape())) {
          const Ref by_arguments = pass.primals.rebuild_gradients(row);
          rows.push_back(bare && argnums.size() == 1 ? item(by_arguments.get(), 0) : by_arguments);
        }
        return {pack(outputs.rebuild(rows), pass.aux)};
      });
  scope.def("_jvp(fun, has_aux, primals, tangents, /)",
            "The output, its tangent and the auxiliary data.",
            [](const Callable& function, bool has_aux, const Tuple& primals,
               const Tuple& tangents) -> Tuple {
              return {push_forward(function.get(), has_aux, primals.get(), tangents.get())};
            });
  scope.def(
      "stop_gradient(x, /)",
      "A copy of an array, or of each array in a tree, through which no gradient flows.",
      [](const Typed<"_Tree">& x) -> Typed<"_Tree"> { return {stop_gradients(x.get())}; });
}

}  // namespace jiffy::python
