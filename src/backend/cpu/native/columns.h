// Combining the elements of many short rows at once, in the orders that the kernels use.
#pragma once

#include "backend/cpu/native/elements.h"

namespace jiffy::cpu::native {

/// For each position along the rows, that element of every row.
using Columns = std::vector<Elements>;

Columns columns_of(const Elements& rows, int64_t length);
Elements rows_of(std::span<const Elements> columns);

/// Rows of `length`, each all one element of a column.
Elements repeated(const Elements& column, int64_t length);

/// Each order takes at least one column.
class Folder {
 public:
  using Combine = std::function<Elements(const Elements& earlier, const Elements& later)>;

  explicit Folder(Combine combine) : combine_(std::move(combine)) {}

  /// Pairs them off, in one op. Any of `a` that have no partner stay as they are.
  Columns combine(Columns a, std::span<const Elements> b) const;

  Elements in_turn(const Columns& columns) const;

  /// Neighbours first, as `sum_lanes` in kernels/matmul_lanes.h.
  Elements by_neighbours(Columns columns) const;

  /// As `across_lanes` in kernels/reduce_rows.h, which takes `quarter` lanes at a time.
  Elements across_lanes(const Columns& columns, size_t quarter) const;

  /// As `accumulate_row` in kernels/reduce.cpp, for at least `lanes` columns.
  Elements as_row(const Columns& columns, size_t lanes, size_t quarter) const;

  /// As `extreme_of_row` in kernels/reduce_rows.h, likewise. Of two that tie it keeps the earlier.
  Elements as_extreme_row(const Columns& columns, size_t lanes, size_t quarter) const;

  /// As `reduce_strip` in kernels/reduce.cpp.
  Elements as_strip(const Columns& columns) const;

 private:
  Combine combine_;
};

}  // namespace jiffy::cpu::native
