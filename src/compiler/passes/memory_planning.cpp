#include "compiler/passes/memory_planning.h"

#include "compiler/passes/liveness.h"
#include "primitives/control.h"

namespace jiffy::compiler {
namespace {

// A temporary takes the most recently freed place of its size, which is likely still in cache.
class Planner {
 public:
  explicit Planner(const Graph& graph)
      : plan{std::vector<int64_t>(graph.storages.size(), MemoryPlan::no_place), {}, {}},
        liveness_(graph),
        holds_place_(graph.storages.size()),
        is_elsewhere_(graph.storages.size()) {
    for (const View& x : graph.body.yields) is_elsewhere_[x.storage().id] = true;
  }

  void place(const Region& region) {
    for (int position = 0; position < std::ssize(region.nodes); ++position) {
      const Node& node = region.nodes[position];
      for (const View& out : node.outputs()) {
        if (out.value->previous == nullptr && !is_elsewhere_[out.storage().id]) take(out.storage());
      }
      if (primitives::is_control(*node.primitive)) {
        for (const Region& body : node.regions) place_body(node, body);
      }
      for (const View& x : node.views) {
        if (liveness_.last_use(x.storage()) == position) give_back(x.storage());
      }
    }
  }

  MemoryPlan plan;

 private:
  static int64_t room_for(const Storage& storage) {
    return static_cast<int64_t>(pool::class_bytes(pool::class_of(storage.bytes())));
  }

  void take(const Storage& made) {
    std::vector<int64_t>& places = free_places_[{made.device, room_for(made)}];
    if (places.empty()) {
      int64_t& end = plan.arena_bytes[made.device];
      places.push_back(std::exchange(end, end + room_for(made)));
    }
    plan.offsets[made.id] = places.back();
    places.pop_back();
    holds_place_[made.id] = true;
  }

  void give_back(const Storage& used) {
    if (!holds_place_[used.id]) return;
    free_places_[{used.device, room_for(used)}].push_back(plan.offsets[used.id]);
    holds_place_[used.id] = false;
  }

  void share(const Storage& storage, const View& home) {
    plan.lodgers.push_back({&storage, home});
    is_elsewhere_[storage.id] = true;
  }

  // A loop's carry lies in its outputs from the start. The next one is made there too, if the
  // last is no longer needed by then.
  void place_body(const Node& node, const Region& body) {
    const bool is_loop = node.primitive->kind == PrimitiveKind::loop;
    for (size_t i = 0; i < body.arguments.size(); ++i) {
      share(*body.arguments[i]->storage, node.home_of_argument(i));
    }
    for (size_t i = 0; i < body.yields.size(); ++i) {
      const Storage& next = body.yields[i].storage();
      if (!is_loop || liveness_.last_use(*body.arguments[i]->storage) < liveness_.first_use(next)) {
        share(next, node.outputs()[i]);
      }
    }
    place(body);
    for (const View& x : body.yields) give_back(x.storage());
  }

  const Liveness liveness_;
  std::map<std::pair<Device, int64_t>, std::vector<int64_t>> free_places_;
  std::vector<bool> holds_place_;
  std::vector<bool> is_elsewhere_;
};

}  // namespace

MemoryPlan plan_memory(const Graph& graph) {
  Planner planner(graph);
  planner.place(graph.body);
  return std::move(planner.plan);
}

}  // namespace jiffy::compiler
