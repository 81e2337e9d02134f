// The kernels of linear algebra. Each works on one matrix of a stack, and primitives/linalg.h says
// what it computes.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/cpu/kernels/matmul.h"
#include "primitives/linalg_options.h"

namespace jiffy::kernels::linalg {

using jiffy::linalg::Part;
using jiffy::linalg::SolveParams;
using jiffy::linalg::Vectors;

/// Up to this side our own code is used, where there is some. At 16 it has twice OpenBLAS's speed
/// for real matrices, and equals it for complex.
using jiffy::linalg::small_side;

/// The same for real symmetric eigenproblems, where rotations fall behind sooner.
inline constexpr int64_t small_symmetric_side = 4;

/// Everything has one dtype: float32, float64, complex64 or complex128.
struct Problem {
  int64_t shorter() const { return std::min(rows, columns); }
  int64_t longer() const { return std::max(rows, columns); }

  DType dtype;
  int64_t rows;
  int64_t columns;
  MatrixOperand a;
  int64_t right_sides;  // The columns of `b`, which only `solve` has.
  MatrixOperand b;
  SolveParams solving;
  Vectors vectors;
  void* out[3];  // Each result is row-major.
};

enum class Outcome : uint8_t { done, singular, not_positive_definite, not_finite, no_convergence };

using Kernel = Outcome (*)(const Problem&);

Outcome solve(const Problem& problem);
Outcome invert(const Problem& problem);
Outcome determinant(const Problem& problem);
Outcome log_determinant(const Problem& problem);
Outcome cofactors(const Problem& problem);
Outcome cholesky(const Problem& problem);
Outcome qr(const Problem& problem);
Outcome svd(const Problem& problem);
Outcome eigh(const Problem& problem);
Outcome eig(const Problem& problem);

}  // namespace jiffy::kernels::linalg
