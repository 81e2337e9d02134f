// Finding in another tree what corresponds to each leaf.
#include "binding/compile/notes.h"
#include "binding/ragged/ragged.h"
#include "binding/trees/entries.h"
#include "binding/trees/holders.h"
#include "binding/trees/module_object.h"
#include "binding/trees/tree.h"

namespace jiffy::python {

class Tree::Matcher {
 public:
  Matcher(const Tree& tree, const char* other_name, Match match)
      : tree_(tree), other_name_(other_name), match_(match) {
    leaves.reserve(tree.leaves_.size());
  }

  // `fixed` says that `other` lies in a buffer or a frozen attribute.
  void visit(int self, PyObject* other, bool fixed) {
    const Node& node = tree_.nodes_[self];
    note_tree_node(other, node.is_in_module);
    if (match_ == Match::prefix && kind_of(other) <= Kind::leaf &&
        (other == Py_None || PyIndex_Check(other) != 0 || is_ragged_axis(other)) &&
        !is_array(other)) {
      for (int i = self; i < node.end; ++i) {
        if (tree_.nodes_[i].kind == Kind::leaf) leaves.push_back(Ref::borrow(other));
      }
      return;
    }
    if (node.kind == Kind::constant && other != Py_None)
      refuse(self, join({"expected None, got ", type_name(other)}));
    if (node.kind != Kind::leaf && node.kind < Kind::tuple) return;
    // Either tree may have a layer bare that the other has compiled.
    const Ref layer = node.is_in_module && node.kind >= Kind::method && !is_module(other)
                          ? unwrap_layer(other)
                          : Ref();
    if (layer && layer.get() != other) note_tree_node(other = layer.get(), true);
    if (node.kind == Kind::method) {
      if (!PyMethod_Check(other)) refuse(self, join({"expected a method, got ", type_name(other)}));
      return visit(self + 1, PyMethod_GET_SELF(other), fixed);
    }
    if (node.kind == Kind::leaf) {
      if (fixed) refuse(self, "it was frozen when they were made");
      return leaves.push_back(Ref::borrow(other));
    }
    const Ref entries = entries_like(self, other);
    const FixedNames names(entries.get(), node.kind == Kind::module && tree_.omits_fixed());
    for (int child = self + 1; child < node.end; child = tree_.nodes_[child].end) {
      const Node& entry = tree_.nodes_[child];
      const Ref value = entry.key ? find_item(entries.get(), entry.key.get())
                                  : Ref::borrow(PyTuple_GET_ITEM(entries.get(), entry.position));
      if (!value) refuse(child, "it is missing");
      visit(child, value.get(), node.kind == Kind::module ? names.has(entry.key.get()) : fixed);
    }
  }

  std::vector<Ref> leaves;

 private:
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
};

std::vector<Ref> Tree::matching_leaves(PyObject* other, const char* other_name, Match match) const {
  Matcher matcher(*this, other_name, match);
  matcher.visit(0, other, false);
  return std::move(matcher.leaves);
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
