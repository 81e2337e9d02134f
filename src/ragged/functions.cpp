// Arithmetic on a Ragged: elementwise functions, reductions and products.
#include <algorithm>

#include "core/promotion.h"
#include "jiffy/ragged.h"
#include "jiffy/ragged_elementwise.h"
#include "jiffy/rows.h"
#include "jiffy/transforms.h"
#include "ops/api.h"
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

  Array without_empty(const primitives::Reduction& op, const char* remedy = "") const {
    for (int64_t row = 0; row + 1 < offsets.size(); ++row) {
      if (length_at(bounds_of(offsets), row) > 0) continue;
      fail<ValueError>(operation_, ": cannot reduce ", is_one_ ? "an array" : join({"row ", row}),
                       ", which is empty", remedy);
    }
    return shaped(reduce(op, values));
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

Array extreme(const char* operation, const primitives::Reduction& op, const Ragged& x,
              const Axes& axes, bool keepdims, const std::optional<Operand>& initial) {
  const Segments segments(operation, x, axes, keepdims);
  if (!initial) return segments.without_empty(op, ". Give an initial value");
  const Array first = full({}, *initial, x.dtype());
  const Array own = segments.reduce(op, segments.values);
  const Array both = &op == &primitives::max_p ? maximum(first, own) : minimum(first, own);
  return segments.shaped(where(segments.counts() > 0, both, first));
}

}  // namespace

int value_axis(const char* operation, const Ragged& x, int64_t axis, int added_axes) {
  const int along = checked_axis(operation, axis, x.ndim() + added_axes);
  if (along == 0)
    fail<ValueError>(operation, ": cannot work across the rows of shape ", shape_text(x),
                     ", whose lengths differ");
  return along - 1;
}

const Array& beside_values(const char* operation, const Ragged& model, const Ragged& x) {
  if (x.ndim() != model.ndim()) {
    fail<ValueError>(operation, ": cannot broadcast shapes ", shape_text(model), " and ",
                     shape_text(x),
                     ", whose ragged axes do not line up. Add an axis with [..., None]");
  }
  check_same_rows(operation, model, x);
  return x.values();
}

Array beside_values(const char* operation, const Ragged& model, const Array& x) {
  const int extra = x.ndim() - model.features().size();
  if (extra <= 0) return x;
  const Dims shape = x.shape();
  if (extra > 2 || shape[extra - 1] != 1) {
    fail<ValueError>(
        operation, ": cannot broadcast shapes ", shape_text(model), " and ", shape,
        ". A value for each row has length 1 on the ragged axis, as with keepdims or [:, None]");
  }
  if (extra == 1) return x;
  if (shape[0] != 1 && shape[0] != model.row_count()) {
    fail<ValueError>(operation, ": cannot broadcast shapes ", shape_text(model), " and ", shape,
                     ": row ", std::min(shape[0], model.row_count()), " has no partner");
  }
  const Array per_row = squeeze(x, 1);
  return shape[0] == 1 ? per_row : segment_broadcast(per_row, model.offsets());
}

Ragged detail::map_elements(const char* name, OnOperands function,
                            std::initializer_list<MixedOperand<Ragged>> operands) {
  const Ragged& model =
      *std::ranges::find_if(operands, [](const auto& x) { return x.varying != nullptr; })->varying;
  Array arrays[3];
  SmallVector<Operand, 3> dense;
  for (const MixedOperand<Ragged>& x : operands) {
    Array& array = arrays[dense.size()];
    if (x.varying != nullptr) array = beside_values(name, model, *x.varying);
    if (x.dense.is_array()) array = beside_values(name, model, x.dense.array());
    dense.push_back(array.defined() ? Operand(array) : x.dense);
  }
  return model.with_values(function(dense.data()));
}

Array sum(const Ragged& x, const Axes& axes, bool keepdims) {
  const Segments segments("sum", x, axes, keepdims);
  return segments.shaped(segments.total(segments.values));
}

Array any(const Ragged& x, const Axes& axes, bool keepdims) {
  const Segments segments("any", x, axes, keepdims);
  return segments.shaped(segments.reduce(primitives::max_p, astype(segments.values, bool_, false)));
}

Array all(const Ragged& x, const Axes& axes, bool keepdims) {
  const Segments segments("all", x, axes, keepdims);
  return logical_not(
      segments.shaped(segments.reduce(primitives::max_p, logical_not(segments.values))));
}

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

Array max(const Ragged& x, const Axes& axes, bool keepdims, const std::optional<Operand>& initial) {
  return extreme("max", primitives::max_p, x, axes, keepdims, initial);
}

Array min(const Ragged& x, const Axes& axes, bool keepdims, const std::optional<Operand>& initial) {
  return extreme("min", primitives::min_p, x, axes, keepdims, initial);
}

Array argmax(const Ragged& x, const Axes& axes, bool keepdims) {
  return Segments("argmax", x, axes, keepdims).without_empty(primitives::argmax_p);
}

Array argmin(const Ragged& x, const Axes& axes, bool keepdims) {
  return Segments("argmin", x, axes, keepdims).without_empty(primitives::argmin_p);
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

Ragged cumsum(const Ragged& x, int64_t axis) {
  const int along = value_axis("cumsum", x, axis);
  return x.with_values(along > 0 ? cumsum(x.values(), along)
                                 : segment_reduce(primitives::cumsum_p, x.values(), x.offsets()));
}

Ragged matmul(const Ragged& x, const Array& y) {
  if (x.ndim() < 3 || y.ndim() == 0 || y.ndim() > 2 || x.features().back() != y.shape()[0]) {
    fail<ValueError>(
        "matmul: cannot multiply shapes ", shape_text(x), " and ", y.shape(),
        ": the last feature must match a vector or a matrix. For other products, use vmap");
  }
  return x.with_values(matmul(x.values(), y));
}

Ragged take(const Array& table, const Ragged& indices) {
  return indices.with_values(take(table, indices.values(), 0));
}

}  // namespace jiffy
