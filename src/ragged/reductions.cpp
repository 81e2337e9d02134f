// Reductions, scans and statistics along the ragged axis, on all the rows at once.
#include "core/promotion.h"
#include "ops/all.h"
#include "ops/log_of_total.h"
#include "ops/reduction/axes.h"
#include "ops/statistics/moments.h"
#include "ragged/operands.h"

namespace jiffy {
namespace {

// A reduction's axes, merged into the segments of one array.
class Segments {
 public:
  Segments(const char* operation, const Ragged& x, const Axes& axes, bool keepdims)
      : operation_(operation), values(x.values()), offsets(x.offsets()) {
    const AxisMask mask = checked_axes(operation, axes, x.ndim());
    if (!contains(mask, 1)) {
      fail<ValueError>(operation, ": the axes must include the ragged one, axis 1, of shape ",
                       shape_text(x));
    }
    result_ = reduced_shape(concatenated({x.row_count(), 1}, x.features()), mask, keepdims);
    is_one_ = contains(mask, 0);
    if (mask == 0b10) return;
    const AxisMask of_values = mask >> 1;
    const Shape kept = reduced_shape(values.shape(), of_values, false);
    const int64_t each = reduced_count(x.features(), mask >> 2);
    const Shape order = concatenated(
        list_axes(of_values), list_axes(checked_axes(operation, {}, values.ndim()) & ~of_values));
    values = reshape(permute_dims(values, order), concatenated({values.shape()[0] * each}, kept));
    offsets = offsets_from(is_one_ ? 1 : x.row_count(), [&](int64_t row) {
      return is_one_ ? values.shape()[0] : length_at(bounds_of(x), row) * each;
    });
  }

  Array reduce(const primitives::Reduction& op, const Array& x) const {
    return segment_reduce(op, x, offsets);
  }
  Array total(const Array& x) const { return segment_sum(x, offsets); }
  Array spread(const Array& x) const { return segment_broadcast(x, offsets); }
  Array shaped(const Array& x) const {
    return x.shape() == Dims(result_) ? x : reshape(x, result_);
  }

  // It broadcasts against the results.
  Array counts() const {
    Shape shape = {offsets.size() - 1};
    shape.pad_to(values.ndim(), 1);
    return reshape(Ragged(detail::Checked(), values, offsets).lengths(), shape);
  }

  void refuse_empty(const char* remedy) const {
    for (int64_t row = 0; row + 1 < offsets.size(); ++row) {
      if (length_at(bounds_of(offsets), row) > 0) continue;
      fail<ValueError>(operation_, ": cannot reduce ", is_one_ ? "an array" : join({"row ", row}),
                       ", which is empty", remedy);
    }
  }

  Array deviations() const {
    const Array wide = widened(values);
    return wide - spread(total(wide) / counts());
  }

  Array mean_square(const Array& x, double correction) const {
    const Array squares = total(squared_size(x));
    return squares / maximum(astype(counts(), squares.dtype()) - correction, 0);
  }

  // For each segment, a power of two that brings its squares into range. It is 1 if they are.
  Array square_scale(const Array& x) const {
    const Array largest = reduce(primitives::max_p, stop_gradient(abs(x)));
    const bool is_single = largest.dtype() == float32;
    const double limit = is_single ? 0x1p45 : 0x1p480;
    const Array step = full({}, is_single ? 0x1p90 : 0x1p600, largest.dtype());
    return where(largest > limit, 1 / step, where(largest < 1 / limit, step, 1));
  }

  // What to subtract before exponentiating. It cancels out, so it needs no gradient.
  Array shift(const Array& wide) const {
    check_real(operation_, wide.dtype());
    return reduce(primitives::max_p, stop_gradient(wide));
  }

 private:
  const char* operation_;
  Shape result_;
  bool is_one_ = false;  // whether all the rows make one segment

