// Recording.
#include "transforms/tape.h"

#include "core/transform.h"

namespace jiffy {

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
  const bool is_same = recent != nullptr && !recent->is_retired() &&
                       &storage_of(recent->watched()) == &storage_of(x) &&
                       same_elements(recent->watched(), x);
  if (!is_same || recent->is_copied()) {
    const bool waits =
        stack != nullptr && is_dry() && storage_of(x).epoch < thread_state.dry_run->start;
    recent = last_snapshot_ =
        arena_.make<Snapshot>(x, last_snapshot_, is_same ? recent : nullptr, waits);
  }
  return recent;
}

Tape::Node* Tape::start_node(const Call& call, Form form, int result_count) {
  const size_t count = call.inputs.size() + result_count;
  const std::span uses(arena_.allocate<Use>(count), count);
  return arena_.make<Node>(Node{nullptr, &call.primitive, call.params,
                                uses.first(call.inputs.size()), uses.last(result_count), form});
}

Tape::Node& Tape::append_bare(Form form) {
  Node* node = arena_.make<Node>(Node{nullptr, nullptr, {}, {}, {}, form});
  append(node);
  return *node;
}

void Tape::append(CustomCall call) {
  append_bare(Form::several_results).custom = &custom_calls_.emplace_front(std::move(call));
}

void Tape::append(Region region) {
  append_bare(Form::several_results).region = &regions_.emplace_front(std::move(region));
}

void Tape::mark(Form form, const Recomputation* recomputation) {
  append_bare(form).recomputation = recomputation;
  // What a checkpoint drops, nothing outside it may share.
  if (recomputation != nullptr) recent_snapshots_ = {};
}

void Tape::record(Segment& segment, const std::function<void()>& code) {
  struct Closer {
    ~Closer() {
      segment.last = std::exchange(tape.last_node_, outer);
      segment.end_slot = tape.slot_count_;
    }
    Tape& tape;
    Segment& segment;
    const Node* outer;
  };
  segment.first_slot = slot_count_;
  recent_snapshots_ = {};  // A body must have snapshots of its own, of what it may write.
  const Closer closer{*this, segment, std::exchange(last_node_, nullptr)};
  code();
}

}  // namespace jiffy
