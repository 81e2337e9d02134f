// Half-precision and complex products as real ones, converted a block at a time.
#include <algorithm>
#include <cstdlib>
#include <utility>

#include "backend/cpu/kernels/matmul_adapters/adapters.h"
#include "backend/cpu/kernels/packing/row_moves.h"
#include "backend/cpu/kernels/table.h"
#include "core/element_types.h"
#include "core/parallel.h"
#include "core/scratch.h"

namespace jiffy::kernels {
namespace {

bool runs_along_rows(const MatrixOperand& x, int64_t rows, int64_t columns) {
  return rows == 1 || (columns > 1 && std::abs(x.column_stride) <= std::abs(x.row_stride));
}

// A contiguous copy that runs the way the original does.
MatrixOperand widened(DType half, const MatrixOperand& x, int64_t rows, int64_t columns,
                      float* to) {
  const CopyKernel copy = copy_kernel(half, float32);
  if (runs_along_rows(x, rows, columns)) {
    copy({to, x.data, rows, columns, columns, 1, x.row_stride, x.column_stride});
    return {to, columns, 1};
  }
  copy({to, x.data, columns, rows, rows, 1, x.column_stride, x.row_stride});
  return {to, 1, rows};
}

// Its output is float32.
template <DType Half>
void multiply_halves(const MatmulProblem& problem) {
  const auto& [m, n, k, a, b, out] = problem;
  const int64_t b_size = (k * n + 15) / 16 * 16;
  const Scratch scratch((b_size + m * k) * sizeof(float));
  table.matmul[detail::ordinal(float32)]({m, n, k,
                                          widened(Half, a, m, k, scratch.as<float>() + b_size),
                                          widened(Half, b, k, n, scratch.as<float>()), out});
}

// Writes two lines of 2 x 2 blocks: rows if `sign` is 1, and columns if it is -1.
template <class T>
void expand(const T* from, int64_t step, int64_t count, int sign, T* __restrict first,
            T* __restrict second) {
  using Pair [[gnu::vector_size(2 * sizeof(T)), gnu::aligned(alignof(T)), gnu::may_alias]] = T;
  const Pair first_signs = {1, static_cast<T>(sign)};
  const Pair second_signs = {static_cast<T>(-sign), 1};
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; ++i) {
    const Pair z = *reinterpret_cast<const Pair*>(from + i * step);
    *reinterpret_cast<Pair*>(first + 2 * i) = z * first_signs;
    *reinterpret_cast<Pair*>(second + 2 * i) = Pair{z[1], z[0]} * second_signs;
  }
}

// Seen as reals, a row of `a` and a row of the result alternate real and imaginary parts, and each
// element of `b` acts on such a pair as a 2 x 2 block.
template <class T>
void multiply_complex(const MatmulProblem& problem) {
  const auto [m, n, k, a, b, out] = problem;
  const bool packs_a = a.column_stride != 1;
  const Scratch scratch(sizeof(Complex<T>) * k * (2 * n + (packs_a ? m : 0)));
  auto* blocks = scratch.as<Complex<T>>();
  const bool by_rows = runs_along_rows(b, k, n);
  const int64_t length = by_rows ? n : k;
  const int64_t step = by_rows ? b.column_stride : b.row_stride;
  for (int64_t line = 0; line < (by_rows ? k : n); ++line) {
    const T* from =
        static_cast<const T*>(b.data) + 2 * line * (by_rows ? b.row_stride : b.column_stride);
    T* first = scratch.as<T>() + 4 * line * length;
    expand(from, 2 * step, length, by_rows ? 1 : -1, first, first + 2 * length);
  }
  const MatrixOperand right = {blocks, by_rows ? 2 * n : 1, by_rows ? 1 : 2 * k};
  MatrixOperand left{a.data, 2 * a.row_stride, 1};
  if (packs_a) {
    constexpr DType dtype = dtype_of<Complex<T>>;
    left = {blocks + 2 * k * n, 2 * k, 1};
    copy_kernel(dtype,
                dtype)({blocks + 2 * k * n, a.data, m, k, k, 1, a.row_stride, a.column_stride});
  }
  table.matmul[detail::ordinal(dtype_of<T>)]({m, 2 * n, 2 * k, left, right, out});
}

// A block has at most this many rows, columns and terms. Converting its operands then takes under
// a twentieth of the time of multiplying them.
constexpr int64_t block_side = 512;

// A product with a side this thin reads its large operand only once, so its blocks stay in L2.
constexpr int64_t thin_side = 32;
constexpr int64_t thin_block_bytes = 128 << 10;
constexpr int64_t thin_block_run = 1024;

// Threads share the terms of an output this small, in at most this many slices.
constexpr int64_t most_sliced_outputs = 4096;
constexpr int64_t most_slices = 16;

class Converter {
 public:
  constexpr Converter(DType dtype, DType wide, MatmulKernel multiply_block)
      : dtype_(dtype), wide_(wide), multiply_block_(multiply_block) {}

