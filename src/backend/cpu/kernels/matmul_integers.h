// The matrix product of integers and of bools, as plain loops for the compiler to vectorise.
#pragma once

#include <cstdint>
#include <cstring>

#include "backend/cpu/kernels/matmul_matrix.h"
#include "core/parallel.h"
#include "core/scratch.h"

namespace jiffy::kernels::JIFFY_ISA {

/// Arithmetic modulo the width of `Unsigned`, whose bits also serve the signed type.
template <class Unsigned>
struct Wrapping {
  using Element = Unsigned;
  static Element multiply_add(Element x, Element y, Element sum) {
    return static_cast<Element>(1U * x * y + sum);  // Narrow types would be promoted to signed.
  }
};

/// Works on bytes, since a foreign buffer of bools may hold values other than 0 and 1.
struct Logical {
  using Element = uint8_t;
  static Element multiply_add(Element x, Element y, Element sum) {
    return static_cast<Element>(sum | ((x != 0) & (y != 0)));
  }
};

/// One dot product for each element, for outputs too narrow to fill a vector.
template <class Arithmetic, class T>
void multiply_integers_by_dots(const Product<T> product) {
  for (int64_t row = 0; row < product.m; ++row) {
    for (int64_t column = 0; column < product.n; ++column) {
      T sum = 0;
      for (int64_t term = 0; term < product.k; ++term) {
        sum = Arithmetic::multiply_add(*product.a.at(row, term), *product.b.at(term, column), sum);
      }
      product.out[row * product.out_stride + column] = sum;
    }
  }
}

/// Adds multiples of the rows of `b` to each row of the output. They come from a contiguous copy of
/// a block of `b`, small enough for L1.
template <class Arithmetic, class T>
void multiply_integers_by_rows(const Product<T> product) {
  constexpr int64_t block_bytes = 16 << 10;
  const int64_t n = product.n;
  const int64_t terms = smaller(product.k, divide_up(block_bytes, n * sizeof(T)));
  const Scratch scratch(terms * n * sizeof(T));
  T* const packed = scratch.as<T>();
  for (int64_t first = 0; first < product.k; first += terms) {
    const Product<T> slice = product.terms(first, terms);
    copy_elements(slice.b, slice.k, n, packed, n);
    for (int64_t row = 0; row < slice.m; ++row) {
      T* const out = slice.out + row * slice.out_stride;
      if (first == 0) std::memset(out, 0, n * sizeof(T));
      for (int64_t term = 0; term < slice.k; ++term) {
        const T factor = *slice.a.at(row, term);
#pragma omp simd
        for (int64_t column = 0; column < n; ++column) {
          out[column] = Arithmetic::multiply_add(factor, packed[term * n + column], out[column]);
        }
      }
    }
  }
}

template <class Arithmetic, class T>
void multiply_integers(const Product<T>& product) {
  // A task has enough rows to repay its copies of `b`, and few enough to keep its output in L2.
  constexpr int64_t rows = 64;
  constexpr int64_t columns = 1024 / sizeof(T);
  constexpr double threaded_work = 1 << 18;  // about 50 us
  const bool along_k = product.a.column_stride == 1 && product.b.row_stride == 1;
  const bool by_dots = product.n < 8 || (along_k && product.k > product.m);
  const int64_t row_parts = divide_up(product.m, rows);
  const int64_t tasks = row_parts * divide_up(product.n, columns);
  parallel_ranges(
      tasks, product.work() < threaded_work ? tasks : 1, [&](int64_t task, int64_t end) {
        for (; task < end; ++task) {
          const Product<T> part =
              product.part(task % row_parts * rows, rows, task / row_parts * columns, columns);
          by_dots ? multiply_integers_by_dots<Arithmetic>(part)
                  : multiply_integers_by_rows<Arithmetic>(part);
        }
      });
}

}  // namespace jiffy::kernels::JIFFY_ISA
