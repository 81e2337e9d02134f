// Bitonic sorting networks for what fits in L1. Their time does not depend on the words.
//
// The words stand in a matrix with a vector for each row, and are sorted column by column. Nearly
// every comparison is then between whole vectors, and needs no shuffle: 49 of the 55 stages for
// 1024 words in 8 lanes.
#pragma once

#include "backend/cpu/kernels/sort_lanes.h"
#include "backend/cpu/kernels/sort_pairs.h"

namespace jiffy::kernels::JIFFY_ISA::sorting {

template <class Word>
class Network {
  using L = Lanes<Word>;
  using Vector = typename L::Vector;
  static constexpr int lanes = L::size;

 public:
  /// In vectors. A network's cost per word grows with each doubling, and here it passes a split's.
  static constexpr int64_t most_rows = L::has_minimum ? 256 : 128;

  static void sort(const Word* from, Word* to, int64_t count) {
    Vector sorted[most_rows];
    Vector spare[most_rows];
    sort_into(from, count, sorted, spare);
    const int64_t whole = count / lanes;
    for (int64_t i = 0; i < whole; ++i) L::store(to + i * lanes, sorted[i]);
    for (int i = 0; i < count % lanes; ++i) to[whole * lanes + i] = L::to_word(sorted[whole][i]);
  }

  /// Each lane takes a row. The last group overlaps the one before it.
  static void sort_side_by_side(Word* words, int64_t rows, int64_t length) {
    Vector matrix[most_rows];
    const int64_t height = length <= 4 ? 4 : length <= 8 ? 8 : padded(length);
    pad(matrix, length, height);  // It stays in place, since it is the greatest.
    for (int64_t row = 0; row < rows; row += lanes) {
      Word* group = words + (row + lanes <= rows ? row : rows - lanes) * length;
      load_as_columns(group, length, matrix);
      if (height == 4) {
        sort_in_registers<4>(matrix);
      } else if (height == 8) {
        sort_in_registers<8>(matrix);
      } else {
        sort_columns(matrix, length);
      }
      store_columns(matrix, length, group);
    }
  }

 private:
  static constexpr int least_rows = 16;

  static int64_t padded(int64_t rows) {
    return rows <= least_rows ? least_rows : int64_t{2} << (63 - __builtin_clzll(rows - 1));
  }

  static void pad(Vector* matrix, int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) matrix[i] = Vector{} + L::highest;
  }

  [[gnu::noinline]] static void load_as_columns(const Word* from, int64_t length, Vector* matrix) {
    if (length < lanes) {
      for (int64_t i = 0; i < length; ++i) {
        Vector column = {};
#pragma GCC unroll 8
        for (int j = 0; j < lanes; ++j) column[j] = from[j * length + i];
        matrix[i] = column ^ L::lowest;
      }
      return;
    }
    for (int64_t next = 0; next < length; next += lanes) {
      const int64_t i = next + lanes <= length ? next : length - lanes;
      Vector square[lanes];
#pragma GCC unroll 8
      for (int j = 0; j < lanes; ++j) square[j] = L::load(from + j * length + i);
      L::transpose(square);
#pragma GCC unroll 8
      for (int j = 0; j < lanes; ++j) matrix[i + j] = square[j];
    }
  }

  // With `AsLanes` they stay signed.
  template <bool AsLanes = false>
  [[gnu::noinline]] static void store_columns(const Vector* matrix, int64_t length, Word* to) {
    if (!AsLanes && length < lanes) {
      for (int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 8
        for (int j = 0; j < lanes; ++j) to[j * length + i] = L::to_word(matrix[i][j]);
      }
      return;
    }
    for (int64_t next = 0; next < length; next += lanes) {
      const int64_t i = next + lanes <= length ? next : length - lanes;
      Vector square[lanes];
#pragma GCC unroll 8
      for (int j = 0; j < lanes; ++j) square[j] = matrix[i + j];
      L::transpose(square);
#pragma GCC unroll 8
      for (int j = 0; j < lanes; ++j) {
        L::store_bits(to + j * length + i, AsLanes ? square[j] : square[j] ^ L::lowest);
      }
    }
  }

  template <int Rows>
  [[gnu::noinline]] static void sort_in_registers(Vector* matrix) {
    static constexpr order::Pairs pairs = order::pairs_for(Rows);
    Vector held[Rows];
#pragma GCC unroll 16
    for (int i = 0; i < Rows; ++i) held[i] = matrix[i];
#pragma GCC unroll 64
    for (int i = 0; i < pairs.size; ++i) L::order(held[pairs.first[i]], held[pairs.second[i]]);
#pragma GCC unroll 16
    for (int i = 0; i < Rows; ++i) matrix[i] = held[i];
  }

  // The comparisons at `Gap` and each smaller power of two. One half is finished before the other,
  // which frees its registers.
  template <int Gap>
  [[gnu::always_inline]] static void halve(Vector* held) {
    if constexpr (Gap > 0) {
#pragma GCC unroll 8
      for (int i = 0; i < Gap; ++i) L::order(held[i], held[i + Gap]);
      halve<Gap / 2>(held);
      halve<Gap / 2>(held + Gap);
    }
  }

