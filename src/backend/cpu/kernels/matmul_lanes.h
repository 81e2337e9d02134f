// Moves between the lanes of vectors, at any width: transposes and horizontal sums.
//
// Shuffles are cheap within a chunk of 128 bits and dear across chunks, so both keep within chunks
// as far as they can. (xsimd transposes 512-bit vectors one element at a time.)
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#include "backend/cpu/kernels/simd.h"

namespace jiffy::kernels::JIFFY_ISA {

template <class T>
inline constexpr int64_t chunk_lanes = 16 / sizeof(T);

/// Calls `body(0)` to `body(Count - 1)` with no loop, so that arrays it indexes stay in registers.
template <int Count, class Body>
[[gnu::always_inline]] inline void unrolled(const Body& body) {
#pragma GCC unroll 16
  for (int i = 0; i < Count; ++i) body(i);
}

/// Where `unzip` finds `lane`, counting through its first operand and then its second.
constexpr int unzip_source(int lane, int unit, int group, int parity, int width) {
  const int position = (lane % group / unit * 2 + parity) * unit + lane % unit;
  return position / group * width + lane / group * group + position % group;
}

/// Within each `Group` of lanes, the even (`Parity` 0) or odd runs of `Unit` lanes of `x`, followed
/// by those of `y`.
template <int Unit, int Group, int Parity, class T>
[[gnu::always_inline]] inline Vector<T> unzip(Vector<T> x, Vector<T> y) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>)->Vector<T> {
#ifdef __clang__
    return __builtin_shufflevector(x.data, y.data,
                                   unzip_source(Lane, Unit, Group, Parity, lanes<T>)...);
#else
    using Indices = decltype(x.data < y.data);
    return __builtin_shuffle(x.data, y.data,
                             Indices{unzip_source(Lane, Unit, Group, Parity, lanes<T>)...});
#endif
  }
  (std::make_integer_sequence<int, lanes<T>>{});
}

/// Fills a vector with chunks that lie `stride` elements apart.
template <class T>
[[gnu::always_inline]] inline Vector<T> load_chunks(const T* from, int64_t stride) {
  Vector<T> vector;
#if defined(__AVX2__)
  const auto chunk = [&](int i) {
    return _mm_loadu_ps(reinterpret_cast<const float*>(from + i * stride));
  };
#if defined(__AVX512F__)
  __m512 chunks = _mm512_insertf32x4(_mm512_castps128_ps512(chunk(0)), chunk(1), 1);
  chunks = _mm512_insertf32x4(_mm512_insertf32x4(chunks, chunk(2), 2), chunk(3), 3);
#else
  const __m256 chunks = _mm256_set_m128(chunk(1), chunk(0));
#endif
  std::memcpy(&vector.data, &chunks, sizeof chunks);
#else
  for (int64_t i = 0; i < lanes<T> / chunk_lanes<T>; ++i) {
    std::memcpy(reinterpret_cast<char*>(&vector.data) + 16 * i, from + i * stride, 16);
  }
#endif
  return vector;
}

/// Transposes `lanes` rows of one chunk each into `chunk_lanes` rows of one vector each.
template <class T>
[[gnu::always_inline]] inline void transpose_chunks(const T* from, int64_t from_stride, T* to,
                                                    int64_t to_stride) {
  constexpr int size = chunk_lanes<T>;
  Vector<T> rows[size];
  unrolled<size>([&](int i) { rows[i] = load_chunks(from + i * from_stride, size * from_stride); });
  for (int done = 1; done < size; done *= 2) {
    Vector<T> next[size];
    unrolled<size / 2>([&](int i) {
      next[i] = unzip<1, size, 0>(rows[2 * i], rows[2 * i + 1]);
      next[size / 2 + i] = unzip<1, size, 1>(rows[2 * i], rows[2 * i + 1]);
    });
    unrolled<size>([&](int i) { rows[i] = next[i]; });
  }
  unrolled<size>([&](int i) { rows[i].store_unaligned(to + i * to_stride); });
}

/// Sets `sums[i]` to the sum of the lanes of `vectors[i]`. `Count` is a power of two.
template <int Count, int Summed = 1, class T>
[[gnu::always_inline]] inline void sum_lanes(const Vector<T>* vectors, T* sums) {
  if constexpr (Summed == lanes<T>) {
    unrolled<Count>([&](int i) { vectors[i].store_unaligned(sums + i * lanes<T>); });
  } else {
    constexpr int unit = Summed < chunk_lanes<T> ? 1 : chunk_lanes<T>;
    constexpr int group = Summed < chunk_lanes<T> ? chunk_lanes<T> : lanes<T>;
    constexpr int pair_count = (Count + 1) / 2;
    Vector<T> pairs[pair_count];
    unrolled<pair_count>([&](int i) {
      const Vector<T> x = vectors[2 * i];
      const Vector<T> y = vectors[(2 * i + 1) % Count];
      pairs[i] = unzip<unit, group, 0>(x, y) + unzip<unit, group, 1>(x, y);
    });
    sum_lanes<pair_count, 2 * Summed>(pairs, sums);
  }
}

}  // namespace jiffy::kernels::JIFFY_ISA
