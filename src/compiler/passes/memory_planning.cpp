#include "compiler/passes/memory_planning.h"

#include "compiler/passes/liveness.h"

namespace jiffy::compiler {

// A temporary takes the most recently freed place of its size, which is likely still in cache.
MemoryPlan plan_memory(const Graph& graph, const Region& region) {
  const Liveness liveness(graph);
  MemoryPlan plan{std::vector<int64_t>(graph.storages.size(), MemoryPlan::no_place), {}};
  const auto room_for = [](const Storage& storage) {
    return static_cast<int64_t>(pool::class_bytes(pool::class_of(storage.bytes())));
  };
  std::map<std::pair<Device, int64_t>, std::vector<int64_t>> free_places;
  std::vector<bool> holds_place(graph.storages.size());
  for (int position = 0; position < std::ssize(region.nodes); ++position) {
    const Node& node = region.nodes[position];
    for (const View& out : node.outputs()) {
      const Storage& made = out.storage();
      if (out.value->previous != nullptr || liveness.last_use(made) == Liveness::after_all)
        continue;
      std::vector<int64_t>& places = free_places[{made.device, room_for(made)}];
      if (places.empty()) {
        int64_t& end = plan.arena_bytes[made.device];
        places.push_back(std::exchange(end, end + room_for(made)));
      }
      plan.offsets[made.id] = places.back();
      places.pop_back();
      holds_place[made.id] = true;
    }
    for (const View& x : node.views) {
      const Storage& used = x.storage();
      if (!holds_place[used.id] || liveness.last_use(used) != position) continue;
      free_places[{used.device, room_for(used)}].push_back(plan.offsets[used.id]);
      holds_place[used.id] = false;
    }
  }
  return plan;
}

}  // namespace jiffy::compiler
