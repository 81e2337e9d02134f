// The matrix product's inner loops: tiles of the output, held in registers, gather outer products.
//
// A tile broadcasts single elements of `a`, which can therefore have any strides, against vectors
// from the rows of `b`. It moves along the output's rows, so its few rows of `a` stay in L1 while
// `b` streams past, and the output is written in the order of memory. Each element is summed in
// the order of k, so the shape of its tile cannot change its bits.
#pragma once

#include <cstdint>

#include "backend/cpu/kernels/matmul_matrix.h"

namespace jiffy::kernels::JIFFY_ISA {

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int vector_registers = 32;
#else
inline constexpr int vector_registers = 16;
#endif

/// A full tile's sums take three quarters of the registers, and its operands most of the rest.
inline constexpr int tile_rows = 6;

/// The widest tile, in vectors: a power of two. Two FMA units with a latency of four need eight
/// independent sums, which one or two rows can only supply by being wider.
constexpr int tile_vectors(int64_t rows) {
  return rows == 1 ? 8 : rows == 2 ? 4 : vector_registers / 8;
}

struct Range {
  int64_t begin;
  int64_t end;
};

/// Fills part of the output with tiles of `Rows` x `Vectors`, or adds to it. When `Partial`, the
/// last vector has only `n % lanes` columns.
///
/// `b` is read in panels one tile wide, whose rows are contiguous. `b.at(row, column)` need only be
/// right for a panel's first column, so it can describe packed panels as well as a plain matrix.
///
/// When `Packed`, the rows of `a` are contiguous and so is a panel. That saves an eighth of the
/// instructions, and 6% of the time when another thread shares the core.
template <class T, int Rows, int Vectors, bool Partial, bool Packed = false>
[[gnu::noinline]] void fill_tiles(const Product<T>& product, Range rows, Range columns,
                                  bool accumulate) {
  const int64_t last_lanes = product.n & (lanes<T> - 1);
  const auto load = [&](const T* row, int vector) {
    const T* from = row + vector * lanes<T>;
    return Partial && vector == Vectors - 1 ? load_partial(from, last_lanes)
                                            : Vector<T>::load_unaligned(from);
  };
  for (int64_t row = rows.begin; row < rows.end; row += Rows) {
    for (int64_t column = columns.begin; column < columns.end; column += Vectors * lanes<T>) {
      Vector<T> sums[Rows][Vectors];
      unrolled<Rows>([&](int i) { unrolled<Vectors>([&](int j) { sums[i][j] = T{0}; }); });

      const auto add_term = [&](const T* right, const auto& left_of) {
        Vector<T> vectors[Vectors];
        unrolled<Vectors>([&](int j) { vectors[j] = load(right, j); });
        unrolled<Rows>([&](int i) {
          const Vector<T> factor(left_of(i));
          unrolled<Vectors>(
              [&](int j) { sums[i][j] = xsimd::fma(factor, vectors[j], sums[i][j]); });
        });
      };
      const T* left = product.a.at(row, 0);
      const T* right = product.b.at(0, column);
      int64_t terms = product.k;
      if constexpr (Packed) {
        const T* starts[Rows];
        unrolled<Rows>([&](int i) { starts[i] = opaque(left + i * product.a.row_stride); });
        int64_t term = 0;
        do {
          add_term(right + term * Vectors * lanes<T>, [&](int i) { return starts[i][term]; });
        } while (++term != terms);
      } else {
        do {
          add_term(right, [&](int i) { return left[i * product.a.row_stride]; });
          left = opaque(left + product.a.column_stride);
          right = opaque(right + product.b.row_stride);
        } while (--terms > 0);
      }

      const int64_t stride = product.out_stride;
      const auto for_each_sum = [&](const auto& body) {
        T* to = product.out + row * stride + column;
        unrolled<Rows>([&](int i) {
          unrolled<Vectors>([&](int j) { body(sums[i][j], to, j); });
          to = opaque(to + stride);
        });
      };
      if (accumulate) for_each_sum([&](Vector<T>& sum, T* to, int j) { sum += load(to, j); });
      for_each_sum([&](Vector<T> sum, T* to, int j) {
        if (Partial && j == Vectors - 1) return store_partial(to + j * lanes<T>, sum, last_lanes);
        sum.store_unaligned(to + j * lanes<T>);
      });
    }
  }
}

/// `fill_tiles` for each shape, indexed by [rows - 1][vectors - 1][partial].
template <class T>
struct TileKernels {
  void (*of_shape[tile_rows][tile_vectors(1)][2])(const Product<T>&, Range, Range, bool) = {};

  consteval TileKernels() { add<tile_rows, tile_vectors(tile_rows)>(); }

  template <int Rows, int Vectors>
  consteval void add() {
    of_shape[Rows - 1][Vectors - 1][0] = fill_tiles<T, Rows, Vectors, false>;
    of_shape[Rows - 1][Vectors - 1][1] = fill_tiles<T, Rows, Vectors, true>;
    if constexpr (Vectors > 1) {
      add<Rows, Vectors - 1>();
    } else if constexpr (Rows > 1) {
      add<Rows - 1, tile_vectors(Rows - 1)>();
    }
  }
};

template <class T>
inline constexpr TileKernels<T> tile_kernels;

/// Covers a block with tiles, of which all but the last in a row are `vectors` wide.
template <class T, bool MayBePacked = false>
[[gnu::always_inline]] inline void multiply_block(const Product<T>& block, int vectors,
                                                  bool accumulate) {
  constexpr int widest = tile_vectors(tile_rows);
  const int64_t edge = block.n & (vectors * lanes<T> - 1);
  const int64_t whole = block.n - edge;
  const auto fill = [&](int64_t height, Range rows) {
    const auto& kernels = tile_kernels<T>.of_shape[height - 1];
    if (MayBePacked && block.k >= 64 && height == tile_rows && block.a.column_stride == 1 &&
        block.b.row_stride == widest * lanes<T>) {
      fill_tiles<T, tile_rows, widest, false, true>(block, rows, {0, whole}, accumulate);
    } else if (whole > 0) {
      kernels[vectors - 1][0](block, rows, {0, whole}, accumulate);
    }
    if (edge > 0) {
      kernels[(edge - 1) / lanes<T>][edge % lanes<T> != 0](block, rows, {whole, block.n},
                                                           accumulate);
    }
  };
  const int64_t m = block.m;
  if (m <= tile_rows) return fill(m, {0, m});
  // A low tile waits on the FMA's latency, so the last two share their rows evenly.
  const int64_t last_two = m % tile_rows == 0 ? 0 : tile_rows + m % tile_rows;
  if (m > last_two) fill(tile_rows, {0, m - last_two});
  if (last_two == 0) return;
  const int64_t last = last_two / 2;
  fill(last_two - last, {m - last_two, m - last});
  fill(last, {m - last, m});
}

}  // namespace jiffy::kernels::JIFFY_ISA
