// Finding in another tree what corresponds to each leaf.
#include <set>
#include <unordered_map>

#include "binding/compile/audit_hooks.h"
#include "binding/ragged/ragged.h"
#include "binding/trees/container_entries.h"
#include "binding/trees/module_object.h"
#include "binding/trees/reference_holders.h"
#include "binding/trees/tree.h"
#include "jiffy/elementwise.h"
#include "ops/training/unused_gradients.h"

namespace jiffy::python {

class Tree::Matcher {
 public:
  Matcher(const Tree& tree, const char* other_name, Match match)
      : tree_(tree), other_name_(other_name), match_(match) {
    leaves_.reserve(tree.leaves_.size());
  }

  std::vector<Ref> run(PyObject* root) {
    visit(0, root, Place::plain);
    // Gradients by two arguments that share a parameter each have a part of its gradient.
    is_adding_ = true;
    for (size_t i = 0; i < repeats_.size(); ++i) {  // Each may add more.
      const auto [first, other] = repeats_[i];
      visit(first, other.get(), Place::gradient);
    }
    return std::move(leaves_);
  }

 private:
  enum class Place { plain, gradient, fixed };  // The last is a buffer or a frozen attribute.

  static Place place_in(PyObject* module, bool is_fixed) {
    if (is_fixed) return Place::fixed;
    return module_in(module).is_gradient ? Place::gradient : Place::plain;
  }

  void visit(int self, PyObject* other, Place place) {
    const Node& node = tree_.nodes_[self];
    note_tree_node(other, node.is_in_module);
    if (match_ == Match::prefix && kind_of(other) <= Kind::leaf &&
        (other == Py_None || PyIndex_Check(other) != 0 || is_ragged_axis(other)) &&
        !is_array(other)) {
      for (int i = self; i < node.end; ++i) {
        if (tree_.nodes_[i].kind == Kind::leaf) leaves_.push_back(Ref::borrow(other));
      }
      return;
    }
    if (node.kind == Kind::constant && other != Py_None)
      refuse(self, join({"expected None, got ", type_name(other)}));
    if (node.kind == Kind::repeat) note_repeat(node.reference, other, place);
    if (node.kind == Kind::closure) note_alias(node, other, place);
    if (node.kind != Kind::leaf && node.kind < Kind::tuple) return;
    // Either tree may have a layer bare that the other has compiled.
    const Ref layer = node.is_in_module && node.kind >= Kind::method && !is_module(other)
                          ? unwrap_layer(other)
                          : Ref();
    if (layer && layer.get() != other) note_tree_node(other = layer.get(), true);
    if (node.kind == Kind::method) {
      if (!PyMethod_Check(other)) refuse(self, join({"expected a method, got ", type_name(other)}));
      return visit(self + 1, PyMethod_GET_SELF(other), place);
    }
    if (node.kind == Kind::leaf) {
      if (place == Place::fixed) refuse(self, "it was frozen when they were made");
      return is_adding_ ? add_part(self, other) : leaves_.push_back(Ref::borrow(other));
    }
    const Ref entries = entries_like(self, other);
    const FixedNames names(entries.get(), node.kind == Kind::module && tree_.omits_fixed());
    for (int child = self + 1; child < node.end; child = tree_.nodes_[child].end) {
      const Node& entry = tree_.nodes_[child];
      const Ref value = entry.key ? find_item(entries.get(), entry.key.get())
                                  : Ref::borrow(PyTuple_GET_ITEM(entries.get(), entry.position));
      if (!value) refuse(child, "it is missing");
      visit(child, value.get(),
            node.kind == Kind::module ? place_in(other, names.has(entry.key.get())) : place);
    }
  }

  void note_repeat(int first, PyObject* other, Place place) {
    const bool is_leaf = tree_.nodes_[first].kind == Kind::leaf;
    Ref part = is_leaf ? Ref::borrow(other) : module_behind(other);
    if (!part || (is_leaf ? place : place_in(part.get(), false)) != Place::gradient) return;
    if (noted_.emplace(first, part.get()).second) repeats_.emplace_back(first, std::move(part));
  }

