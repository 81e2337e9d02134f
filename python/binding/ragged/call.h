// A call with ragged arguments, between Python's objects and the rules of src/ragged/dispatch.h.
#pragma once

#include "binding/ragged/ragged.h"
#include "ragged/dispatch.h"

namespace jiffy::python {

inline Array dense_operand(PyObject* object) {
  return to_array(object, {.python_float = weak_float64});
}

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
  template <class IsOperand, class Function>
  Ref map_values(std::span<Ref> operands, const IsOperand& is_operand, const Function& function) {
    Operands given;
    for (const Ref& operand : operands) {
      given.push_back({all_rows_in(operand.get())});
      if (given.back().rows == nullptr && mentions_varying(operand.get())) return {};
    }
    for (int i = 0; i < given.size(); ++i) {
      PyObject* operand = operands[i].get();
      if (given[i].rows != nullptr) continue;
      if (Scalar scalar; is_operand(i) && operand != Py_None && !to_scalar(operand, scalar)) {
        given[i].dense = dense_operand(operand);
      } else if (python::is_batched(batch, operand)) {
        return {};
      }
    }
    return deliver(elementwise(given, [&] {
      for (int i = 0; i < given.size(); ++i) {
        if (given[i].is_replaced) operands[i] = wrap(std::move(given[i].dense));
      }
      return arrays_in(function());
    }));
  }

  Ref multiply(PyObject* x, PyObject* y) const;

 private:
  Ref sequence_;
};

}  // namespace jiffy::python
