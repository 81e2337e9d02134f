// The elementwise kernels' interface.
#pragma once

#include <cstdint>

#include "primitives/elementwise_functions.h"

namespace jiffy::kernels {

/// Computes `count` contiguous results. Input i is contiguous too, or a single value if bit i of
/// `scalars` is set; at least one is contiguous. `out` may be an input, but not overlap one.
using ElementwiseLoop = void (*)(void* out, const void* const* in, int64_t count, unsigned scalars);

/// A shorter row costs less to copy into a tile than to call the kernel for.
inline constexpr int64_t shortest_direct_row = 8;

/// Whether to call the kernel row by row: the rows are long, or few.
[[gnu::always_inline]] constexpr bool is_worth_rows(int64_t size, int64_t columns) {
  return columns >= shortest_direct_row || size <= shortest_direct_row * columns;
}

/// Larger calls skip the fast paths, and may use threads. The general path's cost is lost in the
/// work by then.
inline constexpr int64_t small_elementwise_size = 8192;

}  // namespace jiffy::kernels
