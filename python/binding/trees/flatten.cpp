// Taking a tree apart.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "binding/array/object.h"
#include "binding/compile/audit_hooks.h"
#include "binding/ragged/ragged.h"
#include "binding/trees/container_entries.h"
#include "binding/trees/module_assignment.h"
#include "binding/trees/module_object.h"
#include "binding/trees/reference_holders.h"
#include "binding/trees/tree.h"
#include "core/interrupt.h"

namespace jiffy::python {
namespace {

// Far beyond any real model. It stops a container that holds itself.
constexpr int max_depth = 200;

// In their own order if they cannot be compared.
Ref sorted_keys(PyObject* dict) {
  Ref keys = Ref::steal(PyDict_Keys(dict));
  if (PyList_Sort(keys.get()) == 0) return keys;
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw PythonError();
  PyErr_Clear();
  return Ref::steal(PyDict_Keys(dict));
}

// Whether an object that is no part of the tree may lead back to it. Most Modules hold only sets of
// names, and must not pay for a search.
bool may_be_helper(PyObject* object) {
  const Holder holder = holder_of(object);
  if (holder != Holder::frozen) return holder != Holder::nothing;
  return !for_each_held(object, holder, [](PyObject* part) { return PyUnicode_CheckExact(part); });
}

}  // namespace

Tree::Kind Tree::kind_of(PyObject* object) {
  if (is_array(object)) return Kind::leaf;
  if (object == Py_None) return Kind::constant;
  if (PyTuple_Check(object)) return Kind::tuple;
  if (PyList_Check(object)) return Kind::list;
  if (PyDict_Check(object)) return Kind::dict;
  if (is_module(object)) return Kind::module;
  return is_dataclass(object) ? Kind::dataclass : Kind::leaf;
}

class Tree::Flattener {
 public:
  enum class Place { outside_modules, parameter, fixed };

  explicit Flattener(Tree& tree) : tree_(tree), nodes_(tree.nodes_) {}

  void run(PyObject* root) {
    const auto is_seen = [&](PyObject* object) { return seen_.contains(object); };
    visit(root, -1, nullptr, 0, Place::outside_modules);
    // Wrappers are entered only if some Module is found nowhere else. What was found without them
    // keeps its path, so a name does not depend on whether a compiled alias comes first.
    if (!std::ranges::all_of(wrapped_, is_seen, &Ref::get)) {
      for (const auto& [object, node] : seen_) held_directly_.insert(object);
      enters_wrappers_ = true;
      start_again(root);
    }
    // An array that is frozen anywhere is frozen everywhere, even where it was met earlier.
    if (std::ranges::any_of(fixed_, is_seen)) start_again(root);
  }

  bool has_met_scalar = false;  // in a Module

 private:
  void start_again(PyObject* root) {
    earlier_nodes_.push_back(std::exchange(nodes_, {}));
    tree_.leaves_.clear();
    tree_.leaf_nodes_.clear();
    seen_.clear();
    visit(root, -1, nullptr, 0, Place::outside_modules);
    for (Node& node : nodes_) {
      if (node.kind != Kind::repeat) continue;
      const auto first = seen_.find(node.object.get());
      if (first == seen_.end()) fail<Error>(tree_.operation_, ": the tree changed as it was read");
      node.reference = first->second;
    }
  }

  void visit(PyObject* object, int parent, PyObject* key, Py_ssize_t position, Place place) {
    const bool is_in_module = place != Place::outside_modules;
    note_tree_node(object, is_in_module);
    poll_.count();  // Containers that share entries can stand for a tree of any size.
    Kind kind = kind_of(object);
    if (kind == Kind::leaf && is_in_module) {
      kind = is_array(object) ? kind_of_array(object, place) : kind_of_other(object, parent);
      if (kind == Kind::closure && visit_wrapped(object, parent, key, position, place)) return;
    }
    if (kind == Kind::constant && is_in_module) return;

    const auto self = static_cast<int>(nodes_.size());
    int reference = static_cast<int>(tree_.leaves_.size());
    if (kind == Kind::module || (kind == Kind::leaf && is_in_module)) {
      if (open_wrappers_ > 0 && held_directly_.contains(object)) {
        kind = Kind::repeat;  // of a node that may be yet to come
      } else if (const auto [first, is_new] = seen_.try_emplace(object, self); !is_new) {
        kind = Kind::repeat;
        reference = first->second;
      }
    }
    nodes_.push_back({kind, is_in_module, false, parent, self + 1, reference, position,
                      Ref::borrow(key), Ref::borrow(object)});
    if (kind == Kind::leaf) {
      tree_.leaves_.push_back(Ref::borrow(object));
      tree_.leaf_nodes_.push_back(self);
    }
    if (kind < Kind::tuple) return;

    if (++depth_ > max_depth) {
      fail<ValueError>(tree_.operation_, ": the tree is nested more than ", max_depth,
                       " deep; does a container hold itself?");
    }
    visit_entries(self, kind, object, place);
    --depth_;
    if (kind < Kind::method && Py_TYPE(object)->tp_dictoffset != 0) note_extras(nodes_[self]);
    nodes_[self].end = static_cast<int>(nodes_.size());
    if (is_in_module && kind != Kind::module && nodes_[self].end == self + 1) drop_plain_data();
  }

