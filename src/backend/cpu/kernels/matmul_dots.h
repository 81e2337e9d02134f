// The matrix product as dot products, with vectors that run along k.
//
// When one side of the output is thin, tiles would leave most lanes idle, or would transpose a
// large operand to use it only a few times. Dot products read that operand once, in place, and pay
// instead with a horizontal sum for each element of the output.
#pragma once

#include <cstdint>
#include <cstring>

#include "backend/cpu/kernels/matmul.h"
#include "backend/cpu/kernels/matmul_matrix.h"
#include "core/parallel.h"
#include "core/scratch.h"

namespace jiffy::kernels::JIFFY_ISA {

/// The dot product of each row of `many` with each row of `few`.
template <class T>
struct Dots {
  int64_t many_count;
  int64_t few_count;
  int64_t k;
  Matrix<T> many;
  Matrix<T> few;
  T* out;
  int64_t out_many_stride;
  int64_t out_few_stride;
};

/// The dot products of `Many` rows from `first_many` with `Few` rows from `first_few`.
template <int Many, int Few, class T>
[[gnu::always_inline]] inline void fill_dots(const Dots<T>& dots, int64_t first_many,
                                             int64_t first_few, bool accumulate) {
  constexpr int count = Many * Few;
  const T* many = opaque(dots.many.at(first_many, 0));
  const T* few = dots.few.at(first_few, 0);
  const auto add_terms = [&](Vector<T>* sums, const auto& load) {
    Vector<T> right[Few];
    unrolled<Few>([&](int j) { right[j] = load(few + j * dots.few.row_stride); });
    unrolled<Many>([&](int i) {
      const Vector<T> left = load(many + i * dots.many.row_stride);
      unrolled<Few>(
          [&](int j) { sums[i * Few + j] = xsimd::fma(left, right[j], sums[i * Few + j]); });
    });
  };
  const auto add_vector = [&](Vector<T>* sums, int64_t term) {
    add_terms(sums, [&](const T* row) { return Vector<T>::load_unaligned(row + term); });
  };

  Vector<T> sums[dot_sums];
  unrolled<dot_sums>([&](int i) { sums[i] = T{0}; });
  int64_t term = 0;
  if constexpr (constexpr int ways = dot_sums / count; ways > 1) {
    // Too few products to keep the FMA units busy, so each is summed several ways at once.
    if (dots.k >= ways * lanes<T>) {
      for (; term + ways * lanes<T> <= dots.k; term += ways * lanes<T>) {
        unrolled<ways>([&](int way) { add_vector(sums + way * count, term + way * lanes<T>); });
      }
      unrolled<dot_sums - count>([&](int i) { sums[i % count] += sums[count + i]; });
    }
  }
  for (; term + lanes<T> <= dots.k; term += lanes<T>) add_vector(sums, term);
  if (term < dots.k) {
    add_terms(sums, [&](const T* row) { return load_partial(row + term, dots.k - term); });
  }

  T results[larger(count, lanes<T>)];
  sum_lanes<count>(sums, results);
  T* out = dots.out + first_many * dots.out_many_stride + first_few * dots.out_few_stride;
  if (!accumulate && dots.out_many_stride == Few && (Few == 1 || dots.out_few_stride == 1)) {
    std::memcpy(out, results, count * sizeof(T));
    return;
  }
  unrolled<count>([&](int i) {
    T& element = out[i / Few * dots.out_many_stride + i % Few * dots.out_few_stride];
    element = accumulate ? element + results[i] : results[i];
  });
}

/// Multiplies a range of `many` by `Few` rows of `few`. All rows are contiguous.
template <int Few, class T>
[[gnu::noinline]] void sweep_dots(const Dots<T>& dots, int64_t begin, int64_t end,
                                  int64_t first_few, bool accumulate) {
  constexpr int step = dot_sums / Few;
  for (; begin + step <= end; begin += step) {
    fill_dots<step, Few>(dots, begin, first_few, accumulate);
  }
  for (; begin < end; ++begin) fill_dots<1, Few>(dots, begin, first_few, accumulate);
}

/// Multiplies a range of `many` by all of `few`.
template <class T>
[[gnu::always_inline]] inline void multiply_rows(const Dots<T>& dots, int64_t begin, int64_t end,
                                                 bool accumulate) {
  int64_t few = 0;
  for (; few + 4 <= dots.few_count; few += 4) sweep_dots<4>(dots, begin, end, few, accumulate);
  if (dots.few_count & 2) sweep_dots<2>(dots, begin, end, few, accumulate);
  if (dots.few_count & 1) sweep_dots<1>(dots, begin, end, dots.few_count - 1, accumulate);
}

/// Terms summed in one pass. It bounds the scratch, and the rounding error of one running sum.
inline constexpr int64_t dot_terms = 4096;

/// Rows of `many` stay in L2 while the groups of `few` take their turns.
inline constexpr int64_t dot_block_bytes = 64 << 10;

/// About 20 us of reading, like a thread's least share of tiles.
inline constexpr int64_t dot_task_bytes = 512 << 10;

template <class T>
[[gnu::noinline]] void multiply_dots_in_blocks(const Dots<T>& dots) {
  const int64_t terms = smaller(dots.k, dot_terms);
  const int64_t row_bytes = terms * sizeof(T);
  // Whole groups of rows, so that each is summed the same way wherever the cuts fall.
  const int64_t block = round_up(divide_up(dot_block_bytes, row_bytes), dot_sums);
  const int64_t grain =
      round_up(divide_up(dot_task_bytes / divide_up(dots.few_count, 4), row_bytes), block);
  const bool pack = dots.few.column_stride != 1;
  const Scratch scratch(pack ? dots.few_count * row_bytes : 0);
  for (int64_t term = 0; term < dots.k; term += terms) {
    Dots<T> slice = dots;
    slice.k = smaller(terms, dots.k - term);
    slice.many = dots.many.from(0, term);
    slice.few = dots.few.from(0, term);
    if (pack) {
      copy_block(slice.few, slice.few_count, slice.k, scratch.as<T>(), slice.k);
      slice.few = {scratch.as<T>(), slice.k, 1};
    }
    parallel_ranges(dots.many_count, grain, [&](int64_t begin, int64_t end) {
      for (; begin < end; begin += block) {
        multiply_rows(slice, begin, smaller(begin + block, end), term > 0);
      }
    });
  }
}

/// The rows of `many` must be contiguous.
template <class T>
[[gnu::always_inline]] inline void multiply_by_dots(const Dots<T>& dots) {
  if (dots.few.column_stride == 1 && dots.k <= dot_terms &&
      dots.many_count * dots.k * int64_t{sizeof(T)} <= dot_block_bytes) {
    return multiply_rows(dots, 0, dots.many_count, false);
  }
  multiply_dots_in_blocks(dots);
}

}  // namespace jiffy::kernels::JIFFY_ISA
