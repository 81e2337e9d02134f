// What jiffy.tree and nn.Module call.
#include "binding/binder.h"
#include "binding/subjects.h"
#include "binding/trees/forest.h"
#include "binding/trees/module_object.h"

namespace jiffy::python {

using TreeBox = Box<Tree>;

template <>
struct Caster<Tree> {
  static constexpr Annotation annotation{"_TreeDef"};
  explicit Caster(const Argument& argument) : object(argument.object()) {
    if (!Py_IS_TYPE(object, TreeBox::type)) argument.refuse("a structure from jiffy.tree.flatten");
  }
  const Tree& get() const { return TreeBox::value_in(object); }
  PyObject* object;
};

namespace {

using Any = Typed<"Any">;

Ref tuple_of(const std::vector<Ref>& items) {
  return make_tuple(std::ssize(items), [&](Py_ssize_t i) { return items[i]; });
}

PyObject* compare(PyObject* self, PyObject* other, int operation) {
  return guarded([&] {
    if (!Py_IS_TYPE(other, TreeBox::type) || (operation != Py_EQ && operation != Py_NE))
      return Ref::borrow(Py_NotImplemented);
    return to_python(TreeBox::value_in(self).has_structure_of(TreeBox::value_in(other)) ==
                     (operation == Py_EQ));
  });
}

Py_hash_t hash(PyObject* self) { return std::ssize(TreeBox::value_in(self).leaves()); }

PyObject* repr(PyObject* self) {
  return guarded([&] {
    const Tree& tree = TreeBox::value_in(self);
    std::string paths;
    for (size_t i = 0; i < tree.leaves().size(); ++i)
      paths += join({i > 0 ? ", " : "", tree.path_of_leaf(i)});
    return to_python(join({"TreeDef(", paths, ")"}));
  });
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return TreeBox::value_in(self).traverse(visit, arg);
}

Ref map_leaves(PyObject* function, PyObject* root, PyObject* rest) {
  const Tree tree("tree.map", root);
  std::vector<std::vector<Ref>> columns = {tree.leaves()};
  for (Py_ssize_t i = 0; i < tuple_size(rest); ++i) {
    columns.push_back(tree.matching_leaves(item(rest, i).get(), "trees", Tree::Match::exact));
  }
  std::vector<Ref> results(tree.leaves().size());
  for (size_t leaf = 0; leaf < results.size(); ++leaf) {
    results[leaf] =
        call(function,
             make_tuple(std::ssize(columns), [&](Py_ssize_t i) { return columns[i][leaf]; }).get());
  }
  // Stacking models into an ensemble would give them all the first one's buffers.
  const auto keeps_rank = [](const Ref& a, const Ref& b) {
    return !is_array(a.get()) || !is_array(b.get()) ||
           array_in(a.get()).ndim() >= array_in(b.get()).ndim();
  };
  const bool stacks = !std::ranges::equal(tree.leaves(), results, keeps_rank);
  for (Py_ssize_t i = 0; stacks && i < tuple_size(rest); ++i) {
    if (const auto path = tree.find_other_fixed(Tree("tree.map", item(rest, i).get()))) {
      fail<ValueError>("tree.map: the Modules differ at ", *path,
                       ", a buffer or frozen parameter, which is no leaf and "
                       "cannot be stacked. Unfreeze it, or keep it outside the Module");
    }
  }
  return tree.rebuild(results);
}

}  // namespace

void bind_trees(PyObject* module) {
  bind_module_type(module);
  TreeBox::define(module, "jiffy._core._TreeDef", "A tree's structure, without its leaves.",
                  {slot(Py_tp_richcompare, compare), slot(Py_tp_hash, hash), slot(Py_tp_repr, repr),
                   slot(Py_tp_traverse, traverse)},
                  Py_TPFLAGS_HAVE_GC)
      .property("num_leaves", "How many leaves it takes.",
                [](const Tree& tree) -> int64_t { return std::ssize(tree.leaves()); });
  const Scope scope(module);
  scope.def("_leaves(tree, /)", "See tree.leaves.", [](const Any& root) -> Tuple {
    return {tuple_of(Tree("tree.leaves", root.get()).leaves())};
  });
  scope.def(
      "_flatten(tree, /)", "See tree.flatten.",
      [](const Any& root) -> Typed<"tuple[tuple[Any, ...], _TreeDef]"> {
        const Tree tree("tree.flatten", root.get());
        return {pack(tuple_of(tree.leaves()), TreeBox::make(tree.skeleton()))};
      });
  scope.def("_unflatten(treedef, leaves, /)", "See tree.unflatten.",
            [](const Tree& tree, const Tuple& given) -> Any {
              std::vector<Ref> leaves(tuple_size(given.get()));
              if (leaves.size() != tree.leaves().size()) {
                fail<ValueError>("tree.unflatten: the structure takes ", tree.leaves().size(),
                                 " leaves, got ", leaves.size());
              }
              for (Py_ssize_t i = 0; i < std::ssize(leaves); ++i) leaves[i] = item(given.get(), i);
              return {tree.rebuild(leaves)};
            });
  scope.def("_map(f, tree, rest, /)", "See tree.map.",
            [](const Callable& function, const Any& root, const Tuple& rest) -> Any {
              return {map_leaves(function.get(), root.get(), rest.get())};
            });
  scope.def(
      "_named_leaves(tree, /)", "Each leaf of a tree, with its path.",
      [](const Any& root) -> Typed<"tuple[tuple[str, Array], ...]"> {
        const Tree tree("named_parameters", root.get());
        return {make_tuple(std::ssize(tree.leaves()), [&](Py_ssize_t i) {
          return pack(to_python(tree.path_of_leaf(i)), tree.leaves()[i]);
        })};
      });
  scope.def("_modules(tree, /)", "Each Module in a tree, once.", [](const Any& root) -> Tuple {
    return {tuple_of(Tree("modules", root.get()).modules())};
  });
}

}  // namespace jiffy::python
