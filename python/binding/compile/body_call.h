// Calling the program's code as the body of a loop or a branch.
#pragma once

#include <functional>
#include <initializer_list>

#include "binding/python.h"

namespace jiffy::python {

/// Calls `function` with the tuple that `arguments` makes. In a dry run the call is audited, and
/// ends before it would change anything that outlives it. `older` are the objects, besides the
/// function, that the arguments come from.
Ref call_body(PyObject* function, std::initializer_list<PyObject*> older,
              const std::function<Ref()>& arguments);

/// Runs code that may raise. In a dry run an ordinary exception only ends that, since the body may
/// never really be taken.
void within_body(const std::function<void()>& code);

}  // namespace jiffy::python
