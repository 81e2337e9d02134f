// softmax, log_softmax and logsumexp.
#include <bit>

#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/reductions.h"
#include "jiffy/views.h"
#include "ops/log_of_total.h"
#include "ops/reduction/axes.h"
#include "ops/statistics/moments.h"
#include "primitives/softmax.h"

namespace jiffy {
namespace {

using primitives::Softmax;

// Columns narrower than this would leave vectors mostly empty.
constexpr int64_t narrowest_strip = 8;

// An input in a dtype to compute in. What the primitive does not take is composed of other ops.
class Logits {
 public:
  Logits(const Softmax& op, const Array& x, const Axes& axes)
      : op_(op), axes_(axes), mask_(checked_axes(op.name, axes, x.ndim())), wide_(widened(x)) {
    check_real(op.name, wide_.dtype());
  }

  const Array& wide() const { return wide_; }

  bool suit_primitive() const {
    if (wide_.size() == 0 || mask_ == 0) return false;
    const AxisMask from_first = mask_ >> std::countr_zero(mask_);
    const auto end = static_cast<int>(std::bit_width(mask_));
    const int64_t inner = element_count(wide_.shape().slice(end, wide_.ndim()));
    const bool are_adjacent = (from_first & (from_first + 1)) == 0;
    return are_adjacent && (inner == 1 || inner >= narrowest_strip || wide_.size() <= 256);
  }

  Array run(bool keepdims = false) const { return op_.bind({&wide_}, {mask_, keepdims}); }

  // What to subtract before exponentiating. It cancels out, so it needs no gradient.
  Array shift() const {
    if (reduced_count(wide_.shape(), mask_) == 0) return sum(wide_, axes_, true);
    return stop_gradient(max(wide_, axes_, true));
  }

 private:
  const Softmax& op_;
  const Axes& axes_;
  AxisMask mask_;
  Array wide_;
};

}  // namespace

Array logsumexp(const Array& x, const Axes& axes, bool keepdims) {
  const Logits logits(primitives::logsumexp_p, x, axes);
  if (logits.suit_primitive()) return narrowed_to_real(logits.run(keepdims), x);
  const Array largest = logits.shift();
  const Array shift = where(isfinite(largest), largest, 0);
  const Array result = log_of_total(sum(exp(logits.wide() - shift), axes, true)) + shift;
  return narrowed_to_real(keepdims ? result : squeeze(result, axes), x);
}

Array softmax(const Array& x, const Axes& axes) {
  const Logits logits(primitives::softmax_p, x, axes);
  if (logits.suit_primitive()) return narrowed_to_real(logits.run(), x);
  const Array weights = exp(logits.wide() - logits.shift());
  return narrowed_to_real(weights / sum(weights, axes, true), x);
}

Array log_softmax(const Array& x, const Axes& axes) {
  const Logits logits(primitives::log_softmax_p, x, axes);
  if (logits.suit_primitive()) return narrowed_to_real(logits.run(), x);
  const Array shifted = logits.wide() - logits.shift();
  return narrowed_to_real(shifted - log(sum(exp(shifted), axes, true)), x);
}

}  // namespace jiffy
