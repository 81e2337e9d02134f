// Diagonals and triangles.
#pragma once

#include <optional>

#include "jiffy/array.h"

namespace jiffy {

// Diagonal 0 is the main one, and a positive one lies above it.

/// A copy with zeros above, or below, diagonal `k` of the last two axes. A vector stands for the
/// square matrix that has it in every row.
Array tril(const Array& x, int64_t k = 0);
Array triu(const Array& x, int64_t k = 0);

/// Ones on and below diagonal `k`, and zeros above it.
Array tri(int64_t rows, std::optional<int64_t> columns = {}, int64_t k = 0, DType dtype = float32);

/// A read-only view without the two axes, and with their diagonal as a last axis.
Array diagonal(const Array& x, int64_t offset = 0, int64_t axis1 = 0, int64_t axis2 = 1);

/// The sum of that diagonal, in the dtype that `sum` would give.
Array trace(const Array& x, int64_t offset = 0, int64_t axis1 = 0, int64_t axis2 = 1,
            std::optional<DType> dtype = {});

/// A matrix with the elements of `x` on diagonal `k`.
Array diagflat(const Array& x, int64_t k = 0);

/// `diagflat` of a vector, and `diagonal` of a matrix.
Array diag(const Array& x, int64_t k = 0);

/// Writes `values`, repeated if they are too few, where all indices are equal. With `wrap`, the
/// diagonal of a tall matrix starts again after skipping a row.
void fill_diagonal(const Array& x, const Operand& values, bool wrap = false);

}  // namespace jiffy
