#include "compiler/passes/passes.h"

#include "compiler/verifier.h"

namespace jiffy::compiler {
namespace {

// A build that holds calls to the shape rules also holds each pass to the rules of the IR.
void check([[maybe_unused]] const Graph& graph, [[maybe_unused]] const char* stage) {
#ifdef JIFFY_CHECKS_SHAPE_RULES
  verify(graph, stage);
#endif
}

}  // namespace

void optimize(Graph& graph) {
  check(graph, "recording");
  for (const Pass& pass : pipeline) {
    pass.run(graph);
    check(graph, pass.name);
  }
}

}  // namespace jiffy::compiler
