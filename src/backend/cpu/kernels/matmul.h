// The matrix product's kernel interface.
#pragma once

#include <cstdint>

#include "jiffy/dtype.h"

namespace jiffy::kernels {

/// Strides count elements, and may be zero or negative.
struct MatrixOperand {
  const void* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// `out = a @ b`, where `a` is m x k, `b` is k x n, and `out` is contiguous, m x n, and overlaps
/// neither. All three hold one dtype, and m, n and k are at least 1.
struct MatmulProblem {
  int64_t m;
  int64_t n;
  int64_t k;
  MatrixOperand a;
  MatrixOperand b;
  void* out;
};

/// How a product of floats is summed, unless its sums are long. Machine code follows the same
/// order.
enum class Route : uint8_t {
  tiles,  // This and the next take the terms in turn.
  transposed_tiles,
  dots_of_rows,     // many rows of `a` with few columns of `b`
  dots_of_columns,  // many columns of `b` with few rows of `a`
};

/// The lengths of k here are where the routes' times crossed, with AVX2 and a long side of 128. At
/// 16 rows, transposing `b` was within 15% either way from k = 128 to 1024.
[[gnu::always_inline]] inline Route route_of(const MatmulProblem& problem, int64_t lanes) {
  const auto& [m, n, k, a, b, out] = problem;
  if (b.row_stride == 1 && m <= n && m <= 12 && k >= m * lanes) return Route::dots_of_columns;
  if (n >= lanes) return Route::tiles;
  const bool is_deep = k >= (n > 2 ? n : 2) * lanes / 2;
  if (is_deep && a.column_stride == 1) return Route::dots_of_rows;
  return m >= lanes && (n == 1 || (is_deep && a.row_stride == 1)) ? Route::transposed_tiles
                                                                  : Route::tiles;
}

/// Independent sums in flight, enough for two FMA units with a latency of four.
inline constexpr int dot_sums = 8;

/// How many sums one dot product is shared between: see `multiply_rows` in matmul_dots.h.
[[gnu::always_inline]] inline int dot_ways(int64_t many, int64_t many_count, int64_t few,
                                           int64_t few_count, int64_t k, int64_t lanes) {
  const int group = few < few_count / 4 * 4 ? 4 : few < few_count / 2 * 2 ? 2 : 1;
  const int ways = dot_sums / group;
  return many >= many_count / ways * ways && k >= ways * lanes ? ways : 1;
}

/// Uses the thread pool when that pays. The bits do not depend on the number of threads.
using MatmulKernel = void (*)(const MatmulProblem&);

/// Indexed by dtype.
using MatmulKernels = MatmulKernel[detail::dtype_count];

}  // namespace jiffy::kernels
