// Vector types for the instruction set being built.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/isa.h"

// xsimd's wide kernels fall back on its narrow ones, which would then be compiled with wide
// instructions under a shared name. Renaming its namespace keeps each set's copies apart.
#define JIFFY_JOIN_NAMES(a, b) a##b
#define JIFFY_XSIMD_NAME(isa) JIFFY_JOIN_NAMES(xsimd_, isa)
#define xsimd JIFFY_XSIMD_NAME(JIFFY_ISA)
#pragma GCC diagnostic push
#ifndef __clang__  // GCC 12 warns of the undefined vectors in its own AVX-512 headers.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <xsimd/xsimd.hpp>
#pragma GCC diagnostic pop

namespace jiffy::kernels::JIFFY_ISA {

/// Not `std::min`, whose one copy the instruction sets would share.
constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

/// The widest vector of `T`.
template <class T>
using Vector = xsimd::batch<T>;

template <class T>
inline constexpr int64_t lanes = Vector<T>::size;

#if defined(__AVX2__) && !defined(__AVX512F__)
/// All bits set in the first `count` lanes of `T`.
template <class T>
[[gnu::always_inline]] inline __m256i first_lanes(int64_t count) {
  const auto words = static_cast<int>(count * static_cast<int64_t>(sizeof(T) / 4));
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(words), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif

/// Loads `count` floats or doubles, at most a vector's worth, with zeros in the other lanes.
/// It touches no memory beyond them.
template <class T>
[[gnu::always_inline]] inline Vector<T> load_partial(const T* from, int64_t count) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return _mm512_maskz_loadu_ps((1U << count) - 1, from);
  if constexpr (sizeof(T) == 8) return _mm512_maskz_loadu_pd((1U << count) - 1, from);
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) return _mm256_maskload_ps(from, first_lanes<T>(count));
  if constexpr (sizeof(T) == 8) return _mm256_maskload_pd(from, first_lanes<T>(count));
#else
  T padded[lanes<T>] = {};
  for (int64_t i = 0; i < lanes<T>; ++i) {
    if (i < count) padded[i] = from[i];
  }
  return Vector<T>::load_unaligned(padded);
#endif
}

/// Stores the first `count` lanes.
template <class T>
[[gnu::always_inline]] inline void store_partial(T* to, Vector<T> value, int64_t count) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) _mm512_mask_storeu_ps(to, (1U << count) - 1, value);
  if constexpr (sizeof(T) == 8) _mm512_mask_storeu_pd(to, (1U << count) - 1, value);
#else
  // AVX2's masked store is microcoded on AMD processors, and slower than this.
  T padded[lanes<T>];
  value.store_unaligned(padded);
  const T* from = padded;
#pragma GCC unroll 8
  for (int64_t piece = lanes<T>; piece > 0; piece /= 2) {  // one for each set bit of `count`
    if ((count & piece) == 0) continue;
    std::memcpy(to, from, piece * sizeof(T));
    to += piece;
    from += piece;
  }
#endif
}

}  // namespace jiffy::kernels::JIFFY_ISA
