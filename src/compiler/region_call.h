// A staged loop or branch, as an observer is told of it.
#pragma once

#include "compiler/ir.h"

namespace jiffy::compiler {

struct RegionCall {
  /// Whether `holds` is true of a node in any body.
  template <class Predicate>
  bool any_node(const Predicate& holds) const {
    return std::ranges::any_of(bodies, [&](const Graph& body) {
      return std::ranges::any_of(body.body.nodes,
                                 [&](const Node& node) { return any_within(node, holds); });
    });
  }

  const Primitive& primitive;

  /// The carry, or the selector. What the bodies captured is in their graphs.
  std::vector<Array> inputs;
  std::vector<Graph> bodies;

  /// The captured storages that some body writes.
  std::vector<Array> written = {};
};

}  // namespace jiffy::compiler
