// What jiffy.tree and nn.Module call.
#include <unordered_set>

#include "binding/binder.h"
#include "binding/module.h"
#include "binding/trees/argument_trees.h"
#include "binding/trees/container_entries.h"
#include "binding/trees/module_object.h"
#include "binding/trees/stand_in.h"
#include "binding/trees/unused_gradients.h"
#include "jiffy/jiffy.h"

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

bool are_equal(const Array& a, const Array& b) {
  return a.shape() == b.shape() && all((a == b) | (isnan(a) & isnan(b))).item<bool>();
}

// Stacking models into an ensemble would give them all the first one's buffers.
void check_same_buffers(const Tree& first, PyObject* rest) {
  std::unordered_set<PyObject*> stacked;
  for (const Ref& leaf : first.leaves()) stacked.insert(leaf.get());
  const Tree whole("tree.map", first.root(), Tree::Leaves::all_arrays);
  for (Py_ssize_t i = 0; i < tuple_size(rest); ++i) {
    const std::vector<Ref> others =
        whole.matching_leaves(item(rest, i).get(), "trees", Tree::Match::exact);
    for (size_t leaf = 0; leaf < others.size(); ++leaf) {
      PyObject* ours = whole.leaves()[leaf].get();
      PyObject* theirs = others[leaf].get();
      if (ours == theirs || stacked.contains(ours) || !is_array(ours)) continue;
      if (is_array(theirs) && are_equal(array_in(ours), array_in(theirs))) continue;
      fail<ValueError>("tree.map: the Modules differ at ", whole.path_of_leaf(leaf),
                       ", a buffer or frozen parameter, which is no leaf and "
                       "cannot be stacked. Unfreeze it, or keep it outside the Module");
    }
  }
}

Ref map_leaves(PyObject* function, PyObject* root, PyObject* rest) {
  const Tree tree("tree.map", root);
  std::vector<std::vector<Ref>> columns = {tree.leaves()};
  for (Py_ssize_t i = 0; i < tuple_size(rest); ++i) {
    columns.push_back(tree.matching_leaves(item(rest, i).get(), "trees", Tree::Match::exact));
  }
  // Zeros without the mark are a true gradient in a Module that `grad` made, or beside a leaf that
  // has the mark. Elsewhere they may be a mask or the start of a sum.
  std::vector<bool> are_gradients;
  const auto is_gradient = [&](Py_ssize_t column) -> bool {
    for (Py_ssize_t i = std::ssize(are_gradients); i <= column; ++i) {
      are_gradients.push_back(
          std::ranges::any_of(columns[i], is_marked_leaf, &Ref::get) ||
          (i == 0 ? tree.is_gradient() : Tree("tree.map", item(rest, i - 1).get()).is_gradient()));
    }
    return are_gradients[column];
  };
  std::vector<Ref> results(tree.leaves().size());
  for (size_t leaf = 0; leaf < results.size(); ++leaf) {
    const Ref row = make_tuple(std::ssize(columns), [&](Py_ssize_t i) { return columns[i][leaf]; });
    results[leaf] = call_on_leaves(function, row.get(), is_gradient);
  }
  // A gradient has no buffers or helpers of its own, so those of a model after it are taken.
  for (Py_ssize_t i = 0; i < tuple_size(rest) && tree.is_gradient(); ++i) {
    const Tree model("tree.map", item(rest, i).get());
    if (!model.is_gradient() && model.has_structure_of(tree)) return model.rebuild_apart(results);
  }
  const auto keeps_rank = [](const Ref& a, const Ref& b) {
    return !is_array(a.get()) || !is_array(b.get()) ||
           array_in(a.get()).ndim() >= array_in(b.get()).ndim();
  };
  if (tree.has_other_state() && !std::ranges::equal(tree.leaves(), results, keeps_rank))
    check_same_buffers(tree, rest);
  return tree.rebuild_apart(results);
}

// Wrappers count only inside a Module, so anything else is put in one.
std::vector<Ref> modules_in(PyObject* root) {
  if (is_module(root)) return Tree("modules", root).modules();
  const Ref holder = Ref::steal(allocate_module(module_type));
  check(PyDict_SetItemString(attributes_of(holder.get()).get(), "tree", root));
  std::vector<Ref> found = Tree("modules", holder.get()).modules();
  found.erase(found.begin());
  return found;
}

// `deepcopy` leaves functions and weak references as they are.
void repoint_deep_copies(PyObject* originals, PyObject* twins) {
  Redirector redirector(Redirector::everywhere, Redirector::Purpose::copy);
  std::vector<Ref> modules;
  for (Py_ssize_t i = 0; i < tuple_size(originals); ++i) {
    const Ref twin = item(twins, i);
    redirector.replace(item(originals, i).get(), twin.get());
    if (!is_module(twin.get()) || twin.get() == item(originals, i).get()) continue;
    redirector.replace(twin.get(), twin.get());
    modules.push_back(twin);
  }
  for (const Ref& module : modules) redirector.repoint(module.get());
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
              return {tree.rebuild_apart(leaves)};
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
  scope.def("_modules(tree, /)", "Each Module in a tree, once.",
            [](const Any& root) -> Tuple { return {tuple_of(modules_in(root.get()))}; });
  scope.def(
      "_first_paths(module, /, wrapped=True)",
      "Each Module and array in a Module with its path, or those outside wrappers.",
      [](const Any& root, bool wrapped) -> Typed<"tuple[tuple[str, Any], ...]"> {
        const auto found =
            Tree("state_dict", root.get(), Tree::Leaves::all_arrays).first_paths(wrapped);
        return {make_tuple(std::ssize(found), [&](Py_ssize_t i) {
          return pack(to_python(found[i].first), found[i].second);
        })};
      });
  scope.def("_unwrap(layer, /)", "The Module or bound method inside wrappers, or else the object.",
            [](const Any& layer) -> Any { return {unwrap_layer(layer.get())}; });
  scope.def("_detached(stand_in, /)", "An instance of a helper's own class, with what it shows.",
            [](const Any& stand_in) -> Any {
              if (stood_for(stand_in.get()) == nullptr)
                fail<TypeError>("expected a stand-in, got ", type_name(stand_in.get()));
              return {duplicate(stand_in.get(), Holder::instance)};
            });
  scope.def("_repoint_deep_copies(originals, copies, /)",
            "Makes the closures in copied Modules refer to the copies.",
            [](const Tuple& originals, const Tuple& twins) {
              repoint_deep_copies(originals.get(), twins.get());
            });
}

}  // namespace jiffy::python
