// Calling a function on tracers of its arguments, so that no gradient is dropped unnoticed.
#pragma once

#include "binding/trees/argument_trees.h"
#include "core/read_detector.h"

namespace jiffy::python {

class DifferentiatedCall {
 public:
  /// Gives the tracer for one leaf of one argument, whose value is `primal`.
  using Trace = std::function<Array(size_t tree, size_t leaf, const Array& primal)>;

  /// Scalars in a container become parameters. So do those that are arguments themselves, if
  /// `is_sequence` says that the derivatives come back as a sequence too.
  DifferentiatedCall(const char* operation, const ArgumentTrees& primals, bool is_sequence,
                     const Trace& trace);

  /// A tuple with what stands for each of the primals.
  PyObject* stand_ins() const { return stand_ins_.tuple(); }

  /// `arguments` has those among it. Refuses a function that reaches a Module's parameters, and not
  /// their tracers, by mistake.
  Ref run(PyObject* function, PyObject* arguments, PyObject* keywords);

 private:
  using Watched = std::pair<size_t, PyObject*>;  // an argument, and an outermost Module in it

  void note_returned(PyObject* result);
  void check_uses(PyObject* arguments, PyObject* keywords) const;

  const char* operation_;
  const ArgumentTrees& primals_;
  std::vector<Watched> watched_;  // The read detector's arguments are positions in this.
  ReadDetector read_detector_;
  StandIns stand_ins_;
};

}  // namespace jiffy::python