  // Inside a Module, `constant` stands for whatever needs no node.
  Kind kind_of_array(PyObject* array, Place place) {
    has_met_scalar |= is_scalar(array);
    if (!is_inexact(array_in(array).dtype()) && tree_.which_ < Leaves::all_arrays) {
      tree_.has_other_state_ = true;
      return Kind::constant;
    }
    if (place != Place::fixed && !fixed_.contains(array)) return Kind::leaf;
    tree_.has_other_state_ = true;
    fixed_.insert(array);
    return Kind::fixed;
  }

  Kind kind_of_other(PyObject* object, int parent) {
    if (!PyType_IS_GC(Py_TYPE(object)) && !is_row(object)) return Kind::constant;
    if (is_row(object)) row_in(object).owner->batch().abandon("a Module holds a row");
    if (PyMethod_Check(object) && is_module(PyMethod_GET_SELF(object))) return Kind::method;
    if (carries_values(object)) return Kind::closure;
    nodes_[parent].holds_helpers |= may_be_helper(object);
    return Kind::constant;
  }

  // Whether it is a wrapper round a layer, whose node has now taken its place.
  bool visit_wrapped(PyObject* object, int parent, PyObject* key, Py_ssize_t position,
                     Place place) {
    const Ref layer = unwrap_layer(object);
    if (layer.get() == object) return false;
    if (!enters_wrappers_) {
      wrapped_.push_back(module_behind(layer.get()));
      return false;
    }
    const size_t self = nodes_.size();
    ++open_wrappers_;
    visit(layer.get(), parent, key, position, place);
    --open_wrappers_;
    if (self == nodes_.size()) return false;
    nodes_[self].wrapper = Ref::borrow(object);
    return true;
  }

  // An instance of a container's class may have attributes beside its entries.
  static void note_extras(Node& node) {
    const Py_ssize_t fields = node.kind == Kind::dataclass ? size_of(node.entries) : 0;
    node.holds_helpers |= size_of(attributes_of(node.object.get())) > fields;
  }

  // For the last node: a container in a Module that has nothing of the tree's in it.
  void drop_plain_data() {
    const Node& node = nodes_.back();
    const bool can_be_copied = node.kind == Kind::dict || node.kind == Kind::dataclass ||
                               PyList_CheckExact(node.object.get());
    tree_.has_other_state_ |= can_be_copied;
    if (can_be_copied && tree_.which_ == Leaves::all_state) return;
    nodes_[node.parent].holds_helpers |= node.holds_helpers;
    nodes_.pop_back();
  }

  void visit_entries(int self, Kind kind, PyObject* object, Place place) {
    if (kind == Kind::method) return visit(PyMethod_GET_SELF(object), self, nullptr, 0, place);
    if (kind == Kind::tuple || kind == Kind::list) {
      const Ref entries = nodes_[self].entries =
          kind == Kind::tuple ? Ref::borrow(object) : Ref::steal(PyList_AsTuple(object));
      for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(entries.get()); ++i) {
        visit(PyTuple_GET_ITEM(entries.get(), i), self, nullptr, i, place);
      }
      return;
    }
    const Ref entries = nodes_[self].entries =
        kind == Kind::dataclass
            ? field_values(object)
            : Ref::steal(PyDict_Copy(kind == Kind::module ? attributes_of(object).get() : object));
    if (PyDict_CheckExact(object) && place == Place::outside_modules) {
      const Ref keys = sorted_keys(entries.get());
      for (Py_ssize_t i = 0; i < PyList_GET_SIZE(keys.get()); ++i) {
        PyObject* key = PyList_GET_ITEM(keys.get(), i);
        if (const Ref value = find_item(entries.get(), key))
          visit(value.get(), self, key, 0, place);
      }
      return;
    }
    const FixedNames fixed(entries.get(), kind == Kind::module && tree_.omits_fixed());
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t cursor = 0; PyDict_Next(entries.get(), &cursor, &key, &value) != 0;) {
      if (kind == Kind::module) {
        place = fixed.has(key) ? Place::fixed : Place::parameter;
      } else if (place != Place::outside_modules && may_be_helper(key)) {
        nodes_[self].holds_helpers = true;
      }
      visit(value, self, key, 0, place);
    }
  }

  Tree& tree_;
  std::vector<Node>& nodes_;
  std::vector<std::vector<Node>> earlier_nodes_;  // which keep what the sets name alive
  std::unordered_map<PyObject*, int> seen_;
  std::unordered_set<PyObject*> fixed_;
  std::unordered_set<PyObject*> held_directly_;
  std::vector<Ref> wrapped_;  // the Modules in wrappers
  bool enters_wrappers_ = false;
  int open_wrappers_ = 0;
  int depth_ = 0;
  InterruptPoll poll_;
};

Tree::Tree(const char* operation, PyObject* root, Leaves which)
    : operation_(operation), which_(which) {
  nodes_.reserve(16);
  leaves_.reserve(16);
  leaf_nodes_.reserve(16);
  Flattener first(*this);
  first.run(root);
  if (!first.has_met_scalar) return;
  // It was put in a container that a Module held already.
  for (const Ref& module : modules()) with_scalars_replaced(attributes_of(module.get()).get());
  nodes_.clear();
  leaves_.clear();
  leaf_nodes_.clear();
  Flattener(*this).run(root);
}

}  // namespace jiffy::python
