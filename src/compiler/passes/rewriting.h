// Removing nodes, and sending the readers of their results elsewhere.
#pragma once

#include "compiler/ir.h"

namespace jiffy::compiler {

/// Where the elements of some values are to be read instead.
class Substitution {
 public:
  explicit Substitution(const Graph& graph) : homes_(graph.values.size()) {}

  /// The elements of `value` lie in `home`, in the same order, from `offset` on.
  void add(const Value& value, Value* home, int64_t offset = 0) {
    homes_[value.id] = {home, offset};
  }

  bool has(const Value& value) const { return homes_[value.id].value != nullptr; }

  void apply_to_inputs(Node& node) const {
    for (View& x : node.inputs()) {
      const Home& home = homes_[x.value->id];
      if (home.value != nullptr) x = {home.value, x.layout, x.offset + home.offset};
    }
  }

 private:
  struct Home {
    Value* value = nullptr;
    int64_t offset = 0;
  };

  std::vector<Home> homes_;
};

inline void erase_nodes(Region& region, const std::vector<bool>& is_erased) {
  size_t kept = 0;
  for (size_t i = 0; i < region.nodes.size(); ++i) {
    if (is_erased[i]) continue;
    if (kept != i) region.nodes[kept] = std::move(region.nodes[i]);
    ++kept;
  }
  region.nodes.resize(kept);
}

/// Asks `is_needless` about each node of a region, in order, and then erases
/// those. No node moves before the last is asked.
template <class Predicate>
void erase_nodes_if(Region& region, const Predicate& is_needless) {
  std::vector<bool> is_erased(region.nodes.size());
  for (size_t i = 0; i < is_erased.size(); ++i) is_erased[i] = is_needless(region.nodes[i]);
  erase_nodes(region, is_erased);
}

}  // namespace jiffy::compiler