  // A wrapper round a layer that the tree also holds bare has no nodes inside it.
  void note_alias(const Node& node, PyObject* other, Place place) {
    const Ref layer = module_behind(node.object.get());
    if (!layer) return;
    if (modules_.empty()) {
      for (int i = 0; i < std::ssize(tree_.nodes_); ++i) {
        if (tree_.nodes_[i].kind == Kind::module) modules_.emplace(tree_.nodes_[i].object.get(), i);
      }
    }
    if (const auto first = modules_.find(layer.get()); first != modules_.end())
      note_repeat(first->second, other, place);
  }

  void add_part(int self, PyObject* part) {
    const int leaf = tree_.nodes_[self].reference;
    Ref& total = leaves_[leaf];
    if (part == total.get() || !is_array(part) || !is_array(total.get())) return;
    added_.emplace(leaf, total.get());
    if (!added_.emplace(leaf, part).second) return;
    const Array terms[] = {array_in(total.get()), array_in(part)};
    const UnusedSources sources(terms);
    total = wrap_array(sources.pass_to(terms[0] + terms[1]));
  }

  // `other`'s entries, in the form of the node's.
  Ref entries_like(int self, PyObject* other) const {
    const Node& node = tree_.nodes_[self];
    const Kind kind = kind_of(other);
    const auto is_sequence = [](Kind k) { return k == Kind::tuple || k == Kind::list; };
    // Named tuples of two classes may have the same fields in another order.
    const auto is_named = [](PyObject* x) { return PyTuple_Check(x) && !PyTuple_CheckExact(x); };
    const bool names_differ = is_named(other) && is_named(node.object.get()) &&
                              Py_TYPE(other) != Py_TYPE(node.object.get());
    if (names_differ || (kind != node.kind && !(is_sequence(kind) && is_sequence(node.kind)))) {
      refuse(self,
             join({"expected a ", type_name(node.object.get()), ", got ", type_name(other),
                   kind == Kind::module ? ". Use the Module itself, not a list of its parameters"
                                        : ""}));
    }
    if (kind == Kind::module) return attributes_of(other);
    Ref entries = kind == Kind::dataclass ? field_values(other)
                  : kind == Kind::list    ? Ref::steal(PyList_AsTuple(other))
                                          : Ref::borrow(other);
    if (size_of(entries) != size_of(node.entries)) {
      refuse(self, join({"expected ", size_of(node.entries), " entries, got ", size_of(entries)}));
    }
    return entries;
  }

  [[noreturn]] void refuse(int node, const std::string& problem) const {
    fail<ValueError>(tree_.operation_, ": the ", other_name_, " do not match at ",
                     tree_.path_of(node), ": ", problem);
  }

  const Tree& tree_;
  const char* other_name_;
  Match match_;
  std::vector<Ref> leaves_;
  std::vector<std::pair<int, Ref>> repeats_;  // a node, and what a gradient has where it recurs
  std::set<std::pair<int, PyObject*>> noted_;
  std::set<std::pair<int, PyObject*>> added_;   // by leaf
  std::unordered_map<PyObject*, int> modules_;  // their nodes, found on first need
  bool is_adding_ = false;
};

std::vector<Ref> Tree::matching_leaves(PyObject* other, const char* other_name, Match match) const {
  return Matcher(*this, other_name, match).run(other);
}

std::vector<Array> Tree::matching_arrays(PyObject* other, const char* other_name) const {
  return as_arrays(matching_leaves(other, other_name, Match::exact));
}

std::vector<Array> Tree::as_arrays(std::span<const Ref> leaves) const {
  std::vector<Array> result(leaves.size());
  for (size_t i = 0; i < leaves.size(); ++i)
    result[i] = leaf_as_array(leaves[i].get(), leaf_nodes_[i], true);
  return result;
}

}  // namespace jiffy::python
