#include "binding/trees/argument_trees.h"

#include <algorithm>

#include "binding/trees/module_object.h"

namespace jiffy::python {

ArgumentTrees::ArgumentTrees(const char* operation, PyObject* tuple) {
  trees_.reserve(tuple_size(tuple));
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); ++i) {
    trees_.emplace_back(operation, PyTuple_GET_ITEM(tuple, i));
  }
}

std::vector<Array> ArgumentTrees::arrays() const {
  std::vector<Array> all;
  for (const Tree& tree : trees_) {
    for (size_t leaf = 0; leaf < tree.leaves().size(); ++leaf) all.push_back(tree.array(leaf));
  }
  return all;
}

Ref ArgumentTrees::rebuild_each(std::span<const Array> arrays, Rebuild rebuild) const {
  return make_tuple(std::ssize(trees_), [&](Py_ssize_t i) {
    const size_t count = trees_[i].leaves().size();
    return (trees_[i].*rebuild)(std::exchange(arrays, arrays.subspan(count)).first(count));
  });
}

int ArgumentTrees::traverse(visitproc visit, void* arg) const {
  for (const Tree& tree : trees_) {
    if (const int status = tree.traverse(visit, arg)) return status;
  }
  return 0;
}

StandIns::StandIns(const ArgumentTrees& argument_trees, const Replace& replace) {
  std::vector<std::vector<Ref>> leaves(argument_trees.trees().size());
  for (size_t i = 0; i < leaves.size(); ++i) {
    leaves[i].resize(argument_trees.trees()[i].leaves().size());
    for (size_t leaf = 0; leaf < leaves[i].size(); ++leaf) leaves[i][leaf] = replace(i, leaf);
  }
  tuple_ = Tree::rebuild_together(argument_trees.trees(), leaves, copies_);
  for (const auto& redirector : copies_.redirectors) {
    for (const Redirector::Copy& pair : redirector->mutable_copies()) {
      // What an outer transform refuses of a Module, it refuses of one that shares its state.
      if (is_module(pair.original.get()) && module_in(pair.original.get()).is_stand_in)
        copies_.modules.push_back(pair.copy);
      helpers_.emplace_back(*redirector, pair);
    }
  }
  mark_modules(true);
}

bool StandIns::is_sure() const {
  return std::ranges::all_of(copies_.redirectors, [](const auto& each) { return each->is_sure(); });
}

void StandIns::settle_changes() const {
  for (const Tree::Copies::Container& container : copies_.containers) {
    if (container.has_changed()) {
      fail<TransformError>(
          "cannot change a Module's ", type_name(container.copy.get()),
          " of parameters inside a transform: the function has a copy of it, so "
          "the change would be lost. Update a buffer in place, or return the value");
    }
  }
  for (const HelperCopy& helper : helpers_) helper.settle();
}

void StandIns::mark_modules(bool is_stand_in) {
  for (const Ref& module : copies_.modules) module_in(module.get()).is_stand_in = is_stand_in;
}

}  // namespace jiffy::python
