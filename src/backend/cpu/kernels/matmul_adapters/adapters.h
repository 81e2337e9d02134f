// Matrix products that are built on other kernels, and so only once.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernels/matmul.h"

namespace jiffy::kernels {

/// Adds the half-precision and complex kernels, which call the real ones in use.
void install_converted_matmul(MatmulKernels& kernels);

/// Makes the kernels hand to OpenBLAS the products that it does better on an instruction set.
void install_openblas_matmul(MatmulKernels& kernels, const char* instruction_set);

/// Whether they would hand it a product of real floats.
bool suits_openblas(const MatmulProblem& problem);

/// The part of an operand from (`row`, `column`) on.
inline MatrixOperand part_from(const MatrixOperand& x, int64_t row, int64_t column, int64_t item) {
  const int64_t offset = row * x.row_stride + column * x.column_stride;
  return {static_cast<const std::byte*>(x.data) + offset * item, x.row_stride, x.column_stride};
}

/// Cuts an axis into the fewest parts of at most about `largest`, all but the last of one size.
struct Cuts {
  static constexpr int64_t unit = 16;  // whole vectors

  Cuts(int64_t length, int64_t largest) : length(length), size(length) {
    if (length <= largest) return;
    const int64_t parts = (length - 1) / largest + 1;
    size = ((length - 1) / parts / unit + 1) * unit;
    count = (length - 1) / size + 1;
  }

  int64_t size_of(int64_t part) const { return std::min(size, length - part * size); }

  int64_t length;
  int64_t size;
  int64_t count = 1;
};

}  // namespace jiffy::kernels
