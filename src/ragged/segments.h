// The ops that ragged data needs beyond the dense ones. They work along the first axis of `values`,
// in the segments that sound `offsets` mark out.
//
// Offsets, and the other integer vectors here, are always on the host, where they can be read like
// a shape. Each op copies them to its operands' device. Do the same, with `to_device`, before
// giving one to a dense op such as `take`.
#pragma once

#include <span>

#include "core/storage.h"
#include "jiffy/creation.h"
#include "ops/transfers.h"
#include "primitives/reduction.h"

namespace jiffy {

using Bounds = std::span<const int64_t>;

inline Bounds bounds_of(const Array& offsets) { return known_elements<int64_t>(offsets); }

inline int64_t length_at(Bounds bounds, int64_t row) { return bounds[row + 1] - bounds[row]; }

/// An int64 vector of the `count` numbers that `fill(int64_t* first)` writes.
template <class Fill>
Array integers_from(int64_t count, const Fill& fill) {
  return upload_from<int64_t>("empty", {count}, Device::host,
                              [&](std::span<int64_t> numbers) { fill(numbers.data()); });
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

/// Any reduction or scan in each segment, with the dense one's dtype and derivatives, so a new one
/// needs no code here. An empty segment reduces to the identity, or to 0 if there is none.
Array segment_reduce(const primitives::Reduction& op, const Array& values, const Array& offsets);

inline Array segment_sum(const Array& values, const Array& offsets) {
  return segment_reduce(primitives::sum_p, values, offsets);
}

/// Repeats each entry of `per_row` along its segment: the transpose of the sum.
Array segment_broadcast(const Array& per_row, const Array& offsets);

/// `weights @ values` and `values @ per_row[row]` in each segment, where `values` is a matrix of
/// float32 or float64.
Array segment_weighted_sum(const Array& weights, const Array& values, const Array& offsets);
Array segment_dot(const Array& values, const Array& per_row, const Array& offsets);

Array segment_flip(const Array& values, const Array& offsets);

/// `x[order]`, for a private int64 permutation of its first axis.
Array permuted(const Array& x, const Array& order);
Array inverse_of(const Array& order);

}  // namespace jiffy
