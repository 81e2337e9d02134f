#include "compiler/unit.h"

#include <unordered_set>

#include "compiler/importer.h"
#include "ops/transfers.h"
#include "primitives/control.h"
#include "primitives/indexing.h"

namespace jiffy::compiler {
namespace {

// A constant of more elements is read from memory.
constexpr int64_t most_written_out = 16;

// The view that a gather or a scatter indexes along its first axis, or null.
const View* indexed_by(const Node& node) {
  const PrimitiveKind kind = node.primitive->kind;
  if ((kind != PrimitiveKind::gather && kind != PrimitiveKind::scatter) ||
      node.params.as<primitives::IndexingParams>().first_axis != 0) {
    return nullptr;
  }
  const View& indexed = kind == PrimitiveKind::gather ? node.inputs()[0] : node.outputs()[0];
  return indexed.size() > 0 ? &indexed : nullptr;
}

class Indexer {
 public:
  explicit Indexer(UnitIndex& index) : index_(index) {}

  void add(const Node& node) {
    const auto number = static_cast<int>(index_.nodes.size());
    index_.nodes.push_back(&node);
    index_.numbers.emplace(&node, number);
    for (int i = 0; i < static_cast<int>(node.input_count + node.output_count); ++i) {
      const View& x = node.views[i];
      if (outer_.contains(&x.storage()) ||
          !index_.slots.try_emplace(&x.storage(), index_.storages.size()).second) {
        continue;
      }
      const bool is_made = i >= static_cast<int>(node.input_count) && x.value->previous == nullptr;
      index_.storages.push_back({&x.storage(), number, i, is_made});
    }
    if (const View* indexed = indexed_by(node);
        indexed != nullptr && !is_made(indexed->storage())) {
      index_.open_ends.emplace(&node, index_.extents.size());
      index_.extents.push_back(indexed->shape()[0]);
    }
    if (!primitives::is_control(*node.primitive)) return;
    for (const Region& region : node.regions) {
      for (size_t i = 0; i < region.arguments.size(); ++i) {
        outer_.emplace(region.arguments[i]->storage, &node.home_of_argument(i).storage());
      }
      for (const Node& inner : region.nodes) add(inner);
    }
  }

  /// What an argument of a region stands for.
  const Storage& root_of(const Storage& storage) const {
    const auto found = outer_.find(&storage);
    return found == outer_.end() ? storage : root_of(*found->second);
  }

 private:
  bool is_made(const Storage& storage) const {
    return index_.storages[index_.slots.at(&root_of(storage))].is_made;
  }

  UnitIndex& index_;
  std::unordered_map<const Storage*, const Storage*> outer_;
};

class KeyWriter {
 public:
  explicit KeyWriter(const UnitSource& source)
      : source_(source), numbers_(source.graph.storages.size(), -1) {
    words.reserve(1024);
  }

  void add(int64_t word) { words.push_back(word); }

  void add(const Node& node) {
    add(reinterpret_cast<int64_t>(node.primitive));
    if (node.regions.empty()) {
      for (const int64_t word : node.params.words()) add(word);
    }
    add(int64_t{node.input_count} << 32 | node.output_count);
    add(std::ssize(node.views));
    const View* open = source_.index.open_ends.contains(&node) ? indexed_by(node) : nullptr;
    for (const View& x : node.views) {
      add(x.storage());
      add(x.offset);
      const bool is_passed_on =
          primitives::is_control(*node.primitive) && is_open_ended(x.storage());
      if (!is_passed_on) add(*x.layout, &x == open);
    }
    add(std::ssize(node.regions));
    for (const Region& region : node.regions) {
      for (size_t i = 0; i < region.arguments.size(); ++i) {
        const Storage* argument = region.arguments[i]->storage;
        numbers_[argument->id] = count_++;
        if (is_open_ended(node.home_of_argument(i).storage())) open_arguments_.insert(argument);
      }
      add(std::ssize(region.nodes));
      for (const Node& inner : region.nodes) add(inner);
      for (const View& x : region.yields) {
        add(x.storage());
        add(*x.layout, false);
      }
    }
  }

  std::vector<int64_t> words;
  std::string constants;