  // The first log2(`Ways`) stages of merging each block of `block` rows that starts before `rows`.
  // With `Mirrors` its halves are sorted, and are compared from the ends inwards. Otherwise it is
  // bitonic.
  template <int Ways, bool Mirrors>
  [[gnu::noinline]] static void merge_pass(Vector* matrix, int64_t rows, int64_t block) {
    constexpr int half = Ways / 2;
    const int64_t stride = block / Ways;
    for (int64_t start = 0; start < rows; start += block) {
      for (int64_t j = 0; j < stride; ++j) {
        Vector* lower = matrix + start + j;
        Vector* upper = matrix + start + block / 2 + (Mirrors ? stride - 1 - j : j);
        Vector held[Ways];
#pragma GCC unroll 8
        for (int i = 0; i < half; ++i) {
          const int partner = Mirrors ? half - 1 - i : i;
          held[i] = lower[i * stride];
          held[half + partner] = upper[partner * stride];
          L::order(held[i], held[half + partner]);
        }
        halve<half / 2>(held);
#pragma GCC unroll 8
        for (int i = 0; i < half; ++i) lower[i * stride] = held[i];
        halve<half / 2>(held + half);
#pragma GCC unroll 8
        for (int i = 0; i < half; ++i) upper[i * stride] = held[half + i];
      }
    }
  }

  // Sorts the bitonic columns of each block.
  static void clean_columns(Vector* matrix, int64_t rows, int64_t block) {
    for (; block > 16; block /= 8) merge_pass<8, false>(matrix, rows, block);
    if (block == 16) return merge_pass<16, false>(matrix, rows, block);
    if (block == 8) return merge_pass<8, false>(matrix, rows, block);
    merge_pass<4, false>(matrix, rows, block);
  }

  // From `rows` up to `padded(rows)` there is only padding.
  static void sort_columns(Vector* matrix, int64_t rows) {
    for (int64_t i = 0; i < rows; i += least_rows) sort_in_registers<least_rows>(matrix + i);
    for (int64_t block = 2 * least_rows; block / 2 < rows; block *= 2) {
      merge_pass<8, true>(matrix, rows - block / 2, block);
      clean_columns(matrix, rows, block / 8);
    }
  }

  // The comparisons of lanes at `Gap` and each smaller power of two.
  template <int Gap>
  [[gnu::always_inline]] static Vector halve_lanes(Vector x) {
    if constexpr (Gap == 0) {
      return x;
    } else {
      Vector partner = L::template exchange<Gap>(x);
      L::template order<Gap>(x, partner);
      return halve_lanes<Gap / 2>(x);
    }
  }

  // Merges sorted runs of `Width` / 2 columns in pairs, and so on until one run is left.
  template <int Width>
  static void merge_columns(Vector* matrix, int64_t rows) {
    for (Vector *top = matrix, *bottom = matrix + rows - 1; top < bottom; ++top, --bottom) {
      Vector a = *top;
      Vector b = L::template exchange<Width - 1>(*bottom);
      L::template order<Width / 2>(a, b);
      *top = halve_lanes<Width / 4>(a);
      *bottom = halve_lanes<Width / 4>(L::template exchange<Width - 1>(b));
    }
    clean_columns(matrix, rows, rows);
    if constexpr (Width < lanes) merge_columns<2 * Width>(matrix, rows);
  }

  // Sorts words that are bitonic in the order of their addresses.
  [[gnu::noinline]] static void clean_rows(Vector* matrix, int64_t rows) {
    clean_columns(matrix, rows, rows);
    for (int64_t i = 0; i < rows; ++i) matrix[i] = halve_lanes<lanes / 2>(matrix[i]);
  }

  // Returns how many vectors it wrote, the padding included.
  [[gnu::noinline]] static int64_t sort_into(const Word* from, int64_t count, Vector* sorted,
                                             Vector* spare) {
    const int64_t rows = count <= 8 * int64_t{lanes} ? 8 : padded((count + lanes - 1) / lanes);
    const int64_t half = rows / 2;
    if (rows > 4 * least_rows && count <= rows * lanes * 3 / 4) {
      // Too much would be padding, so the words beyond a power of two are merged in afterwards.
      // That measured slower than padding up to 64 rows, and 30% faster for 600 words in 128.
      sort_into(from, half * lanes, sorted, spare);
      Vector* rest = sorted + half;
      const int64_t written = sort_into(from + half * lanes, count - half * lanes, rest, spare);
      const int64_t rest_rows = padded(written);
      pad(rest, written, rest_rows);
      for (int64_t i = 0; i < rest_rows; ++i) {
        Vector mirrored = L::template exchange<lanes - 1>(rest[i]);
        L::order(rest[-1 - i], mirrored);
        rest[i] = L::template exchange<lanes - 1>(mirrored);
      }
      clean_rows(sorted, half);
      clean_rows(rest, rest_rows);
      return half + rest_rows;
    }
    const int64_t whole = count / lanes;
    for (int64_t i = 0; i < whole; ++i) spare[i] = L::load(from + i * lanes);
    pad(spare, whole, rows);
    for (int i = 0; i < count % lanes; ++i) spare[whole][i] = L::to_lane(from[whole * lanes + i]);
    rows == 8 ? sort_in_registers<8>(spare) : sort_columns(spare, (count + lanes - 1) / lanes);
    merge_columns<2>(spare, rows);
    store_columns<true>(spare, rows, reinterpret_cast<Word*>(sorted));
    return rows;
  }
};

}  // namespace jiffy::kernels::JIFFY_ISA::sorting
