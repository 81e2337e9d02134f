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

/// Uses the thread pool when that pays. The bits do not depend on the number of threads.
using MatmulKernel = void (*)(const MatmulProblem&);

/// Indexed by dtype.
using MatmulKernels = MatmulKernel[detail::dtype_count];

}  // namespace jiffy::kernels
