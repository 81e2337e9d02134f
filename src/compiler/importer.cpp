#include "compiler/importer.h"

#include "primitives/fused.h"

namespace jiffy::compiler {

Value* Importer::add(const Value& value, Storage::Kind kind) {
  const Storage& storage = *value.storage;
  Value* added = to_.add_value(kind, storage.dtype, storage.device, copy(*storage.layout));
  if (kind != Storage::Kind::argument) added->storage->array = storage.array;
  return values_[value.id] = added;
}

Value* Importer::copy(const Value& value) {
  if (has(value)) return values_[value.id];
  if (value.previous == nullptr) return add(value, value.storage->kind);
  return values_[value.id] = to_.add_version(copy(*value.previous));
}

View Importer::copy(const View& view) {
  return {copy(*view.value), copy(*view.layout), view.offset};
}

Node Importer::copy(const Node& node) {
  Node result{node.primitive,   node.params,       {}, node.input_count, node.output_count,
              node.is_backward, node.is_recomputed};
  result.views.reserve(node.views.size());
  for (const View& x : node.views) result.views.push_back(copy(x));
  for (const Region& region : node.regions) result.regions.push_back(copy(region));
  if (node.primitive == &primitives::fused_p) {
    result.params = primitives::FusedParams{result.regions.data()};
  }
  return result;
}

Region Importer::copy(const Region& region) {
  Region result;
  for (const Value* argument : region.arguments) result.arguments.push_back(copy(*argument));
  result.nodes.reserve(region.nodes.size());
  for (const Node& node : region.nodes) result.nodes.push_back(copy(node));
  for (const View& x : region.yields) result.yields.push_back(copy(x));
  return result;
}

}  // namespace jiffy::compiler
