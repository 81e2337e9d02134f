// Packs a block of the right operand for the tiles.
#pragma once

#include <cstdint>

#include "backend/cpu/kernels/matmul_matrix.h"
#include "backend/cpu/kernels/matmul_tiles.h"

namespace jiffy::kernels::JIFFY_ISA {

/// Copies `b` to panels that are `width` wide. A block's rows or columns are too short for the
/// processor to fetch ahead, so this does: 7% of 128 x 1024 by a transposed 1024 x 1024.
template <class T>
[[gnu::noinline]] void pack_panels(const Matrix<T>& source, int64_t k, int64_t n, T* panels,
                                   int64_t width) {
  const Matrix<T> b = source;
  constexpr int64_t line = 64 / sizeof(T);
  constexpr int vectors = tile_vectors(tile_rows);
  constexpr int64_t full = vectors * lanes<T>;
  int64_t done = 0;
  if (width == full && b.column_stride == 1) {
    done = n & -full;
    constexpr int64_t rows = 4;
    for (int64_t first = 0; first < k; first += rows) {
      for (int64_t column = 0; column < done; column += full) {
        for (int64_t row = first; row < smaller(first + rows, k); ++row) {
          const T* const from = opaque(b.at(row, 0) + column);
          unrolled<vectors>([&](int j) {
            if (j * lanes<T> % line == 0) prefetch(from, rows * b.row_stride + j * lanes<T>);
            Vector<T>::load_unaligned(from + j * lanes<T>)
                .store_unaligned(panels + column * k + row * full + j * lanes<T>);
          });
        }
      }
    }
  } else if (width == full && b.row_stride == 1 && k >= line) {
    done = n & -full;
    for (int64_t column = 0; column < done; column += lanes<T>) {
      T* const to = panels + (column & -full) * k + column % full;
      for (int64_t next = 0; next < k; next += line) {
        const int64_t row = smaller(next, k - line);
        const T* const from = opaque(b.at(0, column) + row);
        unrolled<lanes<T>>([&](int i) { prefetch(from, (lanes<T> + i) * b.column_stride); });
        unrolled<line / chunk_lanes<T>>([&](int i) {
          transpose_chunks(from + i * chunk_lanes<T>, b.column_stride,
                           to + (row + i * chunk_lanes<T>)*full, full);
        });
      }
    }
  }
  for (; done < n; done += width) {
    copy_block(b.from(0, done), k, smaller(width, n - done), panels + done * k, width);
  }
}

}  // namespace jiffy::kernels::JIFFY_ISA
