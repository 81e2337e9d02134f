// Recording.
#include "transforms/tape.h"

#include "core/transform.h"
#include "jiffy/creation.h"
#include "ops/transfers.h"
#include "transforms/tracers.h"

namespace jiffy {

Snapshot::Snapshot(const Array& x, Snapshot* previous, const Snapshot* earlier)
    : Watcher(x), previous(previous) {
  if (!can_change_unseen(x)) {
    start_watching();
    return;
  }
  before_change(nullptr);
  // Shared weights that are used at every step of a loop should not be kept once for each.
  if (earlier != nullptr && !is_observed() && !is_traced(copy_) && !is_traced(earlier->copy_) &&
      is_on_host(copy_) && have_same_bits(copy_, earlier->copy_)) {
    copy_ = earlier->copy_;
  }
}

// It copies even if the write misses its elements. Watching on would have every write of a loop
// visit the snapshots of all the steps before.
bool Snapshot::before_change(const Array* /*target*/) {
  copy_ = copy(watched());
  copied_.store(true, std::memory_order_release);
  return false;
}

Tape::~Tape() {
  while (last_snapshot_ != nullptr) {
    std::exchange(last_snapshot_, last_snapshot_->previous)->~Snapshot();
  }
}

Dims Tape::keep(Dims dims) {
  auto* kept = arena_.allocate<int64_t>(dims.size());
  return {kept, std::copy(dims.begin(), dims.end(), kept)};
}

const Tape::Slot* Tape::add_slot(const Array& storage) {
  return arena_.make<Slot>(slot_count_++, storage.dtype(), device_of(storage),
                           keep(storage.shape()));
}

Tape::Use Tape::use_of(const Array& x, const Slot* slot) {
  if (slot == nullptr) return {nullptr, keep(x.shape()), nullptr, 0, nullptr};
  if (x.is_contiguous() && x.shape() == slot->shape)
    return {slot, slot->shape, nullptr, 0, nullptr};
  // One spare word, so that a 0-d view's strides are not null.
  auto* strides = arena_.allocate<int64_t>(x.ndim() + 1);
  std::copy(x.strides().begin(), x.strides().end(), strides);
  return {slot, keep(x.shape()), strides, storage_offset(x), nullptr};
}

const Snapshot* Tape::save(const Array& x) {
  const Snapshot*& recent = recent_snapshots_[address_of(x) % recent_snapshots_.size()];
  const bool is_same = recent != nullptr && &storage_of(recent->watched()) == &storage_of(x) &&
                       same_elements(recent->watched(), x);
  if (!is_same || recent->is_copied()) {
    recent = last_snapshot_ = arena_.make<Snapshot>(x, last_snapshot_, is_same ? recent : nullptr);
  }
  return recent;
}

Tape::Node* Tape::start_node(const Call& call, Form form, int result_count) {
  const size_t count = call.inputs.size() + result_count;
  const std::span uses(arena_.allocate<Use>(count), count);
  return arena_.make<Node>(nullptr, &call.primitive, call.params, uses.first(call.inputs.size()),
                           uses.last(result_count), form, nullptr);
}

void Tape::append(CustomCall call) {
  const CustomCall& kept = custom_calls_.emplace_front(std::move(call));
  append(arena_.make<Node>(nullptr, nullptr, Params{}, std::span<Use>(), std::span<Use>(),
                           Form::several_results, &kept));
}

}  // namespace jiffy
