// vmap and scan over trees.
#include "binder.h"
#include "forest.h"
#include "subjects.h"
#include "transforms/vmap.h"

namespace jiffy::python {
namespace {

using Any = Typed<"Any">;
using Positions = VmapOptions::Positions;

// An axis for each leaf, from an int, None, or a tree of them that is a prefix of this one.
Positions axes_for(const Tree& tree, PyObject* prefix, const char* name) {
  Positions axes;
  for (const Ref& axis : tree.matching_leaves(prefix, name, Tree::Match::prefix)) {
    if (axis.get() == Py_None) {
      axes.emplace_back();
    } else if (PyIndex_Check(axis.get()) != 0 && !PyBool_Check(axis.get())) {
      axes.emplace_back(PyNumber_AsSsize_t(axis.get(), PyExc_ValueError));
      if (PyErr_Occurred() != nullptr) throw PythonError();
    } else {
      fail<TypeError>("vmap: ", name, " must hold integers and None, got ", type_name(axis.get()));
    }
  }
  return axes;
}

Randomness to_randomness(const std::string& name) {
  if (name == "different") return Randomness::different;
  if (name == "same") return Randomness::same;
  if (name == "error") return Randomness::error;
  fail<ValueError>("vmap: randomness must be 'different', 'same' or 'error', got '", name, "'");
}

// `function` takes the mapped arguments only, each of which has its entry in `in_axes`.
Ref map_over(PyObject* function, PyObject* arguments, PyObject* in_axes, PyObject* out_axes,
             std::optional<int64_t> axis_size, Randomness randomness) {
  const Forest forest("vmap", arguments);
  if (tuple_size(in_axes) != tuple_size(arguments))
    fail<ValueError>("vmap: expected in_axes for each argument");
  std::vector<Positions> axes;
  std::vector<Arrays> mapped;
  BatchSize size(axis_size);
  for (const Tree& tree : forest.trees()) {
    const Positions& own =
        axes.emplace_back(axes_for(tree, item(in_axes, std::ssize(axes)).get(), "in_axes"));
    if (own.empty() && !tree.modules().empty()) {
      fail<ValueError>(
          "vmap: a mapped Module has no trainable parameters, and buffers and frozen ones are "
          "shared by "
          "all rows. Unfreeze it, or give None in in_axes");
    }
    Arrays& arrays = mapped.emplace_back(own.size());
    for (size_t leaf = 0; leaf < own.size(); ++leaf) {
      if (own[leaf]) size.add(arrays[leaf] = tree.array(leaf), *own[leaf]);
    }
  }
  VmapScope scope(size.value(), randomness);
  const StandIns rows(forest, [&](size_t tree, size_t leaf) {
    const std::optional<int64_t> axis = axes[tree][leaf];
    return axis ? wrap(scope.add_argument(mapped[tree][leaf], *axis))
                : forest.trees()[tree].leaves()[leaf];
  });
  const Tree outputs("vmap", call(function, rows.tuple()).get());
  rows.check_unchanged();
  const Positions positions = axes_for(outputs, out_axes, "out_axes");
  std::vector<Ref> leaves = outputs.leaves();
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (positions[i] || is_array(leaves[i].get()))
      leaves[i] = wrap(scope.value_of(outputs.array(i), positions[i]));
  }
  return outputs.rebuild(leaves);
}

// A Python float takes the inputs' float dtype, as it would on meeting them in a loop.
Arrays first_carry(const Tree& carries, const Arrays& inputs) {
  DType dtype = bool_;
  for (const Array& x : inputs)
    dtype = is_inexact(x.dtype()) ? promote_types(dtype, x.dtype()) : dtype;
  Arrays carry = carries.arrays(true);
  for (size_t i = 0; i < carry.size() && is_inexact(dtype); ++i) {
    PyObject* leaf = carries.leaves()[i].get();
    if (PyFloat_CheckExact(leaf)) carry[i] = to_array(leaf, {real_dtype_of(dtype)});
    if (PyComplex_CheckExact(leaf)) carry[i] = to_array(leaf, {complex_dtype_of(dtype)});
  }
  return carry;
}

Ref scan_over(PyObject* function, PyObject* initial, PyObject* inputs, ScanOptions options) {
  const Tree carries("scan", initial, Tree::Leaves::all_arrays);
  const Tree slices("scan", inputs);
  std::optional<Tree> outputs;
  const auto step = [&](const Arrays& carry, const Arrays& x) {
    check(PyErr_CheckSignals());
    const Ref result = call(function, pack(carries.rebuild(carry), slices.rebuild(x)).get());
    const auto [next, output] =
        split_pair(result.get(), "scan", "the function, as (carry, output),");
    if (!outputs) outputs.emplace("scan", output.get(), Tree::Leaves::all_arrays);
    return ScanResult{carries.matching_arrays(next.get(), "carries"),
                      outputs->matching_arrays(output.get(), "outputs")};
  };
  const Arrays steps = slices.arrays(true);
  const ScanResult result = scan(step, first_carry(carries, steps), steps, options);
  return pack(carries.rebuild(result.carry), outputs->rebuild(result.outputs));
}

}  // namespace

void bind_mapping(PyObject* module) {
  const Scope scope(module);
  scope.def("_vmap(fun, args, in_axes, out_axes, axis_size, randomness, /)",
            "One call of a mapped function.",
            [](const Callable& function, const Tuple& arguments, const Tuple& in_axes,
               const Any& out_axes, std::optional<int64_t> axis_size,
               const std::string& randomness) -> Any {
              return {map_over(function.get(), arguments.get(), in_axes.get(), out_axes.get(),
                               axis_size, to_randomness(randomness))};
            });
  scope.def(
      "scan(f, init, xs=None, length=None, reverse=False)",
      "Runs `carry, y = f(carry, x)` for each x along the first axis of `xs`, and returns the last "
      "carry "
      "and the stacked ys. All three may be trees, and xs and y may be None.",
      [](const Typed<"Callable[[Any, Any], tuple[Any, Any]]">& function, const Any& initial,
         const Any& inputs, std::optional<int64_t> length,
         bool reverse) -> Typed<"tuple[Any, Any]"> {
        return {scan_over(function.get(), initial.get(), inputs.get(), {length, reverse})};
      });
}

}  // namespace jiffy::python
