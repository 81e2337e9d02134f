// A call with ragged arguments, between Python's objects and the rules of src/ragged/dispatch.h.
#pragma once

#include "binding/ragged/ragged.h"
#include "ragged/dispatch.h"

namespace jiffy::python {

class PythonCall : public RaggedCall {
 public:
  using RaggedCall::RaggedCall;

  /// What the dense function returned: an array, or a tuple or list of them. It refuses anything
  /// else, which another operand's own operator may have made.
  Results arrays_in(Ref returned);

  /// The objects for a rule's results, in the form in which `arrays_in` last saw them. Null if the
  /// rule does not cover the call, as for all that follow.
  Ref deliver(Outcome&& outcome) const;

  /// Calls `function` after replacing `operands`. One that `is_operand` refuses is left as it is.
  /// Something else must keep the ragged ones alive.
  Ref map_values(std::span<Ref> operands, const std::function<bool(size_t)>& is_operand,
                 const std::function<Ref()>& function);

  Ref multiply(PyObject* x, PyObject* y) const;

 private:
  Ref sequence_;
};

}  // namespace jiffy::python
