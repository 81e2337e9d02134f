#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "primitives/catalogue.h"

namespace jiffy::compiler {
namespace {

// A loop may never end.
bool must_run(const Node& node) {
  return node.may_fail() || node.primitive->kind == PrimitiveKind::loop;
}

// `is_live` is by value.
void sweep(Region& region, std::vector<bool>& is_live) {
  for (const View& yielded : region.yields) is_live[yielded.value->id] = true;
  const auto matters = [&](const View& result) {
    return is_live[result.value->id] || result.storage().is_external();
  };
  std::vector<bool> is_dead(region.nodes.size());
  for (size_t i = region.nodes.size(); i-- > 0;) {
    Node& node = region.nodes[i];
    is_dead[i] = std::ranges::none_of(node.results(), matters) && !any_within(node, must_run);
    if (is_dead[i]) continue;
    for (const View& x : node.inputs()) is_live[x.value->id] = true;
    for (const View& result : node.results()) {
      if (const Value* previous = result.value->previous) is_live[previous->id] = true;
    }
    for (Region& inner : node.regions) sweep(inner, is_live);
  }
  erase_nodes(region, is_dead);
}

}  // namespace

void eliminate_dead_code(Graph& graph) {
  std::vector<bool> is_live(graph.values.size());
  sweep(graph.body, is_live);
  for (const Value& value : graph.values) {
    Storage& storage = *value.storage;
    const bool is_needed = storage.kind == Storage::Kind::captured ||
                           (storage.kind == Storage::Kind::constant && is_live[value.id]);
    if (!is_needed) storage.array = Array();
  }
}

}  // namespace jiffy::compiler
