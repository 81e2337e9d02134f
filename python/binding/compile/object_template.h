// How to make a graph of Python objects again around other arrays.
#pragma once

#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "binding/compile/object_parts.h"

namespace jiffy::python {

class ObjectTemplate {
 public:
  /// What becomes of one object.
  struct Use {
    enum class Kind : uint8_t { kept, remade, replaced };

    Kind kind;
    int slot = 0;  // if it is replaced
  };

  ObjectTemplate() = default;

  /// `use` is asked once for each object, and may throw. An object that is reached twice is made
  /// once.
  ObjectTemplate(PyObject* root, const std::function<Use(PyObject*)>& use);

  /// The object for each node, of which the first is the root.
  std::vector<Ref> make_all(const std::function<Ref(int slot)>& replacement) const;

  template <class Replacement>
  Ref make(const Replacement& replacement) const {
    return nodes_[0].use.kind == Use::Kind::replaced ? replacement(nodes_[0].use.slot)
                                                     : std::move(make_all(replacement)[0]);
  }

  /// The object for each node in another graph, or nothing if that has another structure.
  std::vector<Ref> match(PyObject* root) const;

  /// Visits the slots, with their objects among those of the nodes.
  void for_each_replaced(std::span<const Ref> objects,
                         const std::function<void(int slot, PyObject*)>& visit) const;

  /// Gives each of `originals` any changes that were made to its counterpart in `copies`.
  /// Throws if one has changed itself.
  void carry_changes(std::span<const Ref> copies, std::span<const Ref> originals) const;

  int traverse(visitproc visit, void* arg) const;

 private:
  struct Node {
    Use use;
    Ref object;  // the one that is kept, which may be none, or the class of the one that is remade
    Making making = Making::impossible;
    std::vector<int> parts = {};
  };
  class Drafter;

  std::vector<Node> nodes_;
  std::vector<int> remade_;  // parts before wholes, but for cycles
};

}  // namespace jiffy::python
