#include "primitives/norm_repair.h"

#include <cmath>

#include "core/transform.h"
#include "jiffy/reductions.h"
#include "jiffy/views.h"
#include "ops/composite_operands.h"
#include "primitives/reduction.h"

namespace jiffy::primitives {
namespace {

Array divided(const Array& x, const Primals& at) {
  return at.input_count() > 2 ? x / at.input(2) : x;
}

// They make the slopes 0 at the origin, and NaN if the norm itself is out of range.
Array as_divisors(const Primals& at) {
  const Array& norms = at.output();
  return where(norms == 0, INFINITY, norms + norms * 0);
}

Array slopes(const Primals& at, const Array& norms) {
  const Array& x = at.x();
  const double order = NormRepair::params_of(at).order;
  if (order == 2)
    return is_complex(x.dtype()) ? complex(real(x) / norms, -imag(x) / norms) : x / norms;
  const Array directions = conjugated(sign(x));
  const Array shares = abs(x) / norms;
  if (order > 1) return directions * pow(shares, order - 1);
  const Array is_cusp = (x == 0) | isinf(norms);
  return directions * where(is_cusp, 0, pow(where(is_cusp, 1, shares), order - 1));
}

}  // namespace

void NormRepair::pull_back(Backward& call, const Array& cotangent) const {
  const Array& x = call.x();
  const NormParams params = params_of(call);
  const Array g = with_reduced_axes(divided(cotangent, call), call, params.axes);
  const Array norms = with_reduced_axes(as_divisors(call), call, params.axes);
  if (params.order != 2 || is_complex(x.dtype()) || is_traced(x) || is_traced(g)) {
    return call.add(0, slopes(call, norms) * g);
  }
  Array result = x * (g / norms);  // one pass over the elements, where the slopes take two
  norm_gradient_repair_p.bind_in_place({&x, &g, &norms}, result, params);
  call.add(0, std::move(result));
}

Array NormRepair::push_forward(const Primals& at, int /*i*/, const Array& tangent) const {
  const AxisMask axes = params_of(at).axes;
  const Array terms = slopes(at, with_reduced_axes(as_divisors(at), at, axes)) * tangent;
  const Array total = sum(is_complex(terms.dtype()) ? real(terms) : terms, Axes(list_axes(axes)));
  return divided(reshape(total, at.output().shape()), at);
}

Array NormRepair::batch(const Batch& batch) const {
  detail::SmallVector<Array, 3> inputs = {batch.expanded(0), batch.expanded(1)};
  if (batch.inputs.size() > 2) inputs.push_back(batch.aligned(2, batch.row.shape.size()));
  NormParams params = params_of(batch);
  params.axes <<= 1;
  return bind(Inputs::list_of(inputs), params);
}

}  // namespace jiffy::primitives
