// A complex product as a real one. Seen as reals, a row of `a` and a row of the result alternate
// real and imaginary parts, and each element of `b` acts on such a pair as a 2 x 2 block.
#include "core/element.h"
#include "core/scratch.h"
#include "kernels/table.h"

namespace jiffy::kernels {
namespace {

template <class T>
void multiply_complex(const MatmulProblem& problem) {
  const auto [m, n, k, a, b, out] = problem;
  const auto at = [](const MatrixOperand& x, int64_t row, int64_t column) {
    return static_cast<const Complex<T>*>(x.data)[row * x.row_stride + column * x.column_stride];
  };
  const bool packs_a = a.column_stride != 1;
  const Scratch scratch(sizeof(Complex<T>) * k * (2 * n + (packs_a ? m : 0)));
  auto* blocks = scratch.as<Complex<T>>();
  for (int64_t row = 0; row < k; ++row) {
    for (int64_t column = 0; column < n; ++column) {
      const Complex<T> z = at(b, row, column);
      blocks[2 * row * n + column] = z;
      blocks[(2 * row + 1) * n + column] = {-z.im, z.re};
    }
  }
  MatrixOperand left{a.data, 2 * a.row_stride, 1};
  if (packs_a) {
    Complex<T>* packed = blocks + 2 * k * n;
    for (int64_t row = 0; row < m; ++row) {
      for (int64_t column = 0; column < k; ++column) packed[row * k + column] = at(a, row, column);
    }
    left = {packed, 2 * k, 1};
  }
  table.matmul[detail::ordinal(dtype_of<T>)]({m, 2 * n, 2 * k, left, {blocks, 2 * n, 1}, out});
}

}  // namespace

void install_complex_matmul(MatmulKernels& kernels) {
  kernels[detail::ordinal(complex64)] = multiply_complex<float>;
  kernels[detail::ordinal(complex128)] = multiply_complex<double>;
}

}  // namespace jiffy::kernels
