// Arrow's PyCapsule protocol.
#pragma once

#include "binding/binder.h"

namespace jiffy::python {

/// Adds the methods to Ragged.
void bind_arrow(const Scope& type);

}  // namespace jiffy::python
