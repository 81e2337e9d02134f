#include "ragged/segments.h"

#include "ops/reduction/axes.h"

namespace jiffy {
namespace {

Array beside(const Array& values, const Array& offsets) {
  return to_device(offsets, device_of(values));
}

}  // namespace

Array segment_reduce(const primitives::Reduction& op, const Array& values, const Array& offsets) {
  const Array bounds = beside(values, offsets);
  return with_dtype_rule(op, values, [&](const Array& x, DType computed) {
    return op.in_segments.bind({&x, &bounds}, {computed});
  });
}

Array segment_broadcast(const Array& per_row, const Array& offsets) {
  return primitives::segment_broadcast_p(per_row, beside(per_row, offsets),
                                         bounds_of(offsets).back());
}

Array segment_weighted_sum(const Array& weights, const Array& values, const Array& offsets) {
  const Array bounds = beside(values, offsets);
  return primitives::segment_weighted_sum_p.bind({&weights, &values, &bounds});
}

Array segment_dot(const Array& values, const Array& per_row, const Array& offsets) {
  const Array bounds = beside(values, offsets);
  return primitives::segment_dot_p.bind({&values, &per_row, &bounds});
}

Array segment_flip(const Array& values, const Array& offsets) {
  return primitives::segment_flip_p(values, beside(values, offsets), values.shape()[0]);
}

Array permuted(const Array& x, const Array& order) {
  return primitives::permute_p(x, beside(x, order), order.size());
}

Array inverse_of(const Array& order) {
  const Bounds places = bounds_of(order);
  return integers_from(order.size(), [&](int64_t* inverse) {
    for (int64_t i = 0; i < order.size(); ++i) inverse[places[i]] = i;
  });
}

}  // namespace jiffy
