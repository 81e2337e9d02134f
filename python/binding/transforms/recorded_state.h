// The Python state that a recording of a function depends on.
#pragma once

#include "binding/trees/tree.h"
#include "transforms/compile/cache.h"

namespace jiffy::python {

/// Collects the frames of the Python functions that this thread enters while it lives, and the
/// objects and modules whose built-in functions it calls.
class FrameCollector {
 public:
  FrameCollector();
  ~FrameCollector();
  FrameCollector(const FrameCollector&) = delete;
  FrameCollector& operator=(const FrameCollector&) = delete;

  const Ref frames;  // a list

 private:
  Py_tracefunc previous_function_;
  Ref previous_argument_;
};

class RecordedState final : public compiler::Context {
 public:
  /// `result` is what the function returned. `objects` are those in its signature by identity.
  RecordedState(const Tree& result, std::vector<Ref> objects);

  /// Notes the variables that the finished `frames` could read. It empties that list.
  void guard(PyObject* function, PyObject* frames);

  /// The function's result, with other arrays in it.
  Ref rebuild(std::vector<Array>& arrays) const;

  /// Why the result cannot be made again from its arrays, or nothing.
  std::string refusal() const;

  std::optional<std::string> change() const override;
  bool returns_alike(const Context& other) const override;

  int traverse(visitproc visit, void* arg) const;

 private:
  struct Guard {
    Ref holder;  // a dict, a cell, or an object with slots
    Ref name;
    Ref value;  // none if it must stay unset
  };

  Tree skeleton_;
  std::vector<Ref> leaves_;  // none where an array goes
  std::vector<Ref> objects_;
  std::vector<Guard> guards_;
  uint64_t module_rebinds_;
  std::string unseen_source_;  // of changing values, if it uses one
};

}  // namespace jiffy::python
