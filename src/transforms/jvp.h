// Forward-mode differentiation, step by step, for the C++ and Python fronts.
#pragma once

#include "transforms/tracers.h"

namespace jiffy {

/// Its tracers may be used while it lives.
class JvpScope {
 public:
  JvpScope();
  ~JvpScope();

  /// The tracer to pass to the function in place of `primal`.
  Array add_argument(const Array& primal, const Array& tangent);

  Array value_of(const Array& result) const;
  Array tangent_of(const Array& result) const;

 private:
  class Pusher;

  Running<Pusher> pusher_;
  DifferentiatedArguments arguments_;
};

}  // namespace jiffy