  void multiply(const MatmulProblem& problem) const {
    const auto& [m, n, k, a, b, out] = problem;
    if (std::max({m, n, k}) <= 2 * thin_side) return fill_tile(problem, n, k);
    int64_t height = block_side;
    int64_t width = block_side;
    int64_t terms = block_side;
    if (is_complex(dtype_) && n <= thin_side && a.column_stride == 1) {
      height = 16 * block_side;  // `a` is read in place, and the real kernel shares it out.
      terms = std::max(block_side, 4 * block_side / n);
    } else if (std::min(m, n) <= thin_side) {
      const int64_t elements = thin_block_bytes / itemsize_of(wide_);
      const bool along_k = m < n ? !runs_along_rows(b, k, n) : runs_along_rows(a, m, k);
      int64_t& side = m < n ? width : height;
      side = along_k ? elements / std::min(k, thin_block_run) : thin_block_run;
      side = std::min({side, std::max(m, n), elements / std::min(m, n)});
      terms = elements / side;
    } else if (m * n < 8 * block_side * block_side) {
      height = width = block_side / 2;  // for more threads
    }
    const Cuts rows(m, height);
    const Cuts columns(n, width);
    const int64_t item = itemsize_of(dtype_);
    parallel_for(rows.count * columns.count, [&](int64_t tile) {
      const int64_t i = tile / columns.count;
      const int64_t j = tile % columns.count;
      const int64_t row = i * rows.size;
      const int64_t column = j * columns.size;
      fill_tile({rows.size_of(i), columns.size_of(j), problem.k, part_from(problem.a, row, 0, item),
                 part_from(problem.b, 0, column, item),
                 static_cast<std::byte*>(problem.out) + (row * problem.n + column) * item},
                problem.n, terms);
    });
  }

 private:
  void fill_tile(MatmulProblem tile, int64_t out_stride, int64_t terms) const {
    if (wide_ == dtype_ && out_stride == tile.n) return sum_blocks(tile, terms);
    const Scratch sums(tile.m * tile.n * itemsize_of(wide_));
    void* const out = std::exchange(tile.out, sums.as<void>());
    sum_blocks(tile, terms);
    copy_kernel(wide_, dtype_)({out, tile.out, tile.m, tile.n, out_stride, 1, tile.n, 1});
  }

  // Its output is of the wide dtype.
  void sum_blocks(const MatmulProblem& tile, int64_t terms) const {
    if (tile.k < terms + Cuts::unit) return multiply_block_(tile);
    const int64_t bytes = tile.m * tile.n * itemsize_of(wide_);
    const auto add = real_dtype_of(wide_) == float32 ? add_rows<float> : add_rows<double>;
    const bool is_sliced = tile.m * tile.n <= most_sliced_outputs && tile.k / terms >= 4;
    const Cuts cuts(tile.k, is_sliced ? std::max(tile.k / most_slices + 1, terms) : terms);
    const auto part = [&](int64_t i, void* out) {
      const int64_t item = itemsize_of(dtype_);
      return MatmulProblem{tile.m,
                           tile.n,
                           cuts.size_of(i),
                           part_from(tile.a, 0, i * cuts.size, item),
                           part_from(tile.b, i * cuts.size, 0, item),
                           out};
    };
    const Scratch scratch(is_sliced ? (cuts.count - 1) * bytes : bytes);
    auto* const others = scratch.as<std::byte>();
    if (is_sliced) {
      parallel_for(cuts.count, [&](int64_t i) {
        sum_blocks(part(i, i == 0 ? tile.out : others + (i - 1) * bytes), terms);
      });
      return add({tile.out, 0}, {others, bytes}, cuts.count - 1, bytes);
    }
    multiply_block_(part(0, tile.out));
    for (int64_t i = 1; i < cuts.count; ++i) {
      multiply_block_(part(i, others));
      add({tile.out, 0}, {others, 0}, 1, bytes);
    }
  }

  DType dtype_;
  DType wide_;
  MatmulKernel multiply_block_;
};

template <DType Type, DType Wide, MatmulKernel MultiplyBlock>
void install(MatmulKernels& kernels) {
  kernels[detail::ordinal(Type)] = [](const MatmulProblem& problem) {
    Converter(Type, Wide, MultiplyBlock).multiply(problem);
  };
}

}  // namespace

void install_converted_matmul(MatmulKernels& kernels) {
  install<float16, float32, multiply_halves<float16>>(kernels);
  install<bfloat16, float32, multiply_halves<bfloat16>>(kernels);
  install<complex64, complex64, multiply_complex<float>>(kernels);
  install<complex128, complex128, multiply_complex<double>>(kernels);
}

}  // namespace jiffy::kernels
