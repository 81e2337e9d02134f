#include "binding/trees/tree.h"

#include <algorithm>

#include "binding/array/conversion.h"
#include "binding/ragged/ragged.h"
#include "binding/trees/container_entries.h"
#include "binding/trees/module_object.h"
#include "binding/trees/stand_in.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {

Ref Tree::contents_of(PyObject* container) {
  if (PyList_Check(container)) return Ref::steal(PyList_AsTuple(container));
  const Ref entries = PyDict_Check(container) ? Ref::borrow(container) : all_values(container);
  return Ref::steal(PyList_AsTuple(Ref::steal(PyDict_Values(entries.get())).get()));
}

std::string Tree::path_of(int node) const {
  if (node == 0) return "the root";
  const Node& last = nodes_[node];
  const std::string step = last.key ? text_of(last.key.get()) : std::to_string(last.position);
  return last.parent == 0 ? step : path_of(last.parent) + "." + step;
}

PyObject* Tree::outermost_module(size_t leaf) const {
  if (!is_in_module(leaf)) return nullptr;
  int node = nodes_[0].kind == Kind::module ? 0 : leaf_nodes_[leaf];
  while (nodes_[node].is_in_module) node = nodes_[node].parent;
  return nodes_[node].object.get();
}

Array Tree::leaf_as_array(PyObject* leaf, int node, bool convert) const {
  if (is_array(leaf)) return array_in(leaf);
  PyObject* counterpart = nodes_[node].object.get();
  if (is_ragged(leaf) && is_ragged(counterpart)) {
    check_same_rows(operation_, ragged_in(counterpart), ragged_in(leaf));
    return ragged_in(leaf).values();
  }
  if (!convert || !is_array_like(leaf)) {
    fail<TypeError>(operation_, ": expected ", convert ? "an array or a number" : "a Jiffy array",
                    " at ", path_of(node), ", got ", type_name(leaf),
                    unwrap_layer(leaf).get() != leaf
                        ? ". Pass the Module itself: a compiled or transformed layer counts as one "
                          "only as an attribute of another Module"
                        : "");
  }
  return to_array(leaf, {.python_float = weak_float64});
}

std::vector<Array> Tree::arrays(bool convert) const {
  std::vector<Array> result;
  result.reserve(leaves_.size());
  for (size_t i = 0; i < leaves_.size(); ++i) {
    result.push_back(leaf_as_array(leaves_[i].get(), leaf_nodes_[i], convert));
  }
  return result;
}

bool Tree::is_container(PyObject* object) {
  const Kind kind = kind_of(object);
  return kind >= Kind::tuple && kind != Kind::module;
}

bool Tree::has_structure_of(const Tree& other) const {
  return std::ranges::equal(nodes_, other.nodes_, [](const Node& a, const Node& b) {
    if (a.kind != b.kind || a.end != b.end || a.reference != b.reference ||
        a.position != b.position)
      return false;
    if (a.entries && (plain_type(a.object.get()) != plain_type(b.object.get()) ||
                      size_of(a.entries) != size_of(b.entries)))
      return false;
    return a.key && b.key ? check(PyObject_RichCompareBool(a.key.get(), b.key.get(), Py_EQ)) != 0
                          : !a.key && !b.key;
  });
}

Tree Tree::skeleton() const {
  std::vector<Ref> placeholders(leaves_.size());
  for (Ref& placeholder : placeholders) placeholder = wrap(allocate(operation_, float32, {0}));
  return {operation_, rebuild(placeholders).get(), which_};
}

bool Tree::Copies::Container::has_changed() const {
  return !have_same_items(contents_of(copy.get()), contents);
}

int Tree::traverse(visitproc visit, void* arg) const {
  for (const Node& node : nodes_) {
    Py_VISIT(node.key.get());
    Py_VISIT(node.object.get());
    Py_VISIT(node.entries.get());
    Py_VISIT(node.wrapper.get());
  }
  for (const Ref& leaf : leaves_) Py_VISIT(leaf.get());
  return 0;
}

bool Tree::is_gradient() const {
  return std::ranges::any_of(nodes_, [](const Node& node) {
    return node.kind == Kind::module && module_in(node.object.get()).is_gradient;
  });
}

std::vector<std::pair<std::string, Ref>> Tree::first_paths(bool with_wrapped) const {
  std::vector<std::pair<std::string, Ref>> result;
  for (int i = 0; i < std::ssize(nodes_);) {
    const Node& node = nodes_[i];
    const bool is_wanted = with_wrapped || !node.wrapper;
    if (is_wanted && (node.kind == Kind::module || node.kind == Kind::leaf))
      result.emplace_back(i == 0 ? "" : path_of(i), node.object);
    i = is_wanted ? i + 1 : node.end;
  }
  return result;
}

std::vector<Ref> Tree::modules() const {
  std::vector<Ref> result;
  for (const Node& node : nodes_) {
    if (node.kind == Kind::module) result.push_back(node.object);
  }
  return result;
}

}  // namespace jiffy::python
