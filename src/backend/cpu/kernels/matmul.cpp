// The matrix product: chooses a strategy from the sizes and strides alone, so that the bits never
// depend on the number of threads.
#include "backend/cpu/kernels/matmul.h"

#include <cstdint>
#include <cstring>

#include "backend/cpu/kernels/matmul_blocks.h"
#include "backend/cpu/kernels/matmul_dots.h"
#include "backend/cpu/kernels/matmul_integers.h"
#include "core/parallel.h"
#include "core/scratch.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace {

/// The stride of an axis of length 1 is never used, so it can be the one that suits us.
template <class T>
Matrix<T> view(const MatrixOperand& operand, int64_t rows, int64_t columns) {
  return {static_cast<const T*>(operand.data), rows == 1 ? 1 : operand.row_stride,
          columns == 1 ? 1 : operand.column_stride};
}

template <class T>
Product<T> view(const MatmulProblem& problem) {
  const auto& [m, n, k, a, b, out] = problem;
  return {m, n, k, view<T>(a, m, k), view<T>(b, k, n), static_cast<T*>(out), n};
}

/// Computes the transpose, `b.T @ a.T`, whose tiles run down the columns of a narrow output.
template <class T>
[[gnu::noinline]] void multiply_transposed(const Product<T>& product) {
  const auto transpose_of = [](const Product<T>& part, T* out) {
    return Product<T>{part.n, part.m, part.k, part.b.transposed(), part.a.transposed(),
                      out,    part.m};
  };
  if (product.n == 1) return multiply_by_tiles(transpose_of(product, product.out));
  constexpr int64_t rows = 4096;  // bounds the scratch
  const Scratch scratch(smaller(rows, product.m) * product.n * sizeof(T));
  for (int64_t row = 0; row < product.m; row += rows) {
    const Product<T> part = product.part(row, rows, 0, product.n);
    multiply_by_tiles(transpose_of(part, scratch.as<T>()));
    copy_block<T>({scratch.as<T>(), 1, part.m}, part.m, part.n, part.out, part.out_stride);
  }
}

/// Without `may_share`, the caller is one of several threads already.
template <class T>
void multiply(const Product<T>& product, bool may_share);

// A slice of a dot product takes about a microsecond, and all the slices' outputs fit in L2.
constexpr int64_t slice_terms = 1 << 14;
constexpr int64_t most_slices = 16;
constexpr int64_t most_sliced_outputs = 4096;

// Threads that divide a small output each pack most of both operands, which took 100 x 20000 x 100
// a third longer than dividing its terms.
constexpr int64_t longest_sliced_side = 256;
constexpr int64_t least_deep_terms = 2048;

/// Cuts long sums into slices, recursively, and adds up their products. Rounding error then grows
/// with the logarithm of k, and threads can share an output that is too small to divide.
template <class T>
[[gnu::noinline]] void multiply_in_slices(const Product<T>& product, int64_t wanted) {
  const int64_t size = product.m * product.n;
  const int64_t terms = round_up(divide_up(product.k, wanted), 64);
  const int64_t slices = divide_up(product.k, terms);
  const int64_t spacing = round_up(size, 64 / sizeof(T));  // No two threads share a cache line.
  const Scratch scratch(slices * spacing * sizeof(T));
  T* const partial_sums = scratch.as<T>();
  const int64_t grain = threads_repaid(product) < 2 ? slices : 1;
  parallel_ranges(slices, grain, [&](int64_t index, int64_t end) {
    for (; index < end; ++index) {
      Product<T> slice = product.terms(index * terms, terms);
      slice.out = partial_sums + index * spacing;
      multiply(slice, false);
    }
  });
  for (int64_t index = 1; index < slices; ++index) {
    const T* const others = partial_sums + index * spacing;
#pragma omp simd
    for (int64_t i = 0; i < size; ++i) partial_sums[i] += others[i];
  }
  std::memcpy(product.out, partial_sums, size * sizeof(T));
}

template <class T>
void multiply(const Product<T>& product, bool may_share) {
  const auto& [m, n, k, a, b, out, out_stride] = product;
  // Threads that stream whole rows of `b` were 10% faster than those that take a part of each.
  if (k >= 512 && may_share && m <= 2 && b.column_stride == 1 && n >= 256 && n <= 8192 &&
      threads_repaid(product) >= 8) {
    return multiply_in_slices(product, k >= least_deep_terms ? most_slices : most_slices / 2);
  }
  if (k >= least_deep_terms) {
    const int64_t side = larger(m, n);
    if (may_share && smaller(m, n) >= 16 && side <= longest_sliced_side && k >= 16 * side) {
      return multiply_in_slices(product, k >= 64 * side ? most_slices : most_slices / 2);
    }
    if (k > slice_terms && m * n <= most_sliced_outputs) {
      return multiply_in_slices(product, smaller(divide_up(k, slice_terms), most_slices));
    }
  }

  const auto layout = [](const Matrix<T>& x) {
    return MatrixOperand{nullptr, x.row_stride, x.column_stride};
  };
  switch (route_of({m, n, k, layout(a), layout(b), nullptr}, lanes<T>)) {
    case Route::dots_of_columns:
      return multiply_by_dots(Dots<T>{n, m, k, b.transposed(), a, out, 1, n});
    case Route::dots_of_rows:
      return multiply_by_dots(Dots<T>{m, n, k, a, b.transposed(), out, n, 1});
    case Route::transposed_tiles:
      return multiply_transposed(product);
    case Route::tiles:
      return multiply_by_tiles(product, may_share);
  }
}

template <class T>
void float_kernel(const MatmulProblem& problem) {
  multiply(view<T>(problem), true);
}

template <class Arithmetic>
void integer_kernel(const MatmulProblem& problem) {
  multiply_integers<Arithmetic>(view<typename Arithmetic::Element>(problem));
}

}  // namespace

void install_matmul(MatmulKernels& table) {
  const auto entry = [&](DType dtype) -> MatmulKernel& { return table[static_cast<int>(dtype)]; };
  entry(float32) = float_kernel<float>;
  entry(float64) = float_kernel<double>;
#ifndef __AVX2__
  entry(bool_) = integer_kernel<Logical>;
  entry(int8) = entry(uint8) = integer_kernel<Wrapping<uint8_t>>;
  entry(int16) = entry(uint16) = integer_kernel<Wrapping<uint16_t>>;
  entry(int32) = entry(uint32) = integer_kernel<Wrapping<uint32_t>>;
  entry(int64) = entry(uint64) = integer_kernel<Wrapping<uint64_t>>;
#endif
}

}  // namespace jiffy::kernels::JIFFY_ISA
