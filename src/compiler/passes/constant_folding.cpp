// Nothing is computed here: the recorded call has left each storage's last version behind.
#include "compiler/passes/liveness.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "primitives/copy.h"

namespace jiffy::compiler {
namespace {

// A larger result is not worth the memory to keep, unless it is what `zeros`, `arange` or the like
// made, which the function could as well have captured.
constexpr int64_t max_folded_bytes = int64_t{1} << 20;

bool is_creation(const Node& node) {
  return node.primitive == &primitives::fill_p || node.inputs().empty();
}

// Other writes may depend on more than their operands, as a message between ranks does.
bool is_plain_write(const Node& node) {
  return node.primitive->kind == PrimitiveKind::copy ||
         node.primitive->kind == PrimitiveKind::elementwise;
}

class Folder {
 public:
  explicit Folder(Graph& graph)
      : graph_(graph),
        liveness_(graph),
        is_known_(graph.values.size()),
        is_created_(graph.storages.size()) {}

  bool fold(const Node& node) {
    if (!has_known_results(node)) return false;
    for (const View& out : node.outputs()) {
      is_known_[out.value->id] = true;
      if (is_creation(node)) is_created_[out.storage().id] = true;
    }
    if (!std::ranges::all_of(node.outputs(), [&](const View& out) { return can_keep(out); })) {
      return false;
    }
    for (const View& out : node.outputs()) make_constant(*out.value);
    return true;
  }

 private:
  // Whether it is the same at every call.
  bool is_known(const Value& value) const {
    return value.storage->kind == Storage::Kind::constant || is_known_[value.id];
  }

  bool has_known_results(const Node& node) const {
    if (!std::ranges::all_of(node.inputs(), [&](const View& x) { return is_known(*x.value); })) {
      return false;
    }
    return node.is_pure() || (is_plain_write(node) && is_known(*node.outputs()[0].value->previous));
  }

  bool can_keep(const View& out) const {
    const Storage& storage = out.storage();
    return liveness_.is_only_read(out) && storage.array.defined() &&
           (storage.bytes() <= max_folded_bytes || is_created_[storage.id]);
  }

  void make_constant(Value& value) {
    Storage& storage = *value.storage;
    if (value.previous == nullptr) {
      storage.kind = Storage::Kind::constant;
      return;
    }
    // The earlier versions may still have readers, and keep the old storage.
    Storage* own =
        graph_.add_storage(Storage::Kind::constant, storage.dtype, storage.device, storage.layout);
    own->array = std::move(storage.array);
    value = {value.id, 0, own, nullptr};
  }

  Graph& graph_;
  const Liveness liveness_;
  std::vector<bool> is_known_;    // by value
  std::vector<bool> is_created_;  // by storage
};

}  // namespace

void fold_constants(Graph& graph) {
  Folder folder(graph);
  for_each_region(graph.body, [&](Region& region) {
    erase_nodes_if(region, [&](const Node& node) { return folder.fold(node); });
  });
}

}  // namespace jiffy::compiler
