#include "ops/training/unused_gradients.h"

#include <algorithm>

#include "core/thread_state.h"
#include "core/transform.h"
#include "ops/all.h"
#include "ops/elementwise/dispatch.h"

namespace jiffy {
namespace {

// A signature holds the marks of the arguments, but nothing watches that of a captured array.
void note_mark_read(const Array& x) {
  if (is_observed() && storage_of(x).epoch < thread_state.observer->level()) {
    thread_state.observer->refuse("it captures the gradient of an unused parameter");
  }
}

bool is_marked_operand(const Operand& x) { return x.is_array() && is_marked(x.array()); }

bool keeps_mark(const primitives::Elementwise& op, const Operand& x, const Operand& y,
                const Array& out) {
  const auto is_out = [&](const Operand& z) {
    return z.is_array() && same_elements(z.array(), out);
  };
  // The zeros of `out` will show whether the term was zero, but not what else its storage holds.
  const auto adds_nothing = [](const Operand& z) {
    if (!is_marked_operand(z)) return false;
    note_mark_read(z.array());
    return is_traced(z.array()) || storage_of(z.array()).size == z.array().size() ||
           is_unused(z.array());
  };
  switch (op.is.function) {
    case ElementwiseFunction::multiply:
      return is_out(x) || is_out(y);
    case ElementwiseFunction::divide:
      return is_out(x);
    case ElementwiseFunction::add:
    case ElementwiseFunction::subtract:
      return (is_out(x) && adds_nothing(y)) || (is_out(y) && adds_nothing(x));
    default:
      return false;
  }
}

}  // namespace

Array usage_of(const Array& x) {
  note_mark_read(x);
  return any(storage_array(x));
}

Array unused_unless(const Array& usage, const Array& x) {
  const Array last = reshape(astype(usage, x.dtype()), {1});
  const Array both = concat(Arrays{reshape(x, {-1}), last});
  Array result = make_view(both, 0, x.shape(), contiguous_strides(x.shape()));
  mark_unused(result);
  return result;
}

UnusedSources::UnusedSources(std::span<const Array> sources)
    : are_marked_(!sources.empty() && std::ranges::all_of(sources, is_marked)) {
  if (!are_marked_) return;
  if (std::ranges::none_of(sources, is_traced)) {
    for (const Array& x : sources) usage_ = usage_.defined() ? usage_ | usage_of(x) : usage_of(x);
  }
  start_ = ++current_epoch;
}

Array UnusedSources::pass_to(Array result) const {
  // An older array has other names, for which nothing must change.
  const Block& storage = storage_of(result);
  if (!are_marked_ || storage.epoch < start_ || !is_inexact(result.dtype())) return result;
  if (usage_.defined() && !is_traced(result)) {
    if (is_observed() || !is_on_host(result)) return unused_unless(usage_, result);
    if (usage_.item<bool>() || any(result).item<bool>()) return result;
  }
  if (storage.size != result.size() || storage.foreign != nullptr) result = copy(result);
  mark_unused(result);
  return result;
}

Array copy_with_mark(const Array& x, DType dtype) {
  const UnusedSources source({&x, 1});
  return source.pass_to(astype(x, dtype));
}

void update_marked(const primitives::Elementwise& op, const Operand& x, const Operand& y,
                   const Array& out) {
  Block& storage = storage_of(out);
  const bool keeps = keeps_mark(op, x, y, out);
  // A replay ends the mark of whatever it writes to, unless it made the array itself.
  if (keeps && is_observed() &&
      (storage.foreign != nullptr || storage.epoch < thread_state.observer->level())) {
    thread_state.observer->refuse("it updates the gradient of an unused parameter in place");
  }
  storage.is_marked = false;
  try {
    apply_elementwise(op, x, y, &out);
  } catch (...) {
    storage.is_marked = true;
    throw;
  }
  storage.is_marked = keeps;
}

}  // namespace jiffy
