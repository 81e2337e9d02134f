#include "transforms/residuals.h"

#include "ops/transfers.h"
#include "primitives/control.h"

namespace jiffy {
namespace {

constexpr int64_t largest_constant = 1024;

bool is_written_beneath(const Array& x, const DryRun& run) {
  const Trace* trace = trace_of(x);
  return trace != nullptr && (run.has_written(trace->value) || is_written_beneath(trace->value, run));
}

}  // namespace

void StackPlace::push(const Array& x) const { primitives::push_p.bind({&stack, &position, &x}); }

Array StackPlace::pop(DType dtype, Dims shape) const {
  return primitives::pop_p.bind({&stack, &position}, dtype, shape);
}

Residuals::Structure Residuals::push_whole(const Array& x, const StackPlace& place) {
  Structure structure{x.dtype(), x.shape()};
  if (const Trace* trace = trace_of(x)) {
    structure.transform = trace->transform;
    for (const Array& part : trace->transform->parts_of(x)) {
      structure.parts.push_back(push_whole(part, place));
    }
  } else if (!is_on_host(x)) {
    thread_state.dry_run->abandon("its gradient needs arrays on another device");
  } else if (is_known(x) && x.size() * x.itemsize() <= largest_constant) {
    structure.bytes = download_bytes(x);
  } else {
    place.push(x);
  }
  return structure;
}

Array Residuals::pop_whole(const Structure& structure, const StackPlace& place) {
  if (structure.bytes) {
    return upload("grad", structure.bytes->data(), structure.dtype, structure.shape, Device::host);
  }
  if (structure.transform == nullptr) return place.pop(structure.dtype, structure.shape);
  structure.transform->check_usable("vjp");
  Results parts;
  parts.pad_to(static_cast<int>(structure.parts.size()), Array());
  for (int i = parts.size() - 1; i >= 0; --i) parts[i] = pop_whole(structure.parts[i], place);
  return structure.transform->from_parts(std::move(parts));
}

void Residuals::push(Snapshot* last, const Snapshot* before, const StackPlace& place) {
  DryRun& run = *thread_state.dry_run;
  std::unordered_map<const Block*, size_t> positions;
  for (Snapshot* snapshot = last; snapshot != before; snapshot = snapshot->previous) {
    if (snapshot->is_retired()) continue;
    if (const Array& x = snapshot->value(); storage_of(x).epoch < run.start) {
      if (run.has_written(x)) {
        snapshot->copy_now();
      } else if (is_written_beneath(x, run)) {
        run.abandon("it writes to an array that it also reads by another name");
      } else {
        continue;
      }
    }
    const Array value = snapshot->value();
    snapshot->retire();
    const auto [at, is_new] = positions.try_emplace(&storage_of(value), storages_.size());
    if (is_new) storages_.push_back(push_whole(storage_array(value), place));
    parts_.push_back({snapshot, at->second, storage_offset(value), value.shape(), value.strides()});
  }
}

void Residuals::pop(const StackPlace& place, Values& values) const {
  std::vector<Array> wholes(storages_.size());
  for (size_t i = wholes.size(); i-- > 0;) wholes[i] = pop_whole(storages_[i], place);
  for (const auto& [snapshot, storage, offset, shape, strides] : parts_) {
    values[snapshot] = make_view(wholes[storage], offset, shape, strides);
  }
}

}  // namespace jiffy
