// The passes, each in a file of its own. None changes a bit of any result, or an error.
#pragma once

#include "compiler/ir.h"

namespace jiffy::compiler {

/// Reads the original in place of a plain copy, while the original keeps its elements.
void elide_copies(Graph& graph);

/// Makes constants of results that depend only on constants, from the arrays of the recorded call.
void fold_constants(Graph& graph);

/// Computes once what several nodes compute alike.
void eliminate_common_subexpressions(Graph& graph);

/// Gives each constant that a loop starts from a storage of its own. Otherwise loops that differ
/// only in those, such as in their lengths, might differ in what they share, and so in their
/// machine code.
void separate_loop_constants(Graph& graph);

/// Removes nodes that have no effect and whose results are unused, and lets go of the arrays that
/// are no longer needed.
void eliminate_dead_code(Graph& graph);

/// Makes one `fused` node of adjacent nodes that share an `IterationSpace`, if their back end
/// implements it.
void fuse(Graph& graph);

struct Pass {
  const char* name;
  void (*run)(Graph& graph);
};

/// In order. Memory planning comes last, and leaves the graph as it is.
inline constexpr Pass pipeline[] = {
    {"copy elision", elide_copies},
    {"constant folding", fold_constants},
    {"common subexpression elimination", eliminate_common_subexpressions},
    {"separation of loops' constants", separate_loop_constants},
    {"dead code elimination", eliminate_dead_code},
    {"fusion", fuse},
};

/// Runs them all.
void optimize(Graph& graph);

}  // namespace jiffy::compiler