 public:
  Array values;
  Array offsets;
};

// An axis of `x`, other than that of its rows, as an axis of its values: 0 is the ragged one.
int value_axis(const char* operation, const Ragged& x, int64_t axis) {
  const int along = checked_axis(operation, axis, x.ndim());
  if (along == 0)
    fail<ValueError>(operation, ": cannot work across the rows of shape ", shape_text(x),
                     ", whose lengths differ");
  return along - 1;
}

}  // namespace

Array reduce_ragged(const primitives::Reduction& op, const Ragged& x, const Axes& axes,
                    bool keepdims, const std::optional<Operand>& initial) {
  const Segments segments(op.name, x, axes, keepdims);
  if (!initial && !op.is.identity)
    segments.refuse_empty(locates(op.is.kind) ? "" : ". Give an initial value");
  const Array own = segments.reduce(op, segments.values);
  if (!initial) return segments.shaped(own);
  const Array first = initial_value(op, x.values(), *initial);
  return segments.shaped(where(segments.counts() > 0, combined(op, first, own), first));
}

Ragged scan_ragged(const primitives::Reduction& op, const Ragged& x, int64_t axis) {
  const int along = value_axis(op.name, x, axis);
  return x.with_values(along > 0 ? scan_along(op, x.values(), along)
                                 : segment_reduce(op, x.values(), x.offsets()));
}

#define JIFFY_DEFINE(name, Definition)                             \
  Array name(const Ragged& x, const Axes& axes, bool keepdims) {   \
    return reduce_ragged(primitives::name##_p, x, axes, keepdims); \
  }
JIFFY_TOTALS(JIFFY_DEFINE)
JIFFY_DEFINE(any, Any)
JIFFY_DEFINE(all, All)
JIFFY_DEFINE(argmax, ArgMax)
JIFFY_DEFINE(argmin, ArgMin)
#undef JIFFY_DEFINE

#define JIFFY_DEFINE(name, Definition)                                      \
  Array name(const Ragged& x, const Axes& axes, bool keepdims,              \
             const std::optional<Operand>& initial) {                       \
    return reduce_ragged(primitives::name##_p, x, axes, keepdims, initial); \
  }
JIFFY_REDUCTIONS(JIFFY_DEFINE)
#undef JIFFY_DEFINE

#define JIFFY_DEFINE(name, Definition) \
  Ragged name(const Ragged& x, int64_t axis) { return scan_ragged(primitives::name##_p, x, axis); }
JIFFY_SCANS(JIFFY_DEFINE)
#undef JIFFY_DEFINE

Array mean(const Ragged& x, const Axes& axes, bool keepdims) {
  const Segments segments("mean", x, axes, keepdims);
  const Array means = segments.total(widened(segments.values)) / segments.counts();
  return astype(segments.shaped(means), floating(x.dtype()), false);
}

Array var(const Ragged& x, const Axes& axes, bool keepdims, double correction) {
  const Segments segments("var", x, axes, keepdims);
  const Array result = segments.mean_square(segments.deviations(), correction);
  return narrowed_to_real(segments.shaped(result), x.values());
}

Array stddev(const Ragged& x, const Axes& axes, bool keepdims, double correction) {
  const Segments segments("std", x, axes, keepdims);
  const Array deviations = segments.deviations();
  const Array scale = segments.square_scale(deviations);
  const Array scaled = segments.mean_square(deviations * segments.spread(scale), correction);
  return narrowed_to_real(segments.shaped(root(scaled, 2) / scale), x.values());
}

Array logsumexp(const Ragged& x, const Axes& axes, bool keepdims) {
  const Segments segments("logsumexp", x, axes, keepdims);
  const Array wide = widened(segments.values);
  const Array largest = segments.shift(wide);
  const Array shift = where(isfinite(largest), largest, 0);
  const Array result = log_of_total(segments.total(exp(wide - segments.spread(shift)))) + shift;
  return narrowed_to_real(segments.shaped(result), x.values());
}

Ragged softmax(const Ragged& x, int64_t axis) {
  if (const int along = value_axis("softmax", x, axis); along > 0)
    return x.with_values(softmax(x.values(), along));
  const Segments segments("softmax", x, 1, false);
  const Array wide = widened(x.values());
  const Array weights = exp(wide - segments.spread(segments.shift(wide)));
  return x.with_values(
      narrowed_to_real(weights / segments.spread(segments.total(weights)), x.values()));
}

Ragged log_softmax(const Ragged& x, int64_t axis) {
  if (const int along = value_axis("log_softmax", x, axis); along > 0)
    return x.with_values(log_softmax(x.values(), along));
  const Segments segments("log_softmax", x, 1, false);
  const Array wide = widened(x.values());
  const Array shifted = wide - segments.spread(segments.shift(wide));
  return x.with_values(
      narrowed_to_real(shifted - segments.spread(log(segments.total(exp(shifted)))), x.values()));
}

}  // namespace jiffy
