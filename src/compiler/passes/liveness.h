// When each value is last needed.
#pragma once

#include "compiler/ir.h"

namespace jiffy::compiler {

/// A position is that of a node in the value's own region. A constant has none that means anything.
class Liveness {
 public:
  static constexpr int after_all = INT32_MAX;

  explicit Liveness(const Graph& graph)
      : values_(graph.values.size()),
        first_uses_(graph.storages.size(), after_all),
        last_uses_(graph.storages.size(), -1) {
    for_each_region(graph.body, [&](const Region& region) { add(region); });
  }

  /// -1 if it is never read, and `after_all` if it is yielded.
  int last_read(const Value& value) const { return values_[value.id].last_read; }

  /// `after_all` if it is its storage's last version.
  int overwritten_at(const Value& value) const { return values_[value.id].overwritten_at; }

  /// The last read or write of any version, or `after_all` if one is yielded.
  int last_use(const Storage& storage) const { return last_uses_[storage.id]; }

  int first_use(const Storage& storage) const { return first_uses_[storage.id]; }

  /// Whether nodes only read a view's value, so that any array with its elements would do as well.
  bool is_only_read(const View& view) const {
    return overwritten_at(*view.value) == after_all && last_read(*view.value) != after_all;
  }

 private:
  struct Range {
    int last_read = -1;
    int overwritten_at = after_all;
  };

  void add(const Region& region) {
    int position = 0;
    for (const Node& node : region.nodes) {
      for (const View& x : node.inputs()) values_[x.value->id].last_read = position;
      for (const View& result : node.results()) {
        if (const Value* old = result.value->previous) values_[old->id].overwritten_at = position;
      }
      for (const View& x : node.views) {
        first_uses_[x.storage().id] = std::min(first_uses_[x.storage().id], position);
        last_uses_[x.storage().id] = position;
      }
      ++position;
    }
    for (const View& x : region.yields) {
      values_[x.value->id].last_read = last_uses_[x.storage().id] = after_all;
    }
  }

  std::vector<Range> values_;
  std::vector<int> first_uses_;  // by storage
  std::vector<int> last_uses_;
};

}  // namespace jiffy::compiler
