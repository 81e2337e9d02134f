// Checks that a graph keeps the rules of the IR.
#pragma once

#include "compiler/ir.h"

namespace jiffy::compiler {

/// Throws an `Error` that names the first fault, and its node. `stage` says what made the graph.
void verify(const Graph& graph, const char* stage);

}  // namespace jiffy::compiler
