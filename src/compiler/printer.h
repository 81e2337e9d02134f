// The IR as text, which `explain` shows. docs/compile.md says how to read it.
#pragma once

#include <string>

#include "compiler/ir.h"

namespace jiffy::compiler {

/// Indented lines, with no newline at the end.
std::string print(const Graph& graph);

/// One line, without the node's regions.
std::string print(const Node& node);

std::string print(const Value& value);

}  // namespace jiffy::compiler
