#include "binding/trees/tree.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "binding/array/conversion.h"
#include "binding/ragged/ragged.h"
#include "binding/trees/module_modes.h"
#include "binding/trees/module_object.h"
#include "core/interrupt.h"
#include "core/thread_state.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {
namespace {

// Far beyond any real model. It stops a container that holds itself.
constexpr int max_depth = 200;

Ref dataclass_fields(PyObject* object) {
  static PyObject* const name = intern("__dataclass_fields__");
  if (PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE) == 0 || PyType_Check(object))
    return {};
  Ref fields = find_attribute(reinterpret_cast<PyObject*>(Py_TYPE(object)), name);
  return fields && PyDict_Check(fields.get()) ? fields : Ref();
}

Ref attributes_of(PyObject* module) { return Ref::steal(PyObject_GenericGetDict(module, nullptr)); }

// The names of a dataclass's fields, but for class variables. Asking takes microseconds.
Ref field_names(PyObject* dataclass) {
  static PyObject* names_of = nullptr;
  if (names_of == nullptr) names_of = import_attribute("jiffy._closures", "field_names").release();
  return Ref::steal(PyObject_CallOneArg(names_of, reinterpret_cast<PyObject*>(Py_TYPE(dataclass))));
}

Ref field_values(PyObject* dataclass) {
  Ref values = Ref::steal(PyDict_New());
  const Ref names = field_names(dataclass);
  for (Py_ssize_t i = 0; i < tuple_size(names.get()); ++i) {
    PyObject* name = PyTuple_GET_ITEM(names.get(), i);
    if (const Ref value = find_attribute(dataclass, name))
      check(PyDict_SetItem(values.get(), name, value.get()));
  }
  return values;
}

// All of a dataclass's attributes, which may be more than its fields.
Ref all_values(PyObject* dataclass) {
  static PyObject* const name = intern("__dict__");
  Ref values = field_values(dataclass);
  if (const Ref more = find_attribute(dataclass, name))
    check(PyDict_Update(values.get(), more.get()));
  return values;
}

Ref find_item(PyObject* dict, PyObject* key) {
  PyObject* value = PyDict_GetItemWithError(dict, key);
  if (value == nullptr && PyErr_Occurred() != nullptr) throw PythonError();
  return Ref::borrow(value);
}

// In their own order if they cannot be compared.
Ref sorted_keys(PyObject* dict) {
  Ref keys = Ref::steal(PyDict_Keys(dict));
  if (PyList_Sort(keys.get()) == 0) return keys;
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw PythonError();
  PyErr_Clear();
  return Ref::steal(PyDict_Keys(dict));
}

Py_ssize_t size_of(const Ref& entries) {
  return PyDict_Check(entries.get()) ? PyDict_GET_SIZE(entries.get())
                                     : PyTuple_GET_SIZE(entries.get());
}

// The names of a Module's buffers and frozen parameters, which nn.Module keeps.
class FixedNames {
 public:
  FixedNames(PyObject* attributes, Tree::Leaves which) {
    static PyObject* const key = intern("_fixed_names");
    if (which == Tree::Leaves::trainable || which == Tree::Leaves::new_modules)
      names_ = find_item(attributes, key);
  }
  bool has(PyObject* name) const {
    return names_ && check(PySequence_Contains(names_.get(), name)) != 0;
  }

 private:
  Ref names_;
};

// Whether an object is a function that carries values with it.
bool carries_values(PyObject* object) {
  if (PyFunction_Check(object)) {
    return PyFunction_GET_CLOSURE(object) != nullptr ||
           PyFunction_GET_DEFAULTS(object) != nullptr ||
           PyFunction_GET_KW_DEFAULTS(object) != nullptr;
  }
  const std::string_view type = type_name(object);
  return type == "functools.partial" || type == "jiffy._core._Compiled" || type == "custom_vjp";
}

}  // namespace

Tree::Kind Tree::kind_of(PyObject* object) {
  if (is_array(object)) return Kind::leaf;
  if (object == Py_None) return Kind::constant;
  if (PyTuple_Check(object)) return Kind::tuple;
  if (PyList_Check(object)) return Kind::list;
  if (PyDict_Check(object)) return Kind::dict;
  if (is_module(object)) return Kind::module;
  return dataclass_fields(object) ? Kind::dataclass : Kind::leaf;
}

class Tree::Flattener {
 public:
  enum class Place { outside_modules, parameter, fixed };

  explicit Flattener(Tree& tree) : tree_(tree), nodes_(tree.nodes_) {}

