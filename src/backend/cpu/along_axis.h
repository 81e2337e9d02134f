// Running a kernel along one axis of a large array: blocks, threads and conversions.
#pragma once

#include <optional>

#include "backend/cpu/kernels/table.h"
#include "backend/cpu/strided.h"
#include "core/element_access.h"
#include "primitives/reduction.h"

namespace jiffy {

/// An (outer, length, inner) array, which is not empty. A lane runs along its middle axis.
struct Lanes {
  static Lanes contiguous(const std::byte* data, DType dtype, int64_t outer, int64_t length,
                          int64_t inner) {
    return {data, dtype, outer, length, inner, length * inner, inner, 1};
  }

  int64_t size() const { return outer * length * inner; }

  const std::byte* data;
  DType dtype;
  int64_t outer;
  int64_t length;
  int64_t inner;
  int64_t outer_stride;
  int64_t length_stride;
  int64_t inner_stride;
  bool are_partial = false;  // as in `ReduceProblem`
};

/// A longer lane is reduced in pieces, whose results are reduced in turn. That bounds the run of
/// sequential float additions at about a hundred, and gives threads work that depends on the shape
/// alone.
inline constexpr int64_t row_piece = 4096;
inline constexpr int64_t column_piece = 128;

/// Cuts lanes into blocks, by their shape alone.
class LaneBlocks {
 public:
  struct Block {
    int64_t first;  // of `count` along the outer axis
    int64_t count;
    int64_t start;  // of `length` along the lanes
    int64_t length;
    int64_t column;  // of `width` along the inner axis
    int64_t width;
    int64_t result;  // its first result's place in an (outer, pieces, inner) array
  };

  /// A block is at most about `longest` by `widest`. Threads take about `grain` elements each.
  LaneBlocks(const Lanes& lanes, int64_t longest, int64_t widest, int64_t grain);

  int64_t pieces() const { return pieces_; }
  int64_t piece() const { return piece_; }

  /// Where a block starts, in elements.
  int64_t offset(const Block& block) const {
    return block.first * lanes_.outer_stride + block.start * lanes_.length_stride +
           block.column * lanes_.inner_stride;
  }

  template <class Body>
  void for_each(const Body& body) const {
    if (pieces_ == 1 && strips_ == 1) {
      return parallel_ranges(lanes_.outer, per_task_, [&](int64_t first, int64_t end) {
        body(Block{first, end - first, 0, piece_, 0, width_, first * width_});
      });
    }
    parallel_ranges(lanes_.outer * pieces_ * strips_, per_task_, [&](int64_t next, int64_t end) {
      for (; next < end; ++next) {
        const int64_t start = next / strips_ % pieces_ * piece_;
        const int64_t column = next % strips_ * width_;
        body(Block{next / strips_ / pieces_, 1, start, std::min(piece_, lanes_.length - start),
                   column, std::min(width_, lanes_.inner - column),
                   next / strips_ * lanes_.inner + column});
      }
    });
  }

 private:
  const Lanes& lanes_;
  int64_t piece_;
  int64_t width_;
  int64_t pieces_ = 1;
  int64_t strips_ = 1;
  int64_t per_task_;
};

/// Reduces each lane, as elements of dtype `computed`, into a contiguous (outer, inner) array.
void reduce_lanes(ReductionKind kind, DType computed, const Lanes& in, std::byte* out);

/// The lanes along some axes of a contiguous array, if those are adjacent.
inline std::optional<Lanes> adjacent_lanes(const Array& x, AxisMask axes) {
  const Dims shape = x.shape();
  int64_t extents[] = {1, 1, 1};
  int axis = x.ndim() - 1;
  for (; axis >= 0 && !contains(axes, axis); --axis) extents[2] *= shape[axis];
  for (; axis >= 0 && contains(axes, axis); --axis) extents[1] *= shape[axis];
  for (; axis >= 0 && !contains(axes, axis); --axis) extents[0] *= shape[axis];
  if (axis >= 0) return {};
  return Lanes::contiguous(bytes_of(x), x.dtype(), extents[0], extents[1], extents[2]);
}

/// Reduces any axes of an array that is not empty, with any strides.
void reduce_any_layout(ReductionKind kind, DType computed, const Array& x, AxisMask axes,
                       const Array& out);

/// Scans contiguous lanes into an array like them, or in place.
void scan_lanes(ReductionKind kind, const Lanes& in, std::byte* out);

}  // namespace jiffy
