// Transposing small squares in registers.
#pragma once

#include "backend/cpu/kernels/simd.h"

namespace jiffy::kernels::JIFFY_ISA {

/// A square whose rows are 16 bytes. Wider vectors gain nothing: their shuffles cross halves
/// slowly.
template <class T>
struct Square {
  static constexpr int side = 16 / sizeof(T);
  using Row = xsimd::make_sized_batch_t<T, side>;

  [[gnu::always_inline]] void load(const T* from, int64_t stride) {
#pragma GCC unroll 16
    for (int i = 0; i < side; ++i) rows[i] = Row::load_unaligned(from + i * stride);
  }

  [[gnu::always_inline]] void store(T* to, int64_t stride) const {
#pragma GCC unroll 16
    for (int i = 0; i < side; ++i) rows[i].store_unaligned(to + i * stride);
  }

  /// Each perfect shuffle rotates the bits of an element's position by one.
  [[gnu::always_inline]] void transpose() {
#pragma GCC unroll 4
    for (int round = 1; round < side; round *= 2) {
      const Square old = *this;
#pragma GCC unroll 8
      for (int i = 0; i < side / 2; ++i) {
        rows[2 * i] = xsimd::zip_lo(old.rows[i], old.rows[i + side / 2]);
        rows[2 * i + 1] = xsimd::zip_hi(old.rows[i], old.rows[i + side / 2]);
      }
    }
  }

  Row rows[side];
};

}  // namespace jiffy::kernels::JIFFY_ISA