  void run(PyObject* root) {
    visit(root, -1, nullptr, 0, Place::outside_modules);
    // An array that is frozen anywhere is frozen everywhere, even where it was met earlier.
    if (std::ranges::none_of(fixed_, [&](PyObject* array) { return seen_.contains(array); }))
      return;
    const std::vector<Node> keeps_them_alive = std::exchange(nodes_, {});
    tree_.leaves_.clear();
    tree_.leaf_nodes_.clear();
    seen_.clear();
    visit(root, -1, nullptr, 0, Place::outside_modules);
  }

 private:
  void visit(PyObject* object, int parent, PyObject* key, Py_ssize_t position, Place place) {
    poll_.count();  // Containers that share entries can stand for a tree of any size.
    Kind kind = kind_of(object);
    if (kind == Kind::module && is_opaque(object)) kind = Kind::leaf;
    // One with state beyond its fields, such as an agent, is not told from another by those.
    if (kind == Kind::dataclass && tree_.which_ == Leaves::whole_modules &&
        size_of(all_values(object)) > tuple_size(field_names(object).get())) {
      kind = Kind::leaf;
    }
    if (kind == Kind::leaf && place != Place::outside_modules) {
      if (PyMethod_Check(object) && is_module(PyMethod_GET_SELF(object))) {
        kind = Kind::method;
      } else if (!is_array(object)) {
        if (is_row(object)) row_in(object).owner->batch().abandon("a Module holds a row");
        if (!carries_values(object)) return;
        kind = Kind::closure;
      } else if (!is_inexact(array_in(object).dtype()) && tree_.which_ != Leaves::all_arrays) {
        return;
      } else if (place == Place::fixed || fixed_.contains(object)) {
        kind = Kind::fixed;
        fixed_.insert(object);
      }
    }
    if (kind == Kind::constant && place != Place::outside_modules) return;

    if (kind == Kind::module && is_observed()) {
      module_in(object).is_watched = true;
      note_mode(object);  // A copy that is made from this tree takes it over.
    }

    const auto self = static_cast<int>(nodes_.size());
    int reference = static_cast<int>(tree_.leaves_.size());
    if (kind == Kind::module || (kind == Kind::leaf && place == Place::parameter)) {
      const auto [first, is_new] = seen_.try_emplace(object, self);
      if (!is_new) {
        kind = Kind::repeat;
        reference = first->second;
      }
    }
    nodes_.push_back(
        {kind, parent, self + 1, reference, position, Ref::borrow(key), Ref::borrow(object), {}});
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
    nodes_[self].end = static_cast<int>(nodes_.size());
    const bool is_plain_data = kind != Kind::module && nodes_[self].end == self + 1;
    if (is_plain_data && place != Place::outside_modules) nodes_.pop_back();
  }

  bool is_opaque(PyObject* module) const {
    if (tree_.which_ != Leaves::new_modules || !is_observed())
      return tree_.which_ == Leaves::whole_modules;
    return module_in(module).epoch < thread_state.observer->level();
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
    const FixedNames fixed(entries.get(), kind == Kind::module ? tree_.which_ : Leaves::all_floats);
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t cursor = 0; PyDict_Next(entries.get(), &cursor, &key, &value) != 0;) {
      if (kind == Kind::module) place = fixed.has(key) ? Place::fixed : Place::parameter;
      visit(value, self, key, 0, place);
    }
  }

  Tree& tree_;
  std::vector<Node>& nodes_;
  std::unordered_map<PyObject*, int> seen_;
  std::unordered_set<PyObject*> fixed_;
  int depth_ = 0;
  InterruptPoll poll_;
};

class Tree::Matcher {
 public:
  Matcher(const Tree& tree, const char* other_name, Match match)
      : tree_(tree), other_name_(other_name), match_(match) {
    leaves.reserve(tree.leaves_.size());
  }

