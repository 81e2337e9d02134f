// What jiffy.distributed calls.
#pragma once

#include "binding/binder.h"

namespace jiffy::python {

void bind_collectives(const Scope& scope);

}  // namespace jiffy::python
