// What the optimisers of jiffy.optim keep.
#pragma once

#include "binding/python.h"

namespace jiffy::python {

void bind_optimizer_state(PyObject* module);

}  // namespace jiffy::python