  // `fixed` says that `other` lies in a buffer or a frozen attribute.
  void visit(int self, PyObject* other, bool fixed) {
    const Node& node = tree_.nodes_[self];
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
    if (node.kind == Kind::method) {
      if (!PyMethod_Check(other)) refuse(self, join({"expected a method, got ", type_name(other)}));
      return visit(self + 1, PyMethod_GET_SELF(other), fixed);
    }
    if (node.kind == Kind::leaf) {
      if (fixed) refuse(self, "it was frozen when they were made");
      return leaves.push_back(Ref::borrow(other));
    }
    const Ref entries = entries_like(self, other);
    const FixedNames names(entries.get(),
                           node.kind == Kind::module ? tree_.which_ : Leaves::all_floats);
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

Tree::Tree(const char* operation, PyObject* root, Leaves which)
    : operation_(operation), which_(which) {
  nodes_.reserve(16);
  leaves_.reserve(16);
  leaf_nodes_.reserve(16);
  Flattener(*this).run(root);
}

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

Array Tree::leaf_as_array(PyObject* leaf, int node, bool convert) const {
  if (is_array(leaf)) return array_in(leaf);
  PyObject* counterpart = nodes_[node].object.get();
  if (is_ragged(leaf) && is_ragged(counterpart)) {
    check_same_rows(operation_, ragged_in(counterpart), ragged_in(leaf));
    return ragged_in(leaf).values();
  }
  if (!convert || !is_array_like(leaf)) {
    fail<TypeError>(operation_, ": expected ", convert ? "an array or a number" : "a Jiffy array",
                    " at ", path_of(node), ", got ", type_name(leaf));
  }
  const bool wide = is_array(counterpart) && array_in(counterpart).dtype() == float64;
  return to_array(leaf, {.python_float = wide ? float64 : float32});
}

std::vector<Array> Tree::arrays(bool convert) const {
  std::vector<Array> result;
  result.reserve(leaves_.size());
  for (size_t i = 0; i < leaves_.size(); ++i) {
    result.push_back(leaf_as_array(leaves_[i].get(), leaf_nodes_[i], convert));
  }
  return result;
}

std::vector<Ref> Tree::matching_leaves(PyObject* other, const char* other_name, Match match) const {
  Matcher matcher(*this, other_name, match);
  matcher.visit(0, other, false);
  return std::move(matcher.leaves);
}

std::vector<Array> Tree::matching_arrays(PyObject* other, const char* other_name) const {
  const std::vector<Ref> leaves = matching_leaves(other, other_name, Match::exact);
  std::vector<Array> result(leaves.size());
  for (size_t i = 0; i < leaves.size(); ++i)
    result[i] = leaf_as_array(leaves[i].get(), leaf_nodes_[i], true);
  return result;
}

std::optional<std::string> Tree::find_other_fixed(const Tree& other) const {
  for (size_t i = 0; i < std::min(nodes_.size(), other.nodes_.size()); ++i) {
    if (nodes_[i].kind != Kind::fixed || other.nodes_[i].kind != Kind::fixed) continue;
    const Array& ours = array_in(nodes_[i].object.get());
    const Array& theirs = array_in(other.nodes_[i].object.get());
    if (ours.block() == theirs.block()) continue;
    if (ours.shape() != theirs.shape() || any(ours != theirs).item<bool>())
      return path_of(static_cast<int>(i));
  }
  return {};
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
    if (a.entries && (Py_TYPE(a.object.get()) != Py_TYPE(b.object.get()) ||
                      size_of(a.entries) != size_of(b.entries)))
      return false;
    return a.key && b.key ? check(PyObject_RichCompareBool(a.key.get(), b.key.get(), Py_EQ)) != 0
                          : !a.key && !b.key;
  });
}

void Tree::describe(const std::function<void(int64_t)>& word,
                    const std::function<void(PyObject*)>& object) const {
  for (const Node& node : nodes_) {
    word(int64_t{node.end} << 8 | static_cast<int64_t>(node.kind));
    if (node.entries) object(reinterpret_cast<PyObject*>(Py_TYPE(node.object.get())));
    if (node.key) object(node.key.get());
    if (node.kind != Kind::dict) continue;
    PyObject* key = nullptr;  // A function that loops over a dict sees its own order.
    for (Py_ssize_t cursor = 0; PyDict_Next(node.entries.get(), &cursor, &key, nullptr) != 0;)
      object(key);
  }
}

Tree Tree::skeleton() const {
  std::vector<Ref> placeholders(leaves_.size());
  for (Ref& placeholder : placeholders) placeholder = wrap(allocate(operation_, float32, {0}));
  return {operation_, rebuild(placeholders).get(), which_};
}

bool Tree::Copies::Container::has_changed() const {
  const auto items = [](const Ref& tuple) {
    return std::span(PySequence_Fast_ITEMS(tuple.get()), PyTuple_GET_SIZE(tuple.get()));
  };
  const Ref now = contents_of(copy.get());
  return !std::ranges::equal(items(now), items(contents));
}

int Tree::traverse(visitproc visit, void* arg) const {
  for (const Node& node : nodes_) {
    Py_VISIT(node.key.get());
    Py_VISIT(node.object.get());
    Py_VISIT(node.entries.get());
  }
  for (const Ref& leaf : leaves_) Py_VISIT(leaf.get());
  return 0;
}

std::vector<Ref> Tree::modules() const {
  std::vector<Ref> result;
  for (const Node& node : nodes_) {
    if (node.kind == Kind::module) result.push_back(node.object);
  }
  return result;
}

}  // namespace jiffy::python
