#include "transforms/cotangent.h"

#include "ops/all.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "transforms/tracers.h"

namespace jiffy {

Array Cotangent::doubt() const {
  return is_pinned_ && is_reached_.defined() ? copy(is_reached_) : is_reached_;
}

void Cotangent::note_doubt(const Array& doubt) {
  if (is_zero()) {
    is_reached_ = doubt;
  } else if (!is_reached_.defined() || is_reached_.block() == doubt.block()) {
    return;
  } else if (is_pinned_) {
    overwrite("grad", is_reached_, doubt.defined() ? Operand(is_reached_ | doubt) : Operand(true));
  } else {
    is_reached_ = doubt.defined() ? is_reached_ | doubt : Array();
  }
}

void Cotangent::add(Array term) {
  if (is_zero()) {
    sum_ = std::move(term);
  } else if (is_pinned_ ||
             ((owned_ || is_exclusive(sum_)) && !is_traced(sum_) && !is_traced(term))) {
    sum_ += term;
  } else {
    sum_ = sum_ + term;
    owned_ = true;
  }
}

const Array& Cotangent::owned(const Tape::Slot& slot) {
  if (is_zero()) {
    sum_ = zeros(slot.shape, working_dtype(slot), slot.device);
  } else if (!owned_ && !is_exclusive(sum_)) {
    sum_ = copy(sum_);
  }
  owned_ = true;
  return sum_;
}

Array Cotangent::part(const Tape::Use& use, Dims shape) {
  const Array& whole = owned(*use.slot);
  return use.strides == nullptr ? whole : make_view(whole, use.offset, shape, use.all_strides());
}

void Cotangent::pin(const Tape::Slot& slot, const std::function<Array(const Array&)>& widen) {
  if (is_zero()) is_reached_ = zeros({}, bool_);
  if (is_reached_.defined()) is_reached_ = widen(copy(is_reached_));
  sum_ = widen(owned(slot));
  is_pinned_ = true;
}

void Cotangent::unpin(bool is_reached_for_certain) {
  if (is_reached_for_certain) is_reached_ = Array();
  is_pinned_ = false;
}

}  // namespace jiffy