 private:
  const UnitSource::Use* use_of(const Storage& storage) const {
    const auto slot = source_.index.slots.find(&storage);
    return slot != source_.index.slots.end() ? &source_.uses[slot->second] : nullptr;
  }

  bool is_open_ended(const Storage& storage) const {
    const UnitSource::Use* use = use_of(storage);
    return use != nullptr ? use->is_open_ended : open_arguments_.contains(&storage);
  }

  void add(const Layout& layout, bool is_open) {
    add(layout.shape.size());
    for (int axis = 0; axis < layout.shape.size(); ++axis) {
      add(is_open && axis == 0 ? -1 : layout.shape[axis]);
      add(layout.strides[axis]);
    }
  }

  void add(const Storage& storage) {
    const bool is_new = numbers_[storage.id] < 0;
    if (is_new) numbers_[storage.id] = count_++;
    add(numbers_[storage.id]);
    if (!is_new) return;
    add(detail::ordinal(storage.dtype));
    if (!is_open_ended(storage)) add(*storage.layout, false);
    if (const UnitSource::Use* use = use_of(storage)) {
      add(std::ssize(use->constant) << 2 | int64_t{use->is_seen_outside} << 1 |
          int64_t{use->is_open_ended});
      constants += use->constant;
    }
  }

  const UnitSource& source_;
  std::vector<int> numbers_;  // by storage
  int count_ = 0;
  std::unordered_set<const Storage*> open_arguments_;
};

Graph copy_of(const UnitSource& source) {
  Graph graph;
  Importer importer(source.graph, graph);
  for (const Node& node : source.nodes) {
    const auto take = [&](const Value* value) {
      if (value != nullptr && !importer.has(*value)) importer.add(*value, Storage::Kind::argument);
    };
    for (const View& x : node.inputs()) take(x.value);
    for (const View& x : node.results()) take(x.value->previous);
    graph.body.nodes.push_back(importer.copy(node));
  }
  for (Storage& storage : graph.storages) storage.array = Array();
  return graph;
}

}  // namespace

UnitIndex::UnitIndex(std::span<const Node> top) {
  constexpr size_t usual_count = 32;  // A new length of a loop waits for this.
  nodes.reserve(usual_count);
  numbers.reserve(usual_count);
  storages.reserve(usual_count);
  slots.reserve(usual_count);
  Indexer indexer(*this);
  for (const Node& node : top) indexer.add(node);
  for (const auto& [node, number] : open_ends) {
    storages[slots.at(&indexer.root_of(indexed_by(*node)->storage()))].is_open_ended = true;
  }
}

UnitSource::UnitSource(const Graph& graph, std::span<const Node> nodes, bool resumes,
                       const std::function<bool(const Storage&)>& is_needed_later)
    : graph(graph), nodes(nodes), resumes_loop(resumes), index(nodes) {
  uses.reserve(index.storages.size());
  for (const UnitIndex::Slot& slot : index.storages) {
    const Storage& storage = *slot.storage;
    const Node* node = index.nodes[slot.node];
    const bool is_at_top = node >= nodes.data() && node < nodes.data() + nodes.size();
    Use& use = uses.emplace_back(Use{!slot.is_made,
                                     !slot.is_made || (is_at_top && is_needed_later(storage)),
                                     slot.is_open_ended});
    // What a loop is given, such as where it ends, differs between its uses.
    if (storage.kind == Storage::Kind::constant && storage.layout->size <= most_written_out &&
        !slot.is_open_ended && !(resumes && is_at_top)) {
      use.constant = download_bytes(storage.array);
    }
  }
}

std::string UnitSource::key() const {
  KeyWriter writer(*this);
  writer.add(resumes_loop ? 1 : 0);
  for (const Node& node : nodes) writer.add(node);
  const std::span bytes = std::as_bytes(std::span(writer.words));
  return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()) + writer.constants;
}

Unit::Unit(const UnitSource& source)
    : graph(copy_of(source)),
      index(graph.body.nodes),
      resumes_loop(source.resumes_loop),
      uses_(source.uses) {}

Unit::Use Unit::use_of(const Storage& storage) const {
  const auto slot = index.slots.find(&storage);
  return slot != index.slots.end() ? uses_[slot->second] : Use();
}

}  // namespace jiffy::compiler
