// Trees: nested tuples, lists, dicts, dataclasses and Modules, with leaves at the ends.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "jiffy/array.h"
#include "python.h"

namespace jiffy::python {

/// A tree taken apart. Outside a Module, None is empty and anything else that is no container is a
/// leaf. Inside one, the leaves are float arrays, each once, and all else is carried by reference.
class Tree {
 public:
  /// Which of a Module's float arrays are leaves.
  enum class Leaves { trainable, all };

  /// `operation` names the caller in error messages.
  Tree(const char* operation, PyObject* root, Leaves which = Leaves::trainable);

  const std::vector<Ref>& leaves() const { return leaves_; }

  /// The leaves as arrays. Unless `convert` is set, they must be Jiffy arrays already.
  std::vector<Array> arrays(bool convert) const;

  Array array(size_t leaf) const {
    return leaf_as_array(leaves_[leaf].get(), leaf_nodes_[leaf], true);
  }

  /// The leaves of another tree of the same structure, as arrays, in this one's order.
  std::vector<Array> matching_arrays(PyObject* other, const char* other_name) const;

  /// The mutable parts of a rebuilt tree's Modules. A change to one never reaches the original.
  struct Copies {
    std::vector<Ref> modules;
    std::vector<std::pair<Ref, Ref>> containers;  // each with its `contents_of`
  };

  /// A tree of the same structure with other leaves.
  Ref rebuild(std::span<const Ref> leaves, Copies* copies = nullptr) const;
  Ref rebuild(std::span<const Array> leaves) const;

  /// The same, with read-only zeros in place of buffers and frozen parameters.
  Ref rebuild_gradients(std::span<const Array> leaves) const;

  /// A tuple of what a list, dict or dataclass holds now.
  static Ref contents_of(PyObject* container);

  /// Where a leaf is, such as "layers.0.weight".
  std::string path_of_leaf(size_t leaf) const { return path_of(leaf_nodes_[leaf]); }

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
    int parent;
    int end;              // just past its last descendant
    int reference;        // a leaf's number, or the node that a repeat repeats
    Py_ssize_t position;  // in a tuple or list
    Ref key;              // in any other container
    Ref object;
    Ref entries;  // a container's, as they were: a tuple or a dict
  };

  class Flattener;
  class Matcher;
  class Builder;

  static Kind kind_of(PyObject* object);
  std::string path_of(int node) const;
  Array leaf_as_array(PyObject* leaf, int node, bool convert) const;

  const char* operation_;
  Leaves which_;
  std::vector<Node> nodes_;
  std::vector<Ref> leaves_;
  std::vector<int> leaf_nodes_;
};

}  // namespace jiffy::python
