// Functions with their own derivative, over trees.
#include "transforms/custom_vjp.h"

#include "binding/binder.h"
#include "binding/compile/body_call.h"
#include "binding/module.h"
#include "binding/ragged/ragged.h"
#include "binding/trees/argument_trees.h"
#include "transforms/tape.h"
#include "transforms/vmap.h"

namespace jiffy::python {
namespace {

constexpr auto operation = "custom_vjp";

// A Ragged counts as its values.
const Array* values_in(PyObject* leaf) {
  if (is_ragged(leaf)) return &ragged_in(leaf).values();
  return is_array(leaf) ? &array_in(leaf) : nullptr;
}

bool is_traced_leaf(const Ref& leaf) {
  if (is_row(leaf.get()) && row_in(leaf.get()).is_traced())
    row_in(leaf.get()).owner->batch().abandon("it gives a row to a custom_vjp function");
  const Array* values = values_in(leaf.get());
  return values != nullptr && is_traced(*values);
}

// The backward rule, and the trees around its arrays.
struct BackwardRule {
  static Array to_cotangent(PyObject* term, PyObject* input) {
    if (term == Py_None) return {};
    if (!is_ragged(term) || !is_ragged(input))
      return to_array(term, {.python_float = weak_float64});
    check_same_rows(operation, ragged_in(input), ragged_in(term));
    return ragged_in(term).values();
  }

  Arrays operator()(const Arrays& saved, const Arrays& cotangents) const {
    Arrays terms;
    within_body([&] { terms = run(saved, cotangents); });
    return terms;
  }

  Arrays run(const Arrays& saved, const Arrays& cotangents) const {
    std::vector<Ref> leaves = residuals.leaves();
    const Array* next = saved.data();
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (values_in(leaves[i].get()) != nullptr) leaves[i] = residuals.wrap_leaf(i, *next++);
    }
    const Ref result = call_body(function.get(), {residuals.root(), outputs.root()}, [&] {
      return pack(residuals.rebuild(leaves), outputs.rebuild_gradients(cotangents));
    });
    if (!PyTuple_Check(result.get()) || tuple_size(result.get()) != std::ssize(inputs.trees())) {
      fail<TypeError>(operation,
                      ": the backward rule must return a tuple with a cotangent for each of the ",
                      inputs.trees().size(), " arguments, got ", type_name(result.get()));
    }
    Arrays terms;
    Py_ssize_t position = 0;
    for (const Tree& tree : inputs.trees()) {
      const Ref given = item(result.get(), position++);
      const Ref* input = tree.leaves().data();
      for (const Ref& term : tree.matching_leaves(given.get(), "cotangents", Tree::Match::prefix)) {
        terms.push_back(to_cotangent(term.get(), input++->get()));
      }
    }
    return terms;
  }

  int traverse(visitproc visit, void* arg) const {
    Py_VISIT(function.get());
    if (const int status = inputs.traverse(visit, arg)) return status;
    if (const int status = outputs.traverse(visit, arg)) return status;
    return residuals.traverse(visit, arg);
  }

  Ref function;
  ArgumentTrees inputs;
  Tree outputs;
  Tree residuals;
};

Ref call_custom(const Callable& function, const Callable& forward, const Callable& backward,
                PyObject* arguments, PyObject* fixed) {
  const ArgumentTrees argument_trees(operation, arguments);
  const auto has_tracer = [](const Tree& tree) {
    return std::ranges::any_of(tree.leaves(), is_traced_leaf);
  };
  if (has_tracer(Tree(operation, fixed))) {
    fail<TransformError>(operation,
                         ": an argument at nondiff_argnums is traced. Make it an ordinary "
                         "argument, and return None for it");
  }
  if (std::ranges::none_of(argument_trees.trees(), has_tracer))
    return call(function.get(), arguments);

  std::optional<Tree> outputs;
  const auto run = [&](const Callable& callee, const Arrays& inputs) {
    return call(callee.get(), argument_trees.rebuild(inputs).get());
  };
  const CustomVjp custom{
      [&](const Arrays& inputs) {
        return outputs.emplace(operation, run(function, inputs).get()).arrays(true);
      },
      [&](const Arrays& inputs) {
        const auto [output, kept] =
            split_pair(run(forward, inputs).get(), operation, "the forward rule");
        const Tree residuals(operation, kept.get(), Tree::Leaves::all_floats);
        CustomVjp::Forward result{
            outputs.emplace(operation, output.get()).arrays(true),
            {},
            BackwardRule{backward.object, argument_trees, *outputs, residuals}};
        for (const Ref& leaf : residuals.leaves()) {
          if (const Array* values = values_in(leaf.get())) result.residuals.push_back(*values);
        }
        return result;
      }};
  const Arrays results = apply_custom(custom, argument_trees.arrays());
  return outputs->rebuild(results);
}

}  // namespace

int traverse_rules(const Tape& tape, visitproc visit, void* arg) {
  for (const Tape::CustomCall& call : tape.custom_calls()) {
    const auto* rule = unbatched_rule(&call.backward)->target<BackwardRule>();
    if (const int status = rule != nullptr ? rule->traverse(visit, arg) : 0) return status;
  }
  return 0;
}

void bind_custom_vjp(PyObject* module) {
  Scope(module).def(
      "_custom_vjp(fun, fwd, bwd, args, fixed_args, /)", "One call of a custom_vjp function.",
      [](const Callable& function, const Callable& forward, const Callable& backward,
         const Tuple& arguments, const Tuple& fixed) -> Typed<"Any"> {
        return {call_custom(function, forward, backward, arguments.get(), fixed.get())};
      });
}

}  // namespace jiffy::python
