// The compiler's IR: typed SSA over arrays, with regions.
//
// A value is one version of a storage. It is defined once, and never changes: a node that writes
// in place defines the storage's next version, after which the one before may not be used. So two
// operands with one value hold the same elements, and the order of reads and writes is in the uses.
#pragma once

#include <algorithm>
#include <deque>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/primitive.h"

namespace jiffy::compiler {

/// A graph holds each once, so that within it equal layouts have equal addresses.
struct Layout {
  Shape shape;
  Shape strides;
  int64_t size;
  bool is_contiguous;
};

/// The memory that the versions of an array share, and their type.
struct Storage {
  enum class Kind : uint8_t {
    argument,   // of the function or of a region: another one at each call
    captured,   // older than the call, or another library's; held by reference
    constant,   // never written or returned
    temporary,  // made by a node
  };

  /// Whether a write to it is seen outside its region.
  bool is_external() const { return kind == Kind::argument || kind == Kind::captured; }
  int64_t bytes() const { return layout->size * itemsize_of(dtype); }

  int id;
  Kind kind;
  DType dtype;
  Device device;
  const Layout* layout;  // contiguous, unless it is external

  /// What is captured, or a constant's elements. A temporary may have those that its last version
  /// had in the recorded call.
  Array array = {};
};

struct Value {
  int id;
  int version;  // only a label, for the printer
  Storage* storage;
  Value* previous;  // The version that it overwrites, and takes its other elements from, or null.
};

/// Some of a value's elements. The offset counts elements from the storage's first.
struct View {
  static View whole(Value* value) { return {value, value->storage->layout, 0}; }

  Storage& storage() const { return *value->storage; }
  DType dtype() const { return storage().dtype; }
  Device device() const { return storage().device; }
  Dims shape() const { return layout->shape; }
  int64_t size() const { return layout->size; }
  bool is_whole() const { return offset == 0 && layout == storage().layout; }
  bool operator==(const View& other) const = default;

  Value* value;
  const Layout* layout;
  int64_t offset;
};

inline bool have_one_type(const View& a, const View& b) {
  return identical(a.dtype(), b.dtype()) && a.device() == b.device() && a.layout == b.layout;
}

struct Node;

/// Nodes that run in order. A region is closed: it uses its arguments, its own nodes' results and
/// constants, and nothing else. So a pass can treat each one as a function of its own.
struct Region {
  std::vector<Value*> arguments;
  std::vector<Node> nodes;
  std::vector<View> yields;
};

/// A call of a primitive.
struct Node {
  std::span<View> inputs() { return {views.data(), input_count}; }
  std::span<const View> inputs() const { return {views.data(), input_count}; }

  /// The call's outputs: the whole of a new storage, or the part of a next version that it writes.
  std::span<const View> outputs() const { return results().first(output_count); }

  /// All that it defines: its outputs, and then the next version of each other storage that it
  /// updates through an input.
  std::span<const View> results() const { return std::span(views).subspan(input_count); }

  /// Not for a loop or a branch, whose arrays may be on several, and which may have no output.
  Device device() const { return outputs()[0].device(); }

  /// The view that its regions' argument `i` stands for.
  const View& home_of_argument(size_t i) const;

  /// Its regions aside.
  bool may_fail() const { return regions.empty() && primitive->may_fail(outputs()[0].dtype()); }

  bool writes() const {
    return std::ranges::any_of(results(),
                               [](const View& x) { return x.value->previous != nullptr; });
  }

  /// Whether it does nothing but make new arrays, the same ones from the same inputs.
  bool is_pure() const;

  const Primitive* primitive;
  Params params;
  std::vector<View> views = {};  // the inputs, and then the results
  uint32_t input_count = 0;
  uint32_t output_count = 0;
  bool is_backward = false;    // only a label, for the profiler
  bool is_recomputed = false;  // Sharing an earlier node's result would undo a checkpoint.

  /// Its primitive says how they run, and how their arguments and yields match its own views.
  std::vector<Region> regions = {};
};

/// What the caller sees of a returned array, besides its view.
struct ResultFlags {
  bool operator==(const ResultFlags& other) const = default;

  bool is_writable;
  bool is_marked;  // as an unused gradient is
};

/// A function. It owns all that its regions point to, at addresses that survive a move. Ids count
/// from 0, so an analysis can be a vector, and the function's arguments come first.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) noexcept = default;
  Graph& operator=(Graph&&) = default;

  const Layout* layout(Dims shape, Dims strides);

  Storage* add_storage(Storage::Kind kind, DType dtype, Device device, const Layout* layout);

  /// The first version of a new storage.
  Value* add_value(Storage::Kind kind, DType dtype, Device device, const Layout* layout);
  Value* add_version(Value* previous);

  Region body;
  std::vector<Value*> captured;           // further arguments of the body, the same at each call
  std::vector<ResultFlags> result_flags;  // for each of its yields
  std::deque<Storage> storages;
  std::deque<Value> values;

 private:
  std::unordered_multimap<uint64_t, Layout> layouts_;  // by hash
};

/// Calls `visit` with each region inside `region`, innermost first, and then with itself.
template <class SomeRegion, class Visit>
void for_each_region(SomeRegion& region, const Visit& visit) {
  for (auto& node : region.nodes) {
    for (auto& inner : node.regions) for_each_region(inner, visit);
  }
  visit(region);
}

/// Whether `holds` is true of a node, or of one in its regions.
template <class Predicate>
bool any_within(const Node& node, const Predicate& holds) {
  if (holds(node)) return true;
  for (const Region& region : node.regions) {
    for (const Node& inner : region.nodes) {
      if (any_within(inner, holds)) return true;
    }
  }
  return false;
}

/// The array that a function returns for `view`, when `storage` stands for its storage.
Array returned_array(const Array& storage, const View& view, ResultFlags flags);

/// What first differs between two recordings, or nothing if they do the same.
std::string difference_between(const Graph& a, const Graph& b);

}  // namespace jiffy::compiler
