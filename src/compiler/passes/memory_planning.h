// Giving each intermediate result a place in one arena for each device.
#pragma once

#include <map>

#include "compiler/ir.h"

namespace jiffy::compiler {

struct MemoryPlan {
  static constexpr int64_t no_place = -1;

  /// An argument or a result of the region of a loop or a branch, which lies in an array outside.
  struct Lodger {
    const Storage* storage;
    View home;
  };

  /// In bytes, by storage. Only a temporary has a place, and not one that the function returns, or
  /// that is a lodger or stays inside a fused group. Two that one node uses never share theirs.
  std::vector<int64_t> offsets;

  std::vector<Lodger> lodgers;  // outermost first
  std::map<Device, int64_t> arena_bytes;
};

MemoryPlan plan_memory(const Graph& graph);

}  // namespace jiffy::compiler
