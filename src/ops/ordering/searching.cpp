// searchsorted, digitize and isin: looking values up in a sorted vector.
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/sets.h"
#include "jiffy/sorting.h"
#include "ops/copy.h"
#include "ops/ordering/ordering.h"
#include "ops/transfers.h"
#include "primitives/ordering.h"

namespace jiffy {
namespace {

using primitives::Search;

Array look_up(const Search& op, Inputs inputs, SearchSide side) {
  if (inputs[0].ndim() != 1) {
    fail<ValueError>(op.name, ": the ", op.checks_order() ? "bins" : "sorted array",
                     " must be a vector, got shape ", inputs[0].shape());
  }
  return op.bind(inputs, {side});
}

Array bins_among(const Search& op, const Array& edges, const Operand& x, SearchSide side) {
  const Array needles = comparable(op.name, x, edges.dtype());
  return look_up(op, {&edges, &needles}, side);
}

}  // namespace

Array comparable(const char* operation, const Operand& value, DType dtype) {
  if (value.is_array()) {
    if (!gives_way(value.dtype(), dtype)) return value.array();
    return astype(value.array(), promote_types(value.dtype(), dtype));
  }
  const Scalar& scalar = value.scalar();
  const DType own = scalar.dtype();
  if (category_of(own) <= category_of(dtype) && fits(scalar, dtype)) {
    return scalar_array(operation, scalar, dtype);
  }
  if (is_complex(own)) {
    return scalar_array(operation, scalar,
                        is_floating(dtype) ? complex_dtype_of(dtype) : complex128);
  }
  return scalar_array(operation, scalar, is_floating(own) || !fits(scalar, own) ? float64 : own);
}

Array searchsorted(const Array& sorted, const Operand& values, Side side,
                   const std::optional<Array>& sorter) {
  const Array needles = comparable("searchsorted", values, sorted.dtype());
  if (values.is_array() && gives_way(sorted.dtype(), values.dtype()))
    return searchsorted(comparable("searchsorted", sorted, values.dtype()), values, side, sorter);
  const SearchSide which = side == Side::left ? SearchSide::left : SearchSide::right;
  if (!sorter) return look_up(primitives::searchsorted_p, {&sorted, &needles}, which);
  if (!is_integer(sorter->dtype())) {
    fail<TypeError>("searchsorted: the sorter must hold integers, got ", sorter->dtype());
  }
  if (sorter->shape() != sorted.shape()) {
    fail<ValueError>("searchsorted: the sorter has shape ", sorter->shape(),
                     ", but the array has shape ", sorted.shape());
  }
  return look_up(primitives::searchsorted_p, {&sorted, &needles, &*sorter}, which);
}

Array digitize(const Operand& x, const Array& edges, bool right) {
  check_real("digitize", x.dtype());
  check_real("digitize", edges.dtype());
  if (x.is_array() && gives_way(edges.dtype(), x.dtype()))
    return digitize(x, comparable("digitize", edges, x.dtype()), right);
  return bins_among(primitives::digitize_p, edges, x, right ? SearchSide::left : SearchSide::right);
}

Array histogram_bins(const Array& x, const Array& edges) {
  return bins_among(primitives::histogram_bins_p, edges, x, SearchSide::right_inner);
}

Array isin(const Operand& elements, const Operand& members, bool invert) {
  const Array sorted = sort(comparable("isin", members, elements.dtype()), std::nullopt);
  const Array needles = comparable("isin", elements, sorted.dtype());
  const Array vector = moved_beside(needles, sorted);  // It may come from one number.
  return primitives::isin_p.bind({&vector, &needles}, {.invert = invert});
}

}  // namespace jiffy
