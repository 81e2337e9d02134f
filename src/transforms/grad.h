// The forward pass of reverse-mode differentiation, step by step, for the C++ and Python fronts.
#pragma once

#include "transforms/recorder.h"

namespace jiffy {

/// Its tracers may be used while it lives.
class GradScope {
 public:
  /// `name` is the transform's, for messages.
  explicit GradScope(const char* name);
  ~GradScope();

  /// The tracer to pass to the function in place of `primal`.
  Array add_argument(const Array& primal);

  /// Marks a result of the function as one that takes a cotangent, and returns its value.
  Array add_output(const Array& result);

  /// The same for the one result of `grad`, which must be a 0-d float.
  Array add_loss(const Array& result);

  /// The value of a result that is not differentiated.
  Array value_of(const Array& result) const;

  const std::shared_ptr<Tape>& tape() const { return tape_; }

 private:
  std::shared_ptr<Tape> tape_;
  Running<Recorder> recorder_;
  DifferentiatedArguments arguments_;
};

/// The gradients on a tape whose one output is `loss`.
Arrays gradients_of(const Array& loss, const Tape& tape);

/// For each output on a tape and each argument, the output's derivative by the argument.
std::vector<Arrays> jacobians_of(const Arrays& outputs, const Tape& tape);

}  // namespace jiffy
