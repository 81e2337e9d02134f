// What the ops along axes share.
#pragma once

#include "core/element_types.h"
#include "jiffy/creation.h"
#include "primitives/reduction.h"

namespace jiffy {

/// A reduction or scan with its dtype rule. `bind(x, computed)` applies it, along axes or in
/// segments. Half precision is computed in float32, and rounded once.
template <class Bind>
Array with_dtype_rule(const primitives::Reduction& op, const Array& x, const Bind& bind) {
  const DType computed = op.computed_for(x.dtype());
  // A conversion of its own can be fused with what made `x`.
  if (op.is.rule == DTypeRule::logical) return bind(astype(x, bool_, false), computed);
  if (computed_as(x.dtype()) == x.dtype()) return bind(x, computed);
  // The derivatives of products multiply the elements, which must not be done in half precision.
  const Array wide =
      bind(op.is.combine == ElementwiseFunction::multiply ? astype(x, computed) : x, computed);
  return locates(op.is.kind) ? wide : astype(wide, x.dtype());
}

/// Any scan, with no `dtype`.
Array scan_along(const primitives::Reduction& op, const Array& x, int64_t axis);

/// `initial` as a 0-d array of the dtype that `op` gives for `x`.
Array initial_value(const primitives::Reduction& op, const Array& x, const Operand& initial);

/// The reduction of two parts, from that of each.
Array combined(const primitives::Reduction& op, const Array& a, const Array& b);

/// `sum`, and the sum of squares of a real array, in an inexact dtype that is not half precision.
Array sum_as(DType computed, const Array& x, const Axes& axes, bool keepdims);
Array sum_of_squares_as(DType computed, const Array& x, const Axes& axes, bool keepdims);

/// How many elements go into each result, for axes that are yet to be checked.
int64_t count_along(const char* operation, const Array& x, const Axes& axes);

/// For a reduction with no identity: throws if no element would go into a result.
void check_reducible(const char* operation, const Array& x, const Axes& axes);

}  // namespace jiffy
