// Cuts a matrix product into blocks for the caches and into shares for the threads.
//
// The constants were measured in float32 on Zen 3 with AVX2 (32 KiB of L1, 512 KiB of L2).
#pragma once

#include <cstdint>

#include "backend/cpu/kernels/matmul_matrix.h"
#include "backend/cpu/kernels/matmul_panels.h"
#include "backend/cpu/kernels/matmul_tiles.h"
#include "core/parallel.h"
#include "core/scratch.h"

namespace jiffy::kernels::JIFFY_ISA {

// A block of `b` stays in L2. Halving or doubling its terms, or halving its bytes or the rows of
// `a` that meet it at a time, moves 1024^3 by 4% at most. Twice the terms are up to 4% faster, but
// the narrower block would pack `a` twice as often, where that is needed.
inline constexpr int64_t block_terms = 256;
inline constexpr int64_t block_bytes = 256 << 10;
inline constexpr int64_t block_rows = 8 * tile_rows;

/// An operand that spans no more than this stays in L1 wherever it lies, and is not worth packing.
inline constexpr int64_t cached_bytes = 32 << 10;

/// Packing a row-major `b` cost 24 rows of `a` up to 25%, and saved 32 rows up to 12%.
inline constexpr int64_t few_rows = 24;

/// Fewer columns do not repay packing a column-major `a`.
inline constexpr int64_t least_columns_to_pack_a = 64;

/// How a product is blocked. `terms` decides the bits, so this follows from the whole problem and
/// never from a thread's share.
struct Blocking {
  int64_t terms;
  int64_t columns;
  bool pack_a;
  bool pack_b;
};

/// The size of the fewest equal parts of `size` that are each at most `limit`.
constexpr int64_t equal_part(int64_t size, int64_t limit) {
  return size <= limit ? size : divide_up(size, divide_up(size, limit));
}

template <class T>
Blocking choose_blocking(const Product<T>& product) {
  constexpr int64_t size = sizeof(T);
  const auto& [m, n, k, a, b, out, out_stride] = product;
  const int64_t terms = equal_part(k, a.column_stride == 1 ? 2 * block_terms : block_terms);
  const bool b_in_place = b.column_stride == 1 && m <= few_rows;
  if (b_in_place && n * size >= 1024 && k > block_bytes / size / n) {
    // `b` comes from beyond L2 and is barely reused, so read it as the prefetcher likes: a few long
    // rows at a time. Eight were 15% faster than 16 for one row of `a`, and 15% slower for 24.
    return {m <= 2 ? 8 : 16, block_bytes / size / m, false, false};
  }
  // The slack keeps a size just over a multiple of the block from taking one more block.
  const int64_t columns = (block_bytes + block_bytes / 8) / size / terms;
  const bool pack_a =
      a.column_stride != 1 && n >= least_columns_to_pack_a && m * terms * size > cached_bytes;
  // Up to 128^3, reading twice as much from L2 was 5% faster than packing it on each thread.
  const int64_t unpacked_bytes = m <= 256 ? 2 * cached_bytes : cached_bytes;
  const bool b_cached =
      b.column_stride == 1 && larger(n, b.row_stride) * terms * size <= unpacked_bytes;
  return {terms, columns, pack_a, !b_in_place && !b_cached};
}

/// One thread's share, which is about `blocking.columns` wide at most.
template <class T>
void multiply_share(const Product<T>& share, const Blocking& blocking) {
  const int vectors = tile_vectors(share.m);
  const int64_t width = vectors * lanes<T>;
  const int64_t b_size = blocking.pack_b ? blocking.terms * round_up(share.n, width) : 0;
  const int64_t a_size = blocking.pack_a ? blocking.terms * block_rows : 0;
  const Scratch scratch((b_size + a_size) * sizeof(T));
  T* const panels = scratch.as<T>();
  T* const packed_a = panels + b_size;
  for (int64_t term = 0; term < share.k; term += blocking.terms) {
    Product<T> slice = share.terms(term, blocking.terms);
    if (blocking.pack_b) {
      pack_panels(slice.b, slice.k, slice.n, panels, width);
      slice.b = {panels, width, slice.k};
    }
    for (int64_t row = 0; row < slice.m; row += block_rows) {
      Product<T> block = slice.part(row, block_rows, 0, slice.n);
      if (blocking.pack_a) {
        copy_block(block.a, block.m, block.k, packed_a, block.k);
        block.a = {packed_a, block.k, 1};
      }
      multiply_block<T, true>(block, vectors, term > 0);
    }
  }
}

/// The fewest float32 multiplications that repay a thread, about 11 us. With operands fresh from
/// the caller, a second thread took 128^3 from 47 us to 30 at best and 35-47 in the median. It took
/// 96^3 from 20 us to 14 on a quiet machine, but to 34 on a busy one.
inline constexpr double work_per_thread = 1 << 19;

/// A product's cost in units of `work_per_thread`. Moving an element counts as 8 multiplications.
template <class T>
double threads_repaid(const Product<T>& product) {
  const double moved = static_cast<double>(product.m * product.n) +
                       static_cast<double>(product.m + product.n) * static_cast<double>(product.k);
  return (product.work() + 8 * moved) * (sizeof(T) / 4.0) / work_per_thread;
}

/// Whether `b` is the transpose of `a`, and large enough for that to matter.
template <class T>
bool is_symmetric(const Product<T>& product) {
  const auto& [m, n, k, a, b, out, out_stride] = product;
  return a.data == b.data && m == n && a.row_stride == b.column_stride &&
         a.column_stride == b.row_stride && n >= 64 && k >= 32;
}

/// Multiplies strips of columns down to the diagonal, and mirrors them. The bits are those of the
/// whole product.
template <class T>
void multiply_symmetric(const Product<T>& product, Blocking blocking, int64_t threads) {
  const int64_t n = product.n;
  const int64_t wanted = larger(8, round_up(divide_up(n, blocking.columns), 2));
  const int64_t columns = round_up(divide_up(n, wanted), tile_vectors(tile_rows) * lanes<T>);
  const int64_t strips = divide_up(n, columns);
  blocking.pack_a &= columns >= least_columns_to_pack_a;
  const auto fill = [&](int64_t strip, int64_t part, int64_t parts) {
    const int64_t end = n - strip * columns;  // The narrow strip is the shortest.
    const int64_t column = larger(end - columns, 0);
    const int64_t first = end * part / parts;
    const int64_t last = end * (part + 1) / parts;
    if (first == last) return;
    const Product<T> share = product.part(first, last - first, column, end - column);
    multiply_share(share, blocking);
    if (first >= column) return;
    copy_block<T>({share.out, 1, share.out_stride}, share.n, smaller(last, column) - first,
                  product.out + column * product.out_stride + first, product.out_stride);
  };
  // A share is the same part of a long strip and of a short one.
  const int64_t pairs = divide_up(strips, 2);
  int64_t parts = 1;
  while (pairs * parts % threads != 0 && pairs * parts < 8 * threads) ++parts;
  parallel_ranges(pairs * parts, threads > 1 ? 1 : pairs, [&](int64_t share, int64_t end) {
    for (; share < end; ++share) {
      const int64_t strip = share % pairs;
      fill(strip, share / pairs, parts);
      if (const int64_t other = 2 * pairs - 1 - strip; other < strips)
        fill(other, share / pairs, parts);
    }
  });
}

template <class T>
[[gnu::noinline]] void multiply_in_blocks(const Product<T>& product, bool may_share) {
  const Blocking blocking = choose_blocking(product);
  const double repaid = may_share ? threads_repaid(product) : 0;
  const int64_t threads =
      repaid < thread_count() ? larger(1, static_cast<int64_t>(repaid)) : thread_count();
  if (is_symmetric(product)) return multiply_symmetric(product, blocking, threads);
  if (threads == 1 && product.n <= blocking.columns) return multiply_share(product, blocking);

  // Each share packs for itself, so no thread waits for another, and fewer shares pack less. Only
  // a long product takes several for each thread, in case one thread is held up.
  constexpr int64_t spare_shares = 4;
  const bool is_long = threads > 1 && product.m > few_rows && repaid >= 256.0 * threads;
  const auto is_balanced = [&](int64_t shares) {
    if (shares >= 4 * spare_shares * threads) return true;
    return shares % threads == 0 && (!is_long || shares >= spare_shares * threads);
  };
  int64_t row_parts = 1;
  int64_t column_parts = divide_up(product.n, blocking.columns);
  while (!is_balanced(row_parts * column_parts)) {
    // Near-square shares read the least. Cutting rows was 5% faster than columns at 128^3.
    ++(2 * product.m / row_parts > product.n / column_parts ? row_parts : column_parts);
  }

  const int64_t rows = divide_up(product.m, row_parts);
  const int64_t columns =
      round_up(divide_up(product.n, column_parts), tile_vectors(rows) * lanes<T>);
  row_parts = divide_up(product.m, rows);
  const int64_t shares = row_parts * divide_up(product.n, columns);
  parallel_ranges(shares, threads > 1 ? 1 : shares, [&](int64_t share, int64_t end) {
    for (; share < end; ++share) {
      multiply_share(
          product.part(share % row_parts * rows, rows, share / row_parts * columns, columns),
          blocking);
    }
  });
}

/// A product whose `b` fits in this, its rows padded to whole vectors, needs no blocking.
inline constexpr int64_t small_bytes = cached_bytes / 2;

template <class T>
[[gnu::noinline]] void pack_and_multiply_small(const Product<T>& product) {
  const auto& [m, n, k, a, b, out, out_stride] = product;
  alignas(64) T packed[small_bytes / sizeof(T)];
  const int64_t stride = round_up(n, lanes<T>);
  copy_block(b, k, n, packed, stride);
  multiply_block<T>({m, n, k, a, {packed, stride, 1}, out, out_stride}, tile_vectors(m), false);
}

/// Any product, by tiles. A small one skips the planning, which would take longer than 8^3 does.
template <class T>
[[gnu::always_inline]] inline void multiply_by_tiles(const Product<T>& product,
                                                     bool may_share = true) {
  const bool is_small =
      product.m <= 128 && product.k <= block_terms &&
      round_up(product.n, lanes<T>) * product.k * int64_t{sizeof(T)} <= small_bytes;
  if (!is_small) return multiply_in_blocks(product, may_share);
  if (product.b.column_stride != 1) return pack_and_multiply_small(product);
  multiply_block(product, tile_vectors(product.m), false);
}

}  // namespace jiffy::kernels::JIFFY_ISA
