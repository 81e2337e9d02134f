// The forward pass of reverse-mode differentiation, step by step, for the C++ and Python fronts.
#pragma once

#include <forward_list>
#include <memory>

#include "core/transform.h"
#include "transforms/tape.h"

namespace jiffy {

/// Its tracers may be used while it lives.
class GradScope {
 public:
  /// `name` is the transform's, for messages.
  explicit GradScope(const char* name);
  ~GradScope();
  GradScope(const GradScope&) = delete;
  GradScope& operator=(const GradScope&) = delete;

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
  // Refuses writes to a differentiated argument that go through another name for it.
  class ArgumentGuard final : public Watcher {
   public:
    ArgumentGuard(const Array& primal, const char* name) : Watcher(primal), name_(name) {
      start_watching();
    }
    ~ArgumentGuard() { stop_watching(); }

   private:
    bool before_change(const Array* target) override;

    const char* name_;
  };

  class Recorder;

  std::shared_ptr<Tape> tape_;
  std::shared_ptr<Recorder> recorder_;
  std::forward_list<ArgumentGuard> guards_;
};

/// The gradients on a tape whose one output is `loss`.
std::vector<Array> gradients_of(const Array& loss, const Tape& tape);

}  // namespace jiffy
