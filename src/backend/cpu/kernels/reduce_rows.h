// Reducing one contiguous row of floats, and walking over the lanes of a problem.
#pragma once

#include "backend/cpu/kernels/reduce.h"
#include "backend/cpu/kernels/simd.h"

namespace jiffy::kernels::JIFFY_ISA {

/// True in the lanes from `first` on.
template <class T>
[[gnu::always_inline]] inline xsimd::batch_bool<T> lanes_from(int64_t first) {
  alignas(64) static constexpr T positions[] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                8, 9, 10, 11, 12, 13, 14, 15};
  return Vector<T>::load_aligned(positions) >= static_cast<T>(static_cast<int>(first));
}

/// True where either is NaN. On x86 that is one instruction.
template <class T>
[[gnu::always_inline]] inline xsimd::batch_bool<T> unordered(Vector<T> a, Vector<T> b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return _mm256_cmp_ps(a, b, _CMP_UNORD_Q);
  if constexpr (sizeof(T) == 8) return _mm256_cmp_pd(a, b, _CMP_UNORD_Q);
#else
  return (a != a) | (b != b);
#endif
}

/// Combines the lanes by halves. `combine` takes vectors of any width.
template <class T, class Combine>
[[gnu::always_inline]] inline T across_lanes(Vector<T> x, const Combine& combine) {
  using Quarter = xsimd::make_sized_batch_t<T, 16 / sizeof(T)>;
  alignas(64) T parts[lanes<T>];
  x.store_aligned(parts);
  Quarter total = Quarter::load_aligned(parts);
#pragma GCC unroll 4
  for (int64_t i = Quarter::size; i < lanes<T>; i += Quarter::size) {
    total = combine(total, Quarter::load_aligned(parts + i));
  }
  if constexpr (sizeof(T) == 4) {
    total = combine(xsimd::zip_lo(total, total), xsimd::zip_hi(total, total));
  }
  return combine(total, xsimd::zip_hi(total, total)).first();
}

template <class T>
[[gnu::always_inline]] inline T sum_of_lanes(Vector<T> x) {
  return across_lanes<T>(x, [](auto a, auto b) { return a + b; });
}

/// The largest or the least, or NaN if there is one.
template <bool Largest, class T>
[[gnu::always_inline]] inline T extreme_of_row(const T* in, int64_t length) {
  if (length < lanes<T>) {  // Written so that it takes no branch on the values.
    T best = in[0];
    bool has_nan = best != best;
    for (int64_t i = 1; i < length; ++i) {
      best = (Largest ? in[i] > best : in[i] < best) ? in[i] : best;
      has_nan |= in[i] != in[i];
    }
    return has_nan ? static_cast<T>(__builtin_nan("")) : best;
  }
  const auto pick = [](auto a, auto b) { return Largest ? xsimd::max(a, b) : xsimd::min(a, b); };
  const auto at = [&](int64_t i) { return Vector<T>::load_unaligned(in + i); };
  // Elements that are seen twice do no harm, so the tail is a whole vector.
  Vector<T> best = at(length - lanes<T>);
  auto has_nan = best != best;
  int64_t i = 0;
  for (; i + 4 * lanes<T> <= length; i += 4 * lanes<T>) {
    const Vector<T> a = at(i), b = at(i + lanes<T>);
    const Vector<T> c = at(i + 2 * lanes<T>), d = at(i + 3 * lanes<T>);
    best = pick(best, pick(pick(a, b), pick(c, d)));
    has_nan = has_nan | (unordered<T>(a, b) | unordered<T>(c, d));
  }
  for (; i + lanes<T> < length; i += lanes<T>) {
    best = pick(best, at(i));
    has_nan = has_nan | (at(i) != at(i));
  }
  return xsimd::any(has_nan) ? static_cast<T>(__builtin_nan("")) : across_lanes<T>(best, pick);
}

/// Calls `row(to, from)` for each contiguous row, or else `strip(to, from, width)` for each strip.
/// The first two are offsets into the output and the input.
template <class Row, class Strip>
[[gnu::always_inline]] inline void for_each_lane(const ReduceProblem problem, const Row& row,
                                                 const Strip& strip) {
  if (problem.inner == 1 && problem.in_length_stride == 1) {
    for (int64_t o = 0; o < problem.outer; ++o) {
      row(o * problem.out_outer_stride, o * problem.in_outer_stride);
    }
    return;
  }
  for (int64_t o = 0; o < problem.outer; ++o) {
    for (int64_t j = 0; j < problem.inner; j += strip_width) {
      strip(o * problem.out_outer_stride + j, o * problem.in_outer_stride + j,
            smaller(strip_width, problem.inner - j));
    }
  }
}

}  // namespace jiffy::kernels::JIFFY_ISA
