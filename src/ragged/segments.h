// The ops that ragged data needs beyond the dense ones. They work along the first axis of `values`,
// in the segments that sound `offsets` mark out.
#pragma once

#include <span>

#include "backend/cpu/kernels/reduce.h"
#include "core/elements.h"
#include "core/storage.h"
#include "jiffy/creation.h"
#include "ops/transfers.h"

namespace jiffy {

using Bounds = std::span<const int64_t>;

inline Bounds bounds_of(const Array& offsets) {
  return {elements_of<const int64_t>(offsets), static_cast<size_t>(offsets.size())};
}

inline int64_t length_at(Bounds bounds, int64_t row) { return bounds[row + 1] - bounds[row]; }

/// An int64 vector of the `count` numbers that `fill(int64_t* first)` writes.
template <class Fill>
Array integers_from(int64_t count, const Fill& fill) {
  Array result = staging_array("empty", int64, {count});
  fill(elements_of<int64_t>(result));
  return result;
}

/// The offsets of rows that have `length(row)` elements.
template <class Length>
Array offsets_from(int64_t rows, const Length& length) {
  return integers_from(rows + 1, [&](int64_t* offsets) {
    offsets[0] = 0;
    for (int64_t row = 0; row < rows; ++row) {
      if (__builtin_add_overflow(offsets[row], length(row), &offsets[row + 1])) {
        fail<ValueError>("Ragged: the rows up to row ", row, " have too many elements");
      }
    }
  });
}

/// `position(row, i)` for each element of each row, as an int64 vector.
template <class Position>
Array positions_from(const Array& offsets, const Position& position) {
  const Bounds bounds = bounds_of(offsets);
  return integers_from(bounds.back(), [&](int64_t* next) {
    for (int64_t row = 0; row + 1 < std::ssize(bounds); ++row) {
      for (int64_t i = 0, length = length_at(bounds, row); i < length; ++i)
        *next++ = position(row, i);
    }
  });
}

/// `kind` is sum, max, min, argmax or argmin. An empty segment gives 0.
Array segment_reduce(ReductionKind kind, const Array& values, const Array& offsets);

inline Array segment_sum(const Array& values, const Array& offsets) {
  return segment_reduce(ReductionKind::sum, values, offsets);
}

/// Repeats each entry of `per_row` along its segment: the transpose of the sum.
Array segment_broadcast(const Array& per_row, const Array& offsets);

/// `weights @ values` and `values @ per_row[row]` in each segment, where `values` is a matrix of
/// float32 or float64.
Array segment_weighted_sum(const Array& weights, const Array& values, const Array& offsets);
Array segment_dot(const Array& values, const Array& per_row, const Array& offsets);

Array segment_cumsum(const Array& values, const Array& offsets);
Array segment_flip(const Array& values, const Array& offsets);

/// `x[order]`, for a private int64 permutation of its first axis.
Array permuted(const Array& x, const Array& order);
Array inverse_of(const Array& order);

}  // namespace jiffy
