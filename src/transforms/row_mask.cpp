#include "transforms/row_mask.h"

#include "core/transform.h"
#include "ops/all.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/indexing/gather.h"
#include "primitives/copy.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/reduction.h"
#include "transforms/batcher.h"

namespace jiffy {
namespace {

// Only a vmap traces bools.
Batcher& batcher_of(const Array& condition) {
  check_usable("vmap", condition);
  return static_cast<Batcher&>(*trace_of(condition)->transform);
}

Array all_rows_of(Array condition) {
  while (is_traced(condition)) condition = batcher_of(condition).unwrap(condition);
  return condition;
}

Array across(const primitives::Reduction& reduction, const Array& rows) {
  return reduction.bind({&rows}, {checked_axes("vmap", {}, rows.ndim()), bool_, false});
}

bool is_differentiated_outside(const Transform& transform) {
  for (const Transform* at = transform.enclosing(); at != nullptr; at = at->enclosing()) {
    if (at->keeps_tape()) return true;
  }
  return false;
}

class RowMask final : public RowFilter {
 public:
  explicit RowMask(const Array& active) : active_(active) {
    for (Array some = active; is_traced(some);) {
      Batcher& batcher = batcher_of(some);
      const Array rows = batcher.unwrap(some);
      const Array own = iota(batcher.size, device_of(rows));
      const Array stand_ins =
          batcher.size == 0 ? own : where(rows, own, across(primitives::first_row_p, rows));
      masks_.push_back({&batcher, {rows, stand_ins, 0, is_differentiated_outside(batcher)}});
      some = any(rows);
    }
    start_ = ++current_epoch;
    for (Entry& entry : masks_) {
      entry.mask.start = start_;
      entry.before = std::exchange(entry.batcher->mask, &entry.mask);
    }
    thread_state.row_filter = this;
    update_hooks();
  }

  ~RowMask() {
    for (const Entry& entry : masks_) entry.batcher->mask = entry.before;
    thread_state.row_filter = outer_;
    update_hooks();
  }

  RowMask(const RowMask&) = delete;
  RowMask& operator=(const RowMask&) = delete;

  bool try_write(const Call& call, const Array& target) override {
    const Block& storage = storage_of(target);
    if (storage.epoch >= start_ && storage.foreign == nullptr) return false;
    const Override<RowFilter*> once(thread_state.row_filter, nullptr);
    if (call.primitive.kind == PrimitiveKind::elementwise) {
      write(call.primitive.name, target, apply(call));
    } else if (&call.primitive == &primitives::assign_p) {
      write(call.primitive.name, target, astype(call.inputs[0], target.dtype(), false));
    } else if (call.primitive.kind == PrimitiveKind::scatter) {
      scatter_by(call, target);
    } else {
      fail<TransformError>(call.primitive.name,
                           ": under vmap it cannot write in a branch or a step that only some rows "
                           "take. Return the new value instead");
    }
    return true;
  }

  Array restricted(const Array& condition) const {
    Array both;
    unmasked([&] { both = condition & active_; });
    return both;
  }

 private:
  struct Entry {
    Batcher* batcher;
    Batcher::Mask mask;
    const Batcher::Mask* before = nullptr;
  };

  // Its own ops must see the idle rows as they are.
  void unmasked(const std::function<void()>& code, size_t next = 0) const {
    if (next == masks_.size()) return code();
    const Override<const Batcher::Mask*> lifted(masks_[next].batcher->mask, nullptr);
    unmasked(code, next + 1);
  }

  void write(const char* name, const Array& target, const Array& values) const {
    unmasked([&] { overwrite(name, target, where(active_, values, target)); });
  }

  // An idle row writes to its first place what is there, or adds nothing to it.
  void scatter_by(const Call& call, const Array& target) const {
    unmasked([&] {
      const auto params = primitives::Scatter::params_of(call);
      Picks picks{{}, params.first_axis, params.named_axes};
      for (int i = 1; i < call.inputs.size(); ++i) {
        picks.indices.push_back(where(active_, call.inputs[i], 0));
      }
      const Array& values = call.inputs[0];
      if (&call.primitive != &primitives::scatter_add_p) {
        return scatter(target, picks, where(active_, values, gather(target, picks)));
      }
      const Array nothing = astype(array(-0.0), values.dtype());
      accumulate(target, picks, where(active_, values, nothing));
    });
  }

  const Array active_;
  RowFilter* const outer_ = thread_state.row_filter;
  std::vector<Entry> masks_;
  uint64_t start_;
};

// The transforms inside the outermost vmap whose rows differ must know.
void run_from(Transform* transform, const Array& active, const std::function<void()>& code) {
  uint64_t outermost = 0;
  for (const Trace* trace = trace_of(active); trace != nullptr; trace = trace_of(trace->value)) {
    outermost = trace->transform->level;
  }
  if (transform == nullptr || transform->level <= outermost) {
    const RowMask mask(active);
    return code();
  }
  transform->run_for_rows(active, [&] { run_from(transform->enclosing(), active, code); });
}

}  // namespace

Array in_any_row(const Array& condition) {
  return is_traced(condition) ? across(primitives::in_any_row_p, all_rows_of(condition))
                              : condition;
}

bool has_no_rows(const Array& condition) { return all_rows_of(condition).size() == 0; }

Array among_active_rows(const Array& condition) {
  const auto* mask = static_cast<const RowMask*>(thread_state.row_filter);
  if (mask == nullptr || !is_traced(condition)) return condition;
  return mask->restricted(condition);
}

void run_for_rows(const Array& active, const std::function<void()>& code) {
  run_from(thread_state.innermost, active, code);
}

}  // namespace jiffy
