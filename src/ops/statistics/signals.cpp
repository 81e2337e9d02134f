// Unwrapping phases, and windows.
#include <cmath>
#include <numbers>

#include "core/promotion.h"
#include "jiffy/insert_and_delete.h"
#include "jiffy/join.h"
#include "jiffy/reductions.h"
#include "jiffy/statistics.h"
#include "ops/arranging/axes_and_operands.h"
#include "ops/composite_operands.h"

namespace jiffy {

using namespace arranging;

namespace {

// The angles are counted from the middle, so that the two halves are equal to the last bit.
Array raised_cosine(const char* operation, int64_t length, double mean, DType dtype) {
  if (!is_inexact(dtype)) fail<TypeError>(operation, ": needs a float dtype, got ", dtype);
  if (length <= 1) return ones({std::max<int64_t>(length, 0)}, dtype);
  checked_element_count(operation, {length}, float64);
  const Array angles = arange(1 - length, length, 2, float64) * std::numbers::pi / (length - 1);
  return astype(mean + (1 - mean) * cos(angles), dtype, false);
}

}  // namespace

Array unwrap(const Array& x, std::optional<double> discontinuity, int64_t axis, Scalar period) {
  const DType dtype = promote_with_scalar(x.dtype(), period.dtype());
  check_real("unwrap", dtype);
  check_least_ndim("unwrap", x, 1);
  const int along = checked_axis("unwrap", axis, x.ndim());
  const double exact_half = period.as<double>() / 2;
  if (!(exact_half > 0)) fail<ValueError>("unwrap: the period must be positive");
  const int64_t length = x.shape()[along];
  if (length < 2) return astype(x, dtype);

  const bool is_whole = !is_inexact(dtype);
  const Array wide = astype(x, is_whole ? int64 : chained_as(x.dtype()), false);
  const Array steps = diff(wide, 1, along);
  if (is_whole && !period.fits<int64_t>())
    fail<OverflowError>("unwrap: the period does not fit int64");
  const Scalar half = is_whole ? Scalar(period.as<int64_t>() / 2) : Scalar(exact_half);
  const Array shifted = (steps + half) % period;
  Array shortest = shifted - half;
  // A step of just half a period is as short either way, and keeps its direction.
  if (!is_whole || period.as<int64_t>() % 2 == 0) {
    shortest = where((shifted == 0) & (steps > 0), half, shortest);
  }
  const Array is_small = abs(steps) < std::max(discontinuity.value_or(0), exact_half);
  const Array corrections = cumsum(where(is_small, 0, shortest - steps), along);
  const Array rest = part_of(wide, along, 1, length - 1) + corrections;
  return astype(concat({part_of(wide, along, 0, 1), rest}, along), dtype, false);
}

Array hanning(int64_t length, DType dtype) { return raised_cosine("hanning", length, 0.5, dtype); }
Array hamming(int64_t length, DType dtype) { return raised_cosine("hamming", length, 0.54, dtype); }

}  // namespace jiffy
