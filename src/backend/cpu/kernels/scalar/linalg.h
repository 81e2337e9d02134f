// The kernels of linear algebra. Each works on one matrix of a stack.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/cpu/kernels/matmul.h"
#include "jiffy/dtype.h"

namespace jiffy::kernels::linalg {

/// A matrix with no longer side is computed in double precision, and by our own code where there
/// is some. At 16 that code has twice OpenBLAS's speed for real matrices, and equals it for
/// complex.
inline constexpr int64_t small_side = 16;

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
  int64_t options;
  void* out;  // Row-major. Several results lie end to end, and a real one takes real elements.
};

enum class Outcome : uint8_t { done, singular, not_positive_definite, not_finite, no_convergence };

using Kernel = Outcome (*)(const Problem&);

/// The options of `solve` and `invert`, or-ed together.
inline constexpr int64_t lower_triangular = 1;
inline constexpr int64_t upper_triangular = 2;
inline constexpr int64_t unit_diagonal = 4;
inline constexpr int64_t nan_if_singular = 8;

Outcome solve(const Problem& problem);
Outcome invert(const Problem& problem);
Outcome determinant(const Problem& problem);

/// The sign, and the logarithm of the magnitude.
Outcome log_determinant(const Problem& problem);

/// The derivative of the determinant by each element. The matrix may be singular.
Outcome cofactors(const Problem& problem);

/// The lower factor, from the lower triangle.
Outcome cholesky(const Problem& problem);

/// The options of the decompositions: which of the orthogonal factors or eigenvectors they write.
inline constexpr int64_t no_vectors = 0;
inline constexpr int64_t reduced_vectors = 1;
inline constexpr int64_t full_vectors = 2;

/// R, and then Q.
Outcome qr(const Problem& problem);

/// The singular values, U, and the adjoint of V.
Outcome svd(const Problem& problem);

/// The eigenvalues and the eigenvectors, from the lower triangle.
Outcome eigh(const Problem& problem);

/// The same for any square matrix. Both results are complex.
Outcome eig(const Problem& problem);

}  // namespace jiffy::kernels::linalg
