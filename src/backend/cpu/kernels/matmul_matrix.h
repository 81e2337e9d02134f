// Typed views of a matrix product, and the copy that gives a block contiguous rows.
#pragma once

#include <cstdint>

#include "backend/cpu/kernels/matmul_lanes.h"

namespace jiffy::kernels::JIFFY_ISA {

// Not `std::max`, whose one copy the instruction sets would share.
constexpr int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

/// Hides where a pointer or a step came from. Without this, GCC clones loops for unit strides and
/// keeps a counter for each address in them, and setting those up takes longer than a small
/// product.
template <class T>
[[gnu::always_inline]] inline T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

/// Starts to bring `from[offset]` into L2. It need not exist.
template <class T>
[[gnu::always_inline]] inline void prefetch(const T* from, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(from) + offset * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(*-int-to-ptr)
}

template <class T>
struct Matrix {
  const T* data;
  int64_t row_stride;
  int64_t column_stride;

  const T* at(int64_t row, int64_t column) const {
    return data + (row * row_stride + column * column_stride);
  }
  Matrix from(int64_t row, int64_t column) const {
    return {at(row, column), row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// `out = a @ b`, where `a` is m x k, `b` is k x n, and each row of `out` is contiguous.
template <class T>
struct Product {
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix<T> a;
  Matrix<T> b;
  T* out;
  int64_t out_stride;

  /// The product that fills at most `rows` x `columns` of `out`, starting at (`row`, `column`).
  Product part(int64_t row, int64_t rows, int64_t column, int64_t columns) const {
    return {smaller(rows, m - row), smaller(columns, n - column),    k,         a.from(row, 0),
            b.from(0, column),      out + row * out_stride + column, out_stride};
  }

  /// At most `count` terms of each sum, starting at `first`.
  Product terms(int64_t first, int64_t count) const {
    return {m, n, smaller(count, k - first), a.from(0, first), b.from(first, 0), out, out_stride};
  }

  /// The number of multiplications. Operands with zero strides can take it past any integer.
  double work() const { return static_cast<double>(m * n) * static_cast<double>(k); }
};

/// Copies `rows` x `columns` of `from` to rows that are contiguous and `to_stride` apart.
template <class T>
void copy_elements(const Matrix<T>& source, int64_t rows, int64_t columns, T* __restrict to,
                   int64_t to_stride) {
  const Matrix<T> from = source;
  const auto copy = [&](int64_t row, int64_t column) {
    to[row * to_stride + column] = *opaque(from.at(row, column));
  };
  if (rows > columns && columns < 8) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) copy(row, column);
    }
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) copy(row, column);
    }
  }
}

/// `copy_elements`, by vectors when either the rows or the columns of `from` are contiguous.
template <class T>
void copy_block(const Matrix<T>& source, int64_t rows, int64_t columns, T* __restrict to,
                int64_t to_stride) {
  const Matrix<T> from = source;
  // A last vector that would overhang is moved back, and copies some elements a second time.
  if (columns >= lanes<T> && from.column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t next = 0; next < columns; next += lanes<T>) {
        const int64_t column = smaller(next, columns - lanes<T>);
        Vector<T>::load_unaligned(from.at(row, 0) + column)
            .store_unaligned(to + row * to_stride + column);
      }
    }
  } else if (columns >= lanes<T> && from.row_stride == 1 && rows >= chunk_lanes<T>) {
    for (int64_t next_column = 0; next_column < columns; next_column += lanes<T>) {
      const int64_t column = smaller(next_column, columns - lanes<T>);
      for (int64_t next_row = 0; next_row < rows; next_row += chunk_lanes<T>) {
        const int64_t row = smaller(next_row, rows - chunk_lanes<T>);
        transpose_chunks(opaque(from.at(0, column) + row), from.column_stride,
                         opaque(to + row * to_stride + column), to_stride);
      }
    }
  } else {
    copy_elements(source, rows, columns, to, to_stride);
  }
}

}  // namespace jiffy::kernels::JIFFY_ISA
