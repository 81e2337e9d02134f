// The arguments of a transformed function, taken apart and put together again.
#pragma once

#include <functional>

#include "binding/trees/helper_copy.h"
#include "binding/trees/tree.h"

namespace jiffy::python {

/// One tree for each argument. They share nothing, so a Module passed twice counts twice.
class ArgumentTrees {
 public:
  ArgumentTrees(const char* operation, PyObject* tuple);

  const std::vector<Tree>& trees() const { return trees_; }

  /// The leaves of all the trees in turn, and a tuple of trees from such a list.
  std::vector<Array> arrays() const;
  Ref rebuild(std::span<const Array> arrays) const { return rebuild_each(arrays, &Tree::rebuild); }
  Ref rebuild_gradients(std::span<const Array> arrays) const {
    return rebuild_each(arrays, &Tree::rebuild_gradients);
  }

  int traverse(visitproc visit, void* arg) const;

 private:
  using Rebuild = Ref (Tree::*)(std::span<const Array>) const;
  Ref rebuild_each(std::span<const Array> arrays, Rebuild rebuild) const;

  std::vector<Tree> trees_;
};

/// The arguments as the function gets them: the same trees, with tracers for leaves.
class StandIns {
 public:
  using Replace = std::function<Ref(size_t tree, size_t leaf)>;

  StandIns(const ArgumentTrees& argument_trees, const Replace& replace);
  ~StandIns() { mark_modules(false); }
  StandIns(const StandIns&) = delete;
  StandIns& operator=(const StandIns&) = delete;

  PyObject* tuple() const { return tuple_.get(); }

  /// Refuses a change that the copies and the originals do not share, as rebinding a Module's
  /// attribute is refused.
  void settle_changes() const;

  /// False if a helper object may still lead to the originals.
  bool is_sure() const;

 private:
  void mark_modules(bool is_stand_in);

  Tree::Copies copies_;
  std::vector<HelperCopy> helpers_;
  Ref tuple_;
};

}  // namespace jiffy::python
