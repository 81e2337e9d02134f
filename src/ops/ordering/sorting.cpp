// sort, partition, topk and their relatives.
#include "jiffy/sorting.h"

#include "jiffy/indexing.h"
#include "jiffy/views.h"
#include "ops/creation.h"
#include "ops/ordering/ordering.h"
#include "primitives/ordering.h"

namespace jiffy {
namespace {

using primitives::argsort_p;
using primitives::Sort;
using primitives::sort_p;

Array take_sorted(const Array& x, const Array& positions, int axis) {
  // A dense copy of a view could cost far more than the few elements that are wanted.
  if (!x.is_contiguous()) return take_along_axis(x, positions, axis);
  return primitives::take_sorted_p.bind({&x, &positions}, {axis});
}

Array sorted(const Sort& op, const Array& x, std::optional<int64_t> axis, bool descending) {
  if (!axis) return sorted(op, reshape(x, {-1}), 0, descending);
  return op.bind({&x}, {checked_axis(op.name, *axis, x.ndim()),
                        descending ? Arrangement::descending : Arrangement::ascending});
}

Array partitioned(const char* operation, const Sort& op, const Array& x, Dims kth,
                  std::optional<int64_t> axis) {
  if (!axis) return partitioned(operation, op, reshape(x, {-1}), kth, 0);
  const int along = checked_axis(operation, *axis, x.ndim());
  const int64_t length = x.shape()[along];
  for (const int64_t k : kth) {
    if ((k < -length || k >= length) && x.size() > 0) {
      fail<ValueError>(operation, ": kth ", k, " is out of bounds for axis ", along, " of shape ",
                       x.shape());
    }
  }
  // A sort takes about as long as two partitions.
  if (kth.size() != 1) return op.bind({&x}, {along, Arrangement::ascending});
  return op.bind({&x}, {along, Arrangement::partition, kth[0] < 0 ? kth[0] + length : kth[0]});
}

}  // namespace

Array sort(const Array& x, std::optional<int64_t> axis, bool descending) {
  return sorted(sort_p, x, axis, descending);
}

Array argsort(const Array& x, std::optional<int64_t> axis, bool descending) {
  return sorted(argsort_p, x.ndim() == 0 ? reshape(x, {1}) : x, axis, descending);
}

std::pair<Array, Array> topk(const Array& x, int64_t k, int64_t axis) {
  const int along = checked_axis("topk", axis, x.ndim());
  if (k < 0 || k > x.shape()[along]) {
    fail<ValueError>("topk: cannot take ", k, " elements along axis ", along, " of shape ",
                     x.shape());
  }
  Array positions = argsort_p.bind({&x}, {along, Arrangement::largest, k});
  return {take_sorted(x, positions, along), std::move(positions)};
}

Array partition(const Array& x, Dims kth, std::optional<int64_t> axis) {
  return partitioned("partition", sort_p, x, kth, axis);
}

Array argpartition(const Array& x, Dims kth, std::optional<int64_t> axis) {
  return partitioned("argpartition", argsort_p, x.ndim() == 0 ? reshape(x, {1}) : x, kth, axis);
}

Array lexsort(std::span<const Array> keys, int64_t axis) {
  if (keys.empty()) fail<TypeError>("lexsort: needs at least one key");
  for (const Array& key : keys) {
    if (key.shape() != keys[0].shape()) {
      fail<ValueError>("lexsort: all keys must have one shape, got ", keys[0].shape(), " and ",
                       key.shape());
    }
  }
  const int along = checked_axis("lexsort", axis, std::max(1, keys[0].ndim()));
  if (keys[0].ndim() == 0) return zeros({}, int64, device_of(keys[0]));
  Array order = argsort(keys[0], along);
  for (const Array& key : keys.subspan(1)) {
    const Array changes = argsort(take_sorted(key, order, along), along);
    order = take_sorted(order, changes, along);
  }
  return order;
}

Array order_statistics(const Array& x, const Array& ranks) {
  if (!is_complex(x.dtype())) return primitives::order_statistics_p.bind({&x, &ranks});
  Shape shape = x.shape();
  shape.back() = ranks.shape().back();
  return take_along_axis(sort(x), broadcast_to(ranks, shape));
}

}  // namespace jiffy
