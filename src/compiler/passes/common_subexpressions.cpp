#include <unordered_set>

#include "compiler/hash.h"
#include "compiler/passes/liveness.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "ops/transfers.h"

namespace jiffy::compiler {
namespace {

constexpr int64_t max_compared_bytes = 4096;

struct HashOfWork {
  size_t operator()(const Node* node) const {
    uint64_t hash = mixed(1, reinterpret_cast<int64_t>(node->primitive));
    for (const int64_t word : node->params.words()) hash = mixed(hash, word);
    for (const View& x : node->inputs()) {
      hash = mixed(mixed(hash, x.value->id), reinterpret_cast<int64_t>(x.layout) + x.offset);
    }
    return mixed(hash, reinterpret_cast<int64_t>(node->outputs()[0].layout));
  }
};

struct IsSameWork {
  bool operator()(const Node* a, const Node* b) const {
    return a->primitive == b->primitive && a->params == b->params &&
           a->is_recomputed == b->is_recomputed && std::ranges::equal(a->inputs(), b->inputs()) &&
           std::ranges::equal(a->outputs(), b->outputs(), have_one_type);
  }
};

class Eliminator {
 public:
  explicit Eliminator(const Graph& graph) : liveness_(graph), firsts_(graph) {}

  void run(Region& region) {
    std::unordered_set<const Node*, HashOfWork, IsSameWork> done(region.nodes.size());
    erase_nodes_if(region, [&](Node& node) {
      for (const View& x : node.inputs()) share_constant(x.value);
      firsts_.apply_to_inputs(node);
      const auto is_only_read = [&](const View& out) { return liveness_.is_only_read(out); };
      if (!node.is_pure() || !std::ranges::all_of(node.outputs(), is_only_read)) return false;
      const auto [first, is_new] = done.insert(&node);
      for (size_t j = 0; j < node.output_count && !is_new; ++j) {
        firsts_.add(*node.outputs()[j].value, (*first)->outputs()[j].value);
      }
      return !is_new;
    });
  }

 private:
  // Equal small constants become one, so that the nodes that use them can be seen to repeat.
  void share_constant(Value* value) {
    const Storage& storage = *value->storage;
    if (storage.kind != Storage::Kind::constant || storage.bytes() > max_compared_bytes ||
        firsts_.has(*value)) {
      return;
    }
    std::string key = download_bytes(storage.array);
    key += {static_cast<char>(storage.dtype), static_cast<char>(storage.device),
            static_cast<char>(storage.layout->shape.empty())};
    firsts_.add(*value, constants_.try_emplace(std::move(key), value).first->second);
  }

  const Liveness liveness_;
  Substitution firsts_;
  std::unordered_map<std::string, Value*> constants_;
};

}  // namespace

void eliminate_common_subexpressions(Graph& graph) {
  Eliminator eliminator(graph);
  for_each_region(graph.body, [&](Region& region) { eliminator.run(region); });
}

}  // namespace jiffy::compiler
