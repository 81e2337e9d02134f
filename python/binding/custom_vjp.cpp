// Functions with their own derivative, over trees.
#include "transforms/custom_vjp.h"

#include "binder.h"
#include "forest.h"
#include "subjects.h"

namespace jiffy::python {
namespace {

constexpr auto operation = "custom_vjp";

// The backward rule, and the trees around its arrays.
struct BackwardRule {
  Arrays operator()(const Arrays& saved, const Arrays& cotangents) const {
    std::vector<Ref> leaves = residuals.leaves();
    const Array* next = saved.data();
    for (Ref& leaf : leaves) {
      if (is_array(leaf.get())) leaf = wrap(*next++);
    }
    const Ref result =
        call(function.get(),
             pack(residuals.rebuild(leaves), outputs.rebuild_gradients(cotangents)).get());
    if (!PyTuple_Check(result.get()) || tuple_size(result.get()) != std::ssize(inputs.trees())) {
      fail<TypeError>(operation,
                      ": the backward rule must return a tuple with a cotangent for each of the ",
                      inputs.trees().size(), " arguments, got ", type_name(result.get()));
    }
    Arrays terms;
    Py_ssize_t position = 0;
    for (const Tree& tree : inputs.trees()) {
      const Ref given = item(result.get(), position++);
      for (const Ref& term : tree.matching_leaves(given.get(), "cotangents", Tree::Match::prefix)) {
        terms.push_back(term.get() == Py_None ? Array()
                                              : to_array(term.get(), {.python_float = float64}));
      }
    }
    return terms;
  }

  Ref function;
  Forest inputs;
  Tree outputs;
  Tree residuals;
};

Ref call_custom(const Callable& function, const Callable& forward, const Callable& backward,
                PyObject* arguments, PyObject* fixed) {
  const Forest forest(operation, arguments);
  const auto has_tracer = [](const Tree& tree) {
    return std::ranges::any_of(tree.leaves(), [](const Ref& x) {
      return is_array(x.get()) && is_traced(array_in(x.get()));
    });
  };
  if (has_tracer(Tree(operation, fixed))) {
    fail<TransformError>(operation,
                         ": an argument at nondiff_argnums is traced. Make it an ordinary "
                         "argument, and return None for it");
  }
  if (std::ranges::none_of(forest.trees(), has_tracer)) return call(function.get(), arguments);

  std::optional<Tree> outputs;
  const auto run = [&](const Callable& callee, const Arrays& inputs) {
    return call(callee.get(), forest.rebuild(inputs).get());
  };
  const CustomVjp custom{
      [&](const Arrays& inputs) {
        return outputs.emplace(operation, run(function, inputs).get()).arrays(true);
      },
      [&](const Arrays& inputs) {
        const auto [output, kept] =
            split_pair(run(forward, inputs).get(), operation, "the forward rule");
        const Tree residuals(operation, kept.get(), Tree::Leaves::all_floats);
        CustomVjp::Forward result{outputs.emplace(operation, output.get()).arrays(true),
                                  {},
                                  BackwardRule{backward.object, forest, *outputs, residuals}};
        for (const Ref& leaf : residuals.leaves()) {
          if (is_array(leaf.get())) result.residuals.push_back(array_in(leaf.get()));
        }
        return result;
      }};
  const Arrays results = apply_custom(custom, forest.arrays());
  return outputs->rebuild(results);
}

}  // namespace

void bind_custom_vjp(PyObject* module) {
  Scope(module).def(
      "_custom_vjp(fun, fwd, bwd, args, fixed_args, /)", "One call of a custom_vjp function.",
      [](const Callable& function, const Callable& forward, const Callable& backward,
         const Tuple& arguments, const Tuple& fixed) -> Typed<"Any"> {
        return {call_custom(function, forward, backward, arguments.get(), fixed.get())};
      });
}

}  // namespace jiffy::python
