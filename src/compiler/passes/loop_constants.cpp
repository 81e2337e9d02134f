#include "compiler/passes/passes.h"
#include "primitives/catalogue.h"

namespace jiffy::compiler {

void separate_loop_constants(Graph& graph) {
  for_each_region(graph.body, [&](Region& region) {
    for (Node& node : region.nodes) {
      if (node.primitive->kind != PrimitiveKind::loop) continue;
      for (View& x : node.inputs()) {
        const Storage& shared = x.storage();
        if (shared.kind != Storage::Kind::constant) continue;
        x.value = graph.add_value(shared.kind, shared.dtype, shared.device, shared.layout);
        x.storage().array = shared.array;
      }
    }
  });
}

}  // namespace jiffy::compiler
