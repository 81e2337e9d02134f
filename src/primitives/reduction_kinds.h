// The members of the family of reductions and prefix scans.
#pragma once

#include <cstdint>

namespace jiffy {

/// Sums of integers and bools are 64 bits wide, and positions are int64. Products and scans take
/// no narrower integers, and `sum_of_squares` only real floats.
enum class ReductionKind : uint8_t {
  sum,
  sum_of_squares,
  prod,
  max,
  min,
  argmax,
  argmin,
  cumulative_sum,
  cumulative_product,
  count
};

constexpr bool is_scan(ReductionKind kind) { return kind >= ReductionKind::cumulative_sum; }

constexpr bool locates(ReductionKind kind) {
  return kind == ReductionKind::argmax || kind == ReductionKind::argmin;
}

}  // namespace jiffy
