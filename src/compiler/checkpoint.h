// Dropping the values that a tape saves, and computing them again in the backward pass.
//
// It notes the calls on plain arrays, as a recording does. So the function's own code runs once,
// whatever it captures or changes, and the values that come back have the same bits.
#pragma once

#include "compiler/staging.h"

namespace jiffy::compiler {

/// Runs `code`. Outside a compiled function, `staging` rolls its long loops.
void run_checkpointed(const std::function<void()>& code, Staging& staging);

}  // namespace jiffy::compiler
