// grad and vjp over trees.
#include "jiffy/transforms.h"
#include "binder.h"
#include "forest.h"
#include "subjects.h"
#include "transforms/grad.h"

namespace jiffy::python {
namespace {

using Function = Typed<"Callable[..., Any]">;
using Tuple = Typed<"tuple[Any, ...]">;

StandIns trace(const char* operation, GradScope& scope, const Forest& primals) {
  return {primals, [&](size_t tree, size_t leaf) {
            const Array primal = primals.trees()[tree].array(leaf);
            if (!is_floating(primal.dtype())) {
              fail<TypeError>(operation, ": cannot differentiate by the ", primal.dtype(), " at ",
                              primals.trees()[tree].path_of_leaf(leaf),
                              " of an argument. Make it a float, or pass it as another argument");
            }
            return wrap(scope.add_argument(primal));
          }};
}

// Takes the auxiliary data off a function's result, and strips its tracers.
Ref split_off_aux(const char* operation, const GradScope& scope, Ref& result) {
  PyObject* pair = result.get();
  if ((!PyTuple_Check(pair) && !PyList_Check(pair)) || PySequence_Fast_GET_SIZE(pair) != 2) {
    fail<TypeError>(operation, ": with has_aux the function must return a pair, got ",
                    type_name(pair));
  }
  const Ref second = Ref::borrow(PySequence_Fast_GET_ITEM(pair, 1));
  result = Ref::borrow(PySequence_Fast_GET_ITEM(pair, 0));
  const Tree aux(operation, second.get());
  std::vector<Ref> leaves = aux.leaves();
  for (Ref& leaf : leaves) {
    if (is_array(leaf.get())) leaf = wrap(scope.value_of(array_in(leaf.get())));
  }
  return aux.rebuild(leaves);
}

Array to_loss(PyObject* result) {
  if (Scalar scalar; !is_array(result) && !to_scalar(result, scalar)) {
    fail<TypeError>(
        "grad: the function must return a 0-d float array, got ", type_name(result),
        PyTuple_Check(result) ? ". To return more than the loss, pass has_aux=True" : "");
  }
  return to_array(result);
}

void check_tuple(PyObject* arguments) {
  if (!PyTuple_Check(arguments)) fail<TypeError>("expected a tuple, got ", type_name(arguments));
}

Shape checked_positions(Dims argnums, Py_ssize_t count) {
  Shape positions;
  for (const int64_t given : argnums) {
    if (given < -count || given >= count) {
      fail<TypeError>("grad: argnums names argument ", given, ", but the call has ", count,
                      " positional arguments");
    }
    const int64_t position = given < 0 ? given + count : given;
    if (std::find(positions.begin(), positions.end(), position) != positions.end()) {
      fail<ValueError>("grad: argnums names argument ", position, " twice");
    }
    positions.push_back(position);
  }
  return positions;
}

// Returns the loss, the auxiliary data or None, and a tuple of gradient trees.
Ref differentiate(PyObject* function, Dims argnums, bool has_aux, PyObject* arguments,
                  PyObject* keywords) {
  check_tuple(arguments);
  if (!PyDict_Check(keywords)) fail<TypeError>("expected a dict, got ", type_name(keywords));
  const auto argument = [&](Py_ssize_t i) { return Ref::borrow(PyTuple_GET_ITEM(arguments, i)); };
  const Shape positions = checked_positions(argnums, PyTuple_GET_SIZE(arguments));
  const Ref chosen =
      make_tuple(positions.size(), [&](Py_ssize_t i) { return argument(positions[i]); });
  const Forest primals("grad", chosen.get());

  GradScope scope("grad");
  const StandIns traced = trace("grad", scope, primals);
  const Ref traced_arguments = make_tuple(PyTuple_GET_SIZE(arguments), [&](Py_ssize_t i) {
    const int64_t* found = std::find(positions.begin(), positions.end(), i);
    if (found == positions.end()) return argument(i);
    return Ref::borrow(PyTuple_GET_ITEM(traced.tuple(), found - positions.begin()));
  });
  Ref result = call(function, traced_arguments.get(), keywords);
  traced.check_unchanged();
  const Ref aux = has_aux ? split_off_aux("grad", scope, result) : Ref::borrow(Py_None);
  const Array loss = scope.add_loss(to_loss(result.get()));
  return pack(wrap(loss), aux, primals.rebuild_gradients(gradients_of(loss, *scope.tape())));
}

struct Pullback {
  std::shared_ptr<Tape> tape;
  Forest primals;
  Tree outputs;
};

PyObject* call_pullback(PyObject* self, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    if (PyTuple_GET_SIZE(arguments) != 1 || (keywords != nullptr && PyDict_Size(keywords) > 0)) {
      fail<TypeError>("vjp: a pullback takes one argument: a cotangent shaped like the output");
    }
    const Pullback& pullback = Box<Pullback>::value_in(self);
    std::vector<Array> cotangents =
        pullback.outputs.matching_arrays(PyTuple_GET_ITEM(arguments, 0), "cotangents");
    return pullback.primals.rebuild_gradients(pullback.tape->pull_back(cotangents));
  });
}

