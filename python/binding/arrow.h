// Arrow's PyCapsule protocol.
#pragma once

#include "binder.h"

namespace jiffy::python {

/// Adds the methods to Ragged.
void bind_arrow(const Scope& type);

}  // namespace jiffy::python
