// Walking strided memory inside a plan. Nothing here passes through `apply`.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "core/element_access.h"
#include "core/parallel.h"
#include "core/storage.h"

namespace jiffy {

/// Elements in memory, without an owner.
struct Region {
  Region(std::byte* data, DType dtype, Dims shape, Dims strides)
      : data(data), dtype(dtype), shape(shape), strides(strides) {}
  Region(const Array& x) : Region(bytes_of(x), x.dtype(), x.shape(), x.strides()) {}

  std::byte* data;
  DType dtype;
  Dims shape;
  Dims strides;
};

/// A loop over several regions at once, in as few dimensions as their strides allow, cut into
/// tiles of rows and columns.
class StridedLoop {
 public:
  static constexpr int max_operands = 4;
  using Offsets = std::array<int64_t, max_operands>;  // in elements, one for each operand

  /// The operands broadcast to `shape`, which is not empty.
  StridedLoop(Dims shape, std::span<const Region> operands);

  /// Reorders the dimensions to suit the caches, for work whose order does not matter. The columns
  /// then run along operand 0. If another operand runs across them, the rows follow that one, and
  /// the result is true.
  bool follow_memory();

  int64_t size() const { return size_; }
  int64_t columns() const { return dimensions_[0].extent; }
  int64_t rows() const { return dimensions_[1].extent; }
  int64_t column_stride(int operand) const { return dimensions_[0].strides[operand]; }
  int64_t row_stride(int operand) const { return dimensions_[1].strides[operand]; }

  /// Calls `body(offsets, rows, columns)` for each tile. Threads take about `grain` elements each.
  template <class Body>
  void for_each_tile(int64_t tile_rows, int64_t tile_columns, int64_t grain,
                     const Body& body) const {
    if (count_ == 2 && rows() <= tile_rows && columns() <= tile_columns) {
      return body(Offsets{}, rows(), columns());
    }
    const int64_t across = divide_up(columns(), tile_columns);
    const int64_t down = divide_up(rows(), tile_rows);
    const int64_t tiles = size_ / (rows() * columns()) * down * across;
    const int64_t tile_size = std::min(tile_rows, rows()) * std::min(tile_columns, columns());
    parallel_ranges(tiles, std::max<int64_t>(1, grain / tile_size), [&](int64_t tile, int64_t end) {
      for (; tile < end; ++tile) {
        const int64_t column = tile % across * tile_columns;
        const int64_t row = tile / across % down * tile_rows;
        body(offsets_of(tile / across / down, row, column), std::min(tile_rows, rows() - row),
             std::min(tile_columns, columns() - column));
      }
    });
  }

 private:
  struct Dimension {
    int64_t extent;
    Offsets strides;
  };

  Offsets offsets_of(int64_t matrix, int64_t row, int64_t column) const;

  Dimension dimensions_[max_ndim];  // innermost first, and at least two
  int count_ = 0;
  int64_t size_ = 1;
};

/// The length of each of the fewest pieces, at most about `longest`, that cover `length` evenly.
/// Unless there is one piece, it is a multiple of `unit`.
constexpr int64_t even_piece(int64_t length, int64_t longest, int64_t unit) {
  if (length <= longest) return length;
  return divide_up(divide_up(length, divide_up(length, longest)), unit) * unit;
}

struct TileShape {
  int64_t rows;
  int64_t columns;
};

/// Tiles of about `size` elements, with rows as long as possible.
TileShape long_tiles(const StridedLoop& loop, int64_t size);

/// Tiles in which to transpose elements of this size.
TileShape transposing_tiles(const StridedLoop& loop, int64_t itemsize);

/// A row stride for a buffer, of an odd number of cache lines, which spreads a column over all of a
/// cache's sets.
constexpr int64_t staggered(int64_t columns, int64_t itemsize) {
  return (divide_up(columns * itemsize, 64) | 1) * 64 / itemsize;
}

/// Broadcasts and converts `from` into `to`, which it does not overlap.
void copy_elements(const Region& to, const Region& from);

/// Sets every element of `to` to the one at `value`, which has its dtype.
void fill_elements(const Array& to, const void* value);

Array dense_copy(const Array& x, DType dtype);

/// `x` if it is contiguous and of `dtype`, and otherwise such a copy, kept in `spare`.
inline const Array& dense(const Array& x, DType dtype, Array& spare) {
  return x.is_contiguous() && x.dtype() == dtype ? x : spare = dense_copy(x, dtype);
}

/// `x` if writing to `target` cannot change it, and otherwise a copy, kept in `spare`.
inline const Array& apart_from(const Array& target, const Array& x, Array& spare) {
  return may_overlap(target, x) ? spare = dense_copy(x, x.dtype()) : x;
}

}  // namespace jiffy
