#include "ops/reduction/family.h"

#include "core/batch.h"
#include "core/element.h"
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/manipulation.h"
#include "jiffy/reductions.h"
#include "ops/reduction/lanes.h"

namespace jiffy {
using kernels::Reduction;

Shape reduced_shape(Dims shape, AxisMask axes, bool keepdims) {
  Shape result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!contains(axes, axis)) {
      result.push_back(shape[axis]);
    } else if (keepdims) {
      result.push_back(1);
    }
  }
  return result;
}

int64_t reduced_count(Dims shape, AxisMask axes) {
  int64_t count = 1;
  for (int axis = 0; axis < shape.size(); ++axis) count *= contains(axes, axis) ? shape[axis] : 1;
  return count;
}

int64_t count_along(const char* operation, const Array& x, const Axes& axes) {
  return reduced_count(x.shape(), checked_axes(operation, axes, x.ndim()));
}

void check_reducible(const char* operation, const Array& x, const Axes& axes) {
  if (count_along(operation, x, axes) == 0) {
    fail<ValueError>(operation, ": cannot reduce an empty axis of shape ", x.shape());
  }
}

Array ReductionOp::operator()(const Array& x, const Axes& axes, bool keepdims) const {
  const Reduction kind = is_.kernel;
  const bool is_serial = kind == Reduction::prod || is_scan(kind);
  const DType computed = computed_as(x.dtype());
  if (computed == x.dtype()) {
    return reading_as(is_serial ? reduced_dtype(kind, computed) : computed, x, axes, keepdims);
  }
  // The derivatives of products multiply the elements, which must not be done in half precision.
  const bool multiplies = kind == Reduction::prod || kind == Reduction::cumulative_product;
  const Array wide = reading_as(computed, multiplies ? astype(x, computed) : x, axes, keepdims);
  return locates(kind) ? wide : astype(wide, x.dtype());
}

Array ReductionOp::reading_as(DType computed, const Array& x, const Axes& axes,
                              bool keepdims) const {
  const AxisMask mask = checked_axes(name, axes, x.ndim());
  if (x.size() == 0 && !is_.identity) check_reducible(name, x, axes);
  const Shape shape = reduced_shape(x.shape(), is_scan(is_.kernel) ? 0 : mask, keepdims);
  return apply({*this,
                {&x},
                reduced_dtype(is_.kernel, computed),
                shape,
                {static_cast<int64_t>(mask), detail::ordinal(computed)}});
}

void ReductionOp::run(const Call& call, const Array& out) const {
  const Array& x = call.inputs[0];
  if (x.size() == 0) {
    alignas(8) std::byte identity[max_itemsize];
    store_scalar(name, is_.identity.value_or(0), out.dtype(), identity);
    return fill_elements(out, identity);
  }
  const auto axes = static_cast<AxisMask>(call.params[0]);
  const auto computed = static_cast<DType>(call.params[1]);
  const bool is_ready = x.is_contiguous() && (!is_scan(is_.kernel) || x.dtype() == computed);
  if (is_scan(is_.kernel)) {
    if (!is_ready) copy_elements(out, x);
    if (const auto lanes = adjacent_lanes(is_ready ? x : out, axes)) {
      scan_lanes(is_.kernel, *lanes, bytes_of(out));
    }
  } else if (const auto lanes = is_ready ? adjacent_lanes(x, axes) : std::nullopt) {
    reduce_lanes(is_.kernel, computed, *lanes, bytes_of(out));
  } else {
    reduce_any_layout(is_.kernel, computed, x, axes, out);
  }
}

void ReductionOp::pull_back(Backward& call, const Array& cotangent) const {
  call.add(0, is_.derivative(is_scan(is_.kernel) ? cotangent : with_reduced_axes(cotangent, call),
                             call));
}

bool ReductionOp::is_linear() const {
  return is_.kernel == Reduction::sum || is_.kernel == Reduction::cumulative_sum;
}

Array ReductionOp::push_forward(const Primals& at, int /*i*/, const Array& tangent) const {
  if (is_.forward != nullptr) return is_.forward(tangent, at);
  return sum(is_.derivative(ones({}, at.output().dtype()), at) * tangent, reduced_axes(at));
}

Array ReductionOp::batch(const Batch& batch) const {
  const AxisMask axes = static_cast<AxisMask>(batch.row.params[0]) << 1;
  return batch.apply({&batch.inputs[0], 1}, {static_cast<int64_t>(axes), batch.row.params[1]});
}

Array with_reduced_axes(const Array& result, const Primals& call) {
  return reshape(result, reduced_shape(call.input_shape(0), call.params()[0], true));
}

}  // namespace jiffy
