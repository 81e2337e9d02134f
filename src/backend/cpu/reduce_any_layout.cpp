// Reducing any axes of an array with any strides, where it lies if that can be done.
#include <bit>
#include <utility>

#include "backend/cpu/reduction_runs.h"
#include "core/element_access.h"

namespace jiffy {

// Takes the runs of reduced axes one by one, from the one that is innermost in memory.
void reduce_any_layout(ReductionKind kind, DType computed, const Array& x, AxisMask axes,
                       const Array& out) {
  // A position counts in row-major order, so it must come from one run in that order.
  const bool is_flat_search = locates(kind) && !std::has_single_bit(axes);
  Runs runs(x.shape(), x.strides(), axes, !is_flat_search);
  std::optional<Lanes> lanes = runs.lanes();
  if (!lanes || (is_flat_search && lanes->outer > 1)) {
    const Array copied = dense_copy(x, x.dtype());
    if (const auto simple = adjacent_lanes(copied, axes)) {
      return reduce_lanes(kind, computed, *simple, bytes_of(out));
    }
    return reduce_any_layout(kind, computed, copied, axes, out);
  }
  lanes->data = bytes_of(x);
  lanes->dtype = x.dtype();
  const bool keeps_order = runs.keeps_order(axes);
  for (Array partial;; computed = out.dtype()) {
    std::optional<Lanes> next = runs.advance();
    if (!next && keeps_order) return reduce_lanes(kind, computed, *lanes, bytes_of(out));
    Array result = allocate("reduction", out.dtype(), {lanes->outer, lanes->inner});
    reduce_lanes(kind, computed, *lanes, bytes_of(result));
    partial = std::move(result);
    if (!next) {
      const Shape shape = reduced_shape(x.shape(), axes, true);
      return copy_elements(
          {bytes_of(out), out.dtype(), shape, contiguous_strides(shape)},
          {bytes_of(partial), out.dtype(), shape, runs.result_strides(x.shape(), axes)});
    }
    lanes = next;
    lanes->data = bytes_of(partial);
    lanes->dtype = out.dtype();
    lanes->are_partial = true;
  }
}

}  // namespace jiffy
