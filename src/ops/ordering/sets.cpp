// unique, and the set operations built on it. Values are picked from the operands by ordinary
// indexing, so gradients reach the first occurrence of each.
#include "jiffy/sets.h"

#include "core/transform.h"
#include "jiffy/elementwise.h"
#include "jiffy/indexing.h"
#include "jiffy/join.h"
#include "jiffy/reductions.h"
#include "jiffy/sorting.h"
#include "jiffy/views.h"
#include "ops/creation.h"

namespace jiffy {
namespace {

Array all_but_first(const Array& x) { return index(x, {Slice{1}}); }
Array all_but_last(const Array& x) { return index(x, {Slice{{}, -1}}); }

// The positions that sort the rows of a matrix, first column first.
Array order_of_rows(const Array& rows) {
  if (rows.size() == 0) return iota(rows.shape()[0], device_of(rows));
  const Array columns = copy(transpose(rows));
  std::vector<Array> keys;
  for (int64_t i = columns.shape()[0] - 1; i >= 0; --i) keys.push_back(index(columns, {i}));
  return lexsort(keys);
}

// For each element of a sorted vector, or row of a sorted matrix, whether it is a new value.
Array run_starts(const Array& sorted, bool equal_nan) {
  if (sorted.shape()[0] == 0) return zeros({0}, bool_, device_of(sorted));
  const Array earlier = all_but_last(sorted);
  Array differs = all_but_first(sorted) != earlier;
  if (sorted.ndim() == 2) {
    differs = any(differs, 1);
  } else if (equal_nan && is_inexact(sorted.dtype())) {
    differs = differs & ~isnan(earlier);  // Only NaN comes after NaN.
  }
  return concat({ones({1}, bool_, device_of(sorted)), differs});
}

Unique find_unique(const char* operation, const Array& x, const UniqueOptions& options) {
  const int axis = options.axis ? checked_axis(operation, *options.axis, x.ndim()) : 0;
  const bool by_slices = options.axis && x.ndim() > 1;
  const Array plain = concrete(operation, x);
  const int64_t count = by_slices ? x.shape()[axis] : x.size();
  const Array items =
      by_slices ? reshape(moveaxis(plain, {axis}, {0}), {count, count > 0 ? x.size() / count : 0})
                : reshape(plain, {count});

  const bool takes_from_x = by_slices || is_traced(x);
  const bool needs_order = takes_from_x || options.indices || options.inverse_indices;
  const Array order = !needs_order ? Array() : by_slices ? order_of_rows(items) : argsort(items);
  const Array sorted = needs_order ? take(items, order, 0) : sort(items);
  const Array is_start = run_starts(sorted, options.equal_nan);
  const Array starts = nonzero(is_start)[0];
  const Array firsts = takes_from_x || options.indices ? take(order, starts, 0) : Array();

  Unique result;
  result.values = takes_from_x ? take(x, firsts, options.axis) : take(sorted, starts, 0);
  if (options.indices) result.indices = firsts;
  if (options.inverse_indices) {
    result.inverse_indices = empty(by_slices ? is_start.shape() : x.shape(), int64, device_of(x));
    assign(reshape(result.inverse_indices, {count}), {order}, cumsum(is_start) - 1);
  }
  if (options.counts) {
    const Array end = full({1}, count, int64, device_of(x));
    result.counts = all_but_first(concat({starts, end})) - starts;
  }
  return result;
}

Array distinct(const char* operation, const Array& x) {
  return find_unique(operation, x, {}).values;
}

// The positions of the elements of a vector that are in `members`, or with `invert` are not.
Array positions_in(const char* operation, const Array& vector, const Array& members, bool invert) {
  return nonzero(concrete(operation, isin(vector, members, invert)))[0];
}

Array without(const char* operation, const Array& vector, const Array& members) {
  return take(vector, positions_in(operation, vector, members, true), 0);
}

}  // namespace

Unique unique(const Array& x, const UniqueOptions& options) {
  return find_unique("unique", x, options);
}

Unique unique_all(const Array& x) {
  return find_unique(
      "unique_all", x,
      {.indices = true, .inverse_indices = true, .counts = true, .equal_nan = false});
}

Unique unique_counts(const Array& x) {
  return find_unique("unique_counts", x, {.counts = true, .equal_nan = false});
}

Unique unique_inverse(const Array& x) {
  return find_unique("unique_inverse", x, {.inverse_indices = true, .equal_nan = false});
}

Array unique_values(const Array& x) {
  return find_unique("unique_values", x, {.equal_nan = false}).values;
}

Array intersect1d(const Array& x, const Array& y) {
  const Array values = distinct("intersect1d", x);
  return astype(take(values, positions_in("intersect1d", values, y, false), 0),
                promote_types(x.dtype(), y.dtype()), false);
}

Intersection intersect1d_with_indices(const Array& x, const Array& y) {
  const Unique in_x = find_unique("intersect1d", x, {.indices = true});
  const Unique in_y = find_unique("intersect1d", y, {.indices = true});
  const Array shared = positions_in("intersect1d", in_x.values, in_y.values, false);
  const Array values = take(in_x.values, shared, 0);
  return {astype(values, promote_types(x.dtype(), y.dtype()), false), take(in_x.indices, shared, 0),
          take(in_y.indices, searchsorted(in_y.values, values), 0)};
}

Array union1d(const Array& x, const Array& y) {
  return distinct("union1d", concat({x, y}, std::nullopt));
}

Array setxor1d(const Array& x, const Array& y) {
  const Array in_x = distinct("setxor1d", x);
  const Array in_y = distinct("setxor1d", y);
  return sort(concat({without("setxor1d", in_x, in_y), without("setxor1d", in_y, in_x)}));
}

Array setdiff1d(const Array& x, const Array& y, bool assume_unique) {
  return without("setdiff1d", assume_unique ? reshape(x, {-1}) : distinct("setdiff1d", x), y);
}

}  // namespace jiffy
