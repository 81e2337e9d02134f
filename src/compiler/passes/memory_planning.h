// Giving each intermediate result a place in one arena for each device.
#pragma once

#include <map>

#include "compiler/ir.h"

namespace jiffy::compiler {

struct MemoryPlan {
  static constexpr int64_t no_place = -1;

  /// In bytes, by storage. Only the temporaries that the region makes and does not yield have a
  /// place. Two that one node uses never share theirs.
  std::vector<int64_t> offsets;

  std::map<Device, int64_t> arena_bytes;
};

/// The regions inside it are left to the plans of their nodes.
MemoryPlan plan_memory(const Graph& graph, const Region& region);

}  // namespace jiffy::compiler
