// Trees: nested tuples, lists, dicts, dataclasses and Modules, with leaves at the ends.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "binding/trees/redirector.h"
#include "jiffy/array.h"

namespace jiffy::python {

/// A tree taken apart. Outside a Module, None is empty and anything else that is no container is a
/// leaf. Inside one, the leaves are float arrays, each once, and all else is carried by reference.
/// A compiled or transformed layer counts as the layer.
class Tree {
 public:
  /// What a Module's leaves are.
  enum class Leaves {
    trainable,
    all_floats,  // buffers and frozen parameters too
    all_arrays,  // and integer arrays
    all_state,   // the same, and every list, dict and dataclass is rebuilt
  };

  /// Whether an int or None in another tree may stand for all the leaves of a branch.
  enum class Match { exact, prefix };

  /// `operation` names the caller in error messages.
  Tree(const char* operation, PyObject* root, Leaves which = Leaves::trainable);

  /// Whether it is a container other than a Module.
  static bool is_container(PyObject* object);

  PyObject* root() const { return nodes_[0].object.get(); }
  bool is_leaf() const { return nodes_[0].kind == Kind::leaf; }
  const std::vector<Ref>& leaves() const { return leaves_; }

  bool is_in_module(size_t leaf) const { return nodes_[leaf_nodes_[leaf]].is_in_module; }

  /// The outermost Module that a leaf is in, or null.
  PyObject* outermost_module(size_t leaf) const;

  /// Whether its Modules hold arrays that are no leaves, or containers that are not rebuilt.
  bool has_other_state() const { return has_other_state_; }

  /// Whether it has a Module that `rebuild_gradients` made, or a copy of one.
  bool is_gradient() const;

  /// The leaves as arrays, a Ragged as its values. Unless `convert` is set, they must be one or the
  /// other already.
  std::vector<Array> arrays(bool convert) const;

  Array array(size_t leaf) const { return as_array(leaf, leaves_[leaf].get()); }

  /// Of what another tree has in a leaf's place.
  Array as_array(size_t leaf, PyObject* matching) const {
    return leaf_as_array(matching, leaf_nodes_[leaf], true);
  }

  /// The object for a new array in a leaf's place: a Ragged if the leaf is one.
  /// A 0-d one is a scalar as `model` is, which is by default the leaf.
  Ref wrap_leaf(size_t leaf, Array array, PyObject* model = nullptr) const;

  /// The leaves of another tree of the same structure, in this one's order. Where a gradient has
  /// several arrays for one that is shared here, it is their sum.
  std::vector<Ref> matching_leaves(PyObject* other, const char* other_name, Match match) const;
  std::vector<Array> matching_arrays(PyObject* other, const char* other_name) const;
  std::vector<Array> as_arrays(std::span<const Ref> matching) const;

  bool has_structure_of(const Tree& other) const;

  /// The same structure, keeping none of the leaves alive.
  Tree skeleton() const;

  /// The mutable parts of a rebuilt tree's Modules. A change to one does not reach the original.
  struct Copies {
    struct Container {
      bool has_changed() const;

      Ref original;
      Ref copy;
      Ref contents;  // at first
    };

    std::vector<Ref> modules = {};
    std::vector<Container> containers = {};
    std::vector<std::unique_ptr<Redirector>> redirectors = {};  // of the trees that needed one
  };

  /// A tree of the same structure with other leaves.
  Ref rebuild(std::span<const Ref> leaves) const;
  Ref rebuild(std::span<const Array> leaves) const;

  /// A tuple of such trees, for a transform's function. The helpers in each lead to the new Modules
  /// of all.
  static Ref rebuild_together(std::span<const Tree> trees, std::span<const std::vector<Ref>> leaves,
                              Copies& copies);

  /// The same, with copies of all its Modules' other arrays and of their lists and dicts.
  Ref rebuild_apart(std::span<const Ref> leaves) const;
  Ref rebuild_apart(std::span<const Array> leaves) const { return rebuild_apart(wrap_all(leaves)); }

  /// The same, with read-only zeros in place of buffers and frozen parameters.
  Ref rebuild_gradients(std::span<const Array> leaves) const;

  /// Where a leaf is, such as "layers.0.weight".
  std::string path_of_leaf(size_t leaf) const { return path_of(leaf_nodes_[leaf]); }

  /// Each Module and leaf with its path, which is empty for the root.
  std::vector<std::pair<std::string, Ref>> first_paths(bool with_wrapped) const;

  /// Each Module in the tree, once.
  std::vector<Ref> modules() const;

  /// For the garbage collector.
  int traverse(visitproc visit, void* arg) const;

 private:
  // Inside a Module, a bound method or a closure may reach parameters, and must reach the new ones
  // in a rebuilt tree. The containers start at `tuple`.
  enum class Kind : uint8_t {
    constant,
    leaf,
    repeat,
    fixed,  // a buffer or a frozen parameter
    closure,
    tuple,
    list,
    dict,
    dataclass,
    method,
    module
  };

  // In depth-first order. A container has child nodes only for entries that hold leaves or Modules.
  struct Node {
    Kind kind;
    bool is_in_module;
    bool holds_helpers;  // Among its entries that have no node, some may lead back to the tree.
    int parent;
    int end;              // just past its last descendant
    int reference;        // a leaf's number, or the node that a repeat repeats
    Py_ssize_t position;  // in a tuple or list
    Ref key;              // in any other container
    Ref object;
    Ref entries = {};  // a container's, as they were: a tuple or a dict
    Ref wrapper = {};  // what its parent holds, if that is not the object itself
  };

  class Flattener;
  class Matcher;
  class Builder;

  /// A tuple of what a list, dict or dataclass holds now.
  static Ref contents_of(PyObject* container);
  static Kind kind_of(PyObject* object);
  bool omits_fixed() const { return which_ < Leaves::all_floats; }
  std::string path_of(int node) const;
  std::vector<Ref> wrap_all(std::span<const Array> arrays) const;
  Array leaf_as_array(PyObject* leaf, int node, bool convert) const;

  const char* operation_;
  Leaves which_;
  bool has_other_state_ = false;
  std::vector<Node> nodes_;
  std::vector<Ref> leaves_;
  std::vector<int> leaf_nodes_;
};

}  // namespace jiffy::python