int traverse_pullback(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  const Pullback& pullback = Box<Pullback>::value_in(self);
  const int status = pullback.primals.traverse(visit, arg);
  return status != 0 ? status : pullback.outputs.traverse(visit, arg);
}

// Returns the output, the pullback, and the auxiliary data or None.
Ref linearize(PyObject* function, bool has_aux, PyObject* arguments) {
  Forest primals("vjp", arguments);
  GradScope scope("vjp");
  const StandIns traced = trace("vjp", scope, primals);
  Ref result = call(function, traced.tuple());
  traced.check_unchanged();
  const Ref aux = has_aux ? split_off_aux("vjp", scope, result) : Ref::borrow(Py_None);
  Tree outputs("vjp", result.get());
  std::vector<Array> values = outputs.arrays(true);
  for (Array& value : values) value = scope.add_output(value);
  const Ref output = outputs.rebuild(values);
  return pack(output, Box<Pullback>::make({scope.tape(), std::move(primals), std::move(outputs)}),
              aux);
}

Ref without_gradients(PyObject* root) {
  if (is_array(root)) return wrap(stop_gradient(array_in(root)));
  const Tree tree("stop_gradient", root);
  std::vector<Ref> leaves = tree.leaves();
  for (Ref& leaf : leaves) {
    if (is_array(leaf.get())) leaf = wrap(stop_gradient(array_in(leaf.get())));
  }
  return tree.rebuild(leaves);
}

}  // namespace

void bind_transforms(PyObject* module) {
  Box<Pullback>::define(module, "jiffy._core._Pullback",
                        "Maps a cotangent of the output to a tuple of the primals' cotangents.",
                        {slot(Py_tp_call, call_pullback), slot(Py_tp_traverse, traverse_pullback)},
                        Py_TPFLAGS_HAVE_GC);
  const Scope scope(module);
  scope.def(
      "_differentiate(fun, argnums, has_aux, args, kwargs, /)",
      "The loss, the auxiliary data and the gradients of one call.",
      [](const Function& function, Dims argnums, bool has_aux, const Tuple& arguments,
         const Typed<"dict[str, Any]">& keywords) -> Typed<"tuple[Array, Any, Any]"> {
        return {differentiate(function.get(), argnums, has_aux, arguments.get(), keywords.get())};
      });
  scope.def("_linearize(fun, has_aux, args, /)",
            "The output, the pullback and the auxiliary data of one call.",
            [](const Function& function, bool has_aux, const Tuple& arguments) -> Tuple {
              return {linearize(function.get(), has_aux, arguments.get())};
            });
  scope.def(
      "stop_gradient(x, /)",
      "A copy of an array, or of each array in a tree, through which no gradient flows.",
      [](const Typed<"_Tree">& x) -> Typed<"_Tree"> { return {without_gradients(x.get())}; });
}

}  // namespace jiffy::python
