#include "compiler/passes/liveness.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "primitives/catalogue.h"

namespace jiffy::compiler {
namespace {

bool is_plain_copy(const Node& node) {
  if (node.primitive->kind != PrimitiveKind::copy || !node.is_pure()) return false;
  const View& from = node.inputs()[0];
  const View& to = node.outputs()[0];
  return from.layout->is_contiguous && from.size() == to.size() &&
         identical(from.dtype(), to.dtype()) && from.device() == to.device();
}

}  // namespace

void elide_copies(Graph& graph) {
  const Liveness liveness(graph);
  Substitution originals(graph);
  const auto elide = [&](Node& node) {
    originals.apply_to_inputs(node);
    if (!is_plain_copy(node)) return false;
    const View& from = node.inputs()[0];
    const View& to = node.outputs()[0];
    if (!liveness.is_only_read(to) ||
        liveness.overwritten_at(*from.value) <= liveness.last_read(*to.value)) {
      return false;
    }
    originals.add(*to.value, from.value, from.offset);
    return true;
  };
  for_each_region(graph.body, [&](Region& region) { erase_nodes_if(region, elide); });
}

}  // namespace jiffy::compiler
