// The interface of the direct convolution: a matrix product whose operands are found through lists
// of offsets, so that patches of an image are multiplied where they lie.
#pragma once

#include <cstdint>

#include "backend/cpu/kernels/matmul.h"

namespace jiffy::kernels {

/// Where a row or a term lies in `a`, and in the other array that has it. They count elements.
struct Place {
  int64_t in_a;
  int64_t in_other;
};

/// For each of some rows and each j < columns, sets or adds to `out[row.in_other + j]`
///
///   the sum over the terms of a[row.in_a + term.in_a (+ j)] * b[term.in_other + j]
///
/// Every count is at least 1. In a shared kernel all the j read one element of `a`, without the
/// `+ j`, and `b` is padded to whole vectors. In a separate kernel each reads its own.
struct GatheredProduct {
  void* out;
  const void* a;
  const void* b;
  const Place* rows;
  int64_t row_count;
  const Place* terms;
  int64_t term_count;
  int64_t columns;
  bool accumulate;
};

/// Makes each row of a product the first of a line of pixels, and each term the first of a
/// line of taps. A step to the next pixel and one to the next tap are the same in `a`.
struct Lines {
  static constexpr int64_t tile_pixels = 8;

  int64_t pixels;  // at least a tile's
  int64_t taps;
  int64_t a_step;
  int64_t b_step;
  int64_t out_step;
};

/// For one dtype. None of them uses the thread pool.
struct ConvolutionKernels {
  int64_t lanes;
  int64_t tile_columns;  // Multiples of this many columns are the fastest.
  void (*shared)(const GatheredProduct&);
  void (*separate)(const GatheredProduct&);
  void (*shared_sliding)(const GatheredProduct&, const Lines&);    // for one vector at most
  void (*separate_sliding)(const GatheredProduct&, const Lines&);  // for whole vectors only
  /// Both copy a matrix to rows that are contiguous and `to_stride` apart. `pack` then pads them
  /// with zeros to whole vectors.
  using Copy = void (*)(const MatrixOperand& from, int64_t rows, int64_t columns, void* to,
                        int64_t to_stride);
  Copy pack;
  Copy unpack;
};

}  // namespace jiffy::kernels
