// Ordering each row of a contiguous matrix of any dtype. Rows share the thread pool.
#pragma once

#include "backend/cpu/kernels/ordering/sort_keys.h"
#include "primitives/ordering_kinds.h"

namespace jiffy::kernels::order {

/// Neither `count` nor `length` is 0.
struct Rows {
  Elements elements() const { return {data, dtype, count * length}; }
  Rows slice(int64_t first, int64_t end) const {
    return {elements().at(first * length), dtype, end - first, length};
  }

  const std::byte* data;
  DType dtype;
  int64_t count;
  int64_t length;
};

/// Writes each row's elements, rearranged. Not for `largest`.
void arrange_values(Rows rows, Arrangement arrangement, int64_t k, std::byte* out);

/// Writes where in its row each of them comes from.
void arrange_positions(Rows rows, Arrangement arrangement, int64_t k, int64_t* out);

/// Each row is a matrix of `columns` columns, and `positions` has for it a matrix of `width` rows.
/// Writes the elements at those places, all in range, of their columns.
void pick_values(Rows rows, int64_t columns, const int64_t* positions, int64_t width,
                 std::byte* out);

/// Writes the elements that a sort would put at `ranks`, of which each row has `rank_count`, all in
/// range. For real dtypes. A zero loses its sign.
void select_values(Rows rows, const int64_t* ranks, int64_t rank_count, std::byte* out);

}  // namespace jiffy::kernels::order
