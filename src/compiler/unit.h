// The part of a program that becomes one function of machine code.
#pragma once

#include <functional>
#include <unordered_map>

#include "compiler/ir.h"

namespace jiffy::compiler {

/// Numbers what some nodes use, in an order that a copy of them shares. The nodes of a fused group
/// have no numbers, and nor have the storages that lie in it.
struct UnitIndex {
  explicit UnitIndex(std::span<const Node> top);

  /// Where a storage is first used.
  struct Slot {
    const Storage* storage;
    int node;
    int view;
    bool is_made;  // by one of the nodes
    bool is_open_ended = false;
  };

  std::vector<const Node*> nodes;
  std::unordered_map<const Node*, int> numbers;
  std::vector<Slot> storages;
  std::unordered_map<const Storage*, int> slots;

  /// The gathers and scatters along the first axis of an input, and the lengths of those axes.
  /// They are data to the code, so that it serves loops of any length.
  std::unordered_map<const Node*, int> open_ends;
  std::vector<int64_t> extents;
};

/// Some neighbouring nodes of a region, and all else that their code depends on.
class UnitSource {
 public:
  struct Use {
    bool is_input = false;
    bool is_seen_outside = false;
    bool is_open_ended = false;  // Its size is no part of the key.
    std::string constant = {};   // the elements of a small one
  };

  /// `is_needed_later` tells of the storages that the nodes make. A lone loop that `resumes` starts
  /// from the carry in its outputs.
  UnitSource(const Graph& graph, std::span<const Node> nodes, bool resumes,
             const std::function<bool(const Storage&)>& is_needed_later);

  /// Two with the same key can share their code.
  std::string key() const;

  const Graph& graph;
  const std::span<const Node> nodes;
  const bool resumes_loop;
  const UnitIndex index;
  std::vector<Use> uses;  // by slot
};

/// A copy that holds no array, and so may outlive the program, on any thread.
class Unit {
 public:
  using Use = UnitSource::Use;

  explicit Unit(const UnitSource& source);

  Use use_of(const Storage& storage) const;

  const Graph graph;
  const UnitIndex index;
  const bool resumes_loop;

 private:
  std::vector<Use> uses_;
};

}  // namespace jiffy::compiler
