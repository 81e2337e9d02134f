// The interface of the direct convolution, for outputs too narrow to repay packing their patches.
#pragma once

#include <cstdint>

namespace jiffy::kernels {

/// Neighbouring output pixels on a line, which all read the input through the same taps:
///
///   out[p * out_step + j] = the sum over r < rows and t < terms of
///       x[p * x_step + r * x_row_step + offsets[t] (+ j)] * w[r * w_row_step + t * w_step + j]
///
/// for p < pixels and j < width. Every count is at least 1. In a shared kernel all the j read one
/// element, without the `+ j`, and `out_step` is the width. In a separate kernel each reads its
/// own.
struct StretchProblem {
  void* out;
  const void* x;
  const void* w;
  const int64_t* offsets;  // The first is 0.
  int64_t pixels;
  int64_t width;
  int64_t rows;
  int64_t terms;
  int64_t out_step;
  int64_t x_step;
  int64_t x_row_step;
  int64_t w_step;
  int64_t w_row_step;
};
using StretchKernel = void (*)(const StretchProblem&);

/// How far beyond its last weight a shared kernel may read.
inline constexpr int64_t stretch_overhang_bytes = 64;

}  // namespace jiffy::kernels
