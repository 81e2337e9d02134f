#include "transforms/assembly.h"

namespace jiffy {

Assembly::Structure Assembly::structure_of(const Array& x, std::vector<Array>& plain) {
  const Trace* trace = trace_of(x);
  if (trace == nullptr) {
    plain.push_back(x);
    return {};
  }
  Structure structure{trace->transform};
  for (const Array& part : trace->transform->parts_of(x)) {
    structure.parts.push_back(structure_of(part, plain));
  }
  return structure;
}

Array Assembly::rebuild(const Structure& structure, const Array*& plain) {
  if (structure.transform == nullptr) return *plain++;
  structure.transform->check_usable("vjp");
  Results parts;
  for (const Structure& part : structure.parts) parts.push_back(rebuild(part, plain));
  return structure.transform->from_parts(std::move(parts));
}

std::vector<Array> Assembly::plain_parts_of(const Array& x) {
  std::vector<Array> plain;
  structure_of(storage_array(x), plain);
  return plain;
}

std::vector<Array> Assembly::take_apart(std::span<Snapshot* const> snapshots) {
  std::vector<Array> plain;
  std::unordered_map<const Block*, size_t> positions;
  for (const Snapshot* snapshot : snapshots) {
    const Array& value = snapshot->value();
    const auto [at, is_new] = positions.try_emplace(&storage_of(value), storages_.size());
    if (is_new) storages_.push_back(structure_of(storage_array(value), plain));
    views_.push_back({snapshot, at->second, storage_offset(value), value.shape(), value.strides()});
  }
  for (Snapshot* snapshot : snapshots) snapshot->retire();
  return plain;
}

void Assembly::assemble(std::span<const Array> plain, Values& values) const {
  const Array* next = plain.data();
  std::vector<Array> wholes;
  wholes.reserve(storages_.size());
  for (const Structure& structure : storages_) wholes.push_back(rebuild(structure, next));
  for (const auto& [snapshot, storage, offset, shape, strides] : views_) {
    values[snapshot] = make_view(wholes[storage], offset, shape, strides);
  }
}

void Assembly::erase_from(Values& values) const {
  for (const View& view : views_) values.erase(view.snapshot);
}

}  // namespace jiffy
