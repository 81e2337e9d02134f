// Sorting and selecting unsigned integers: what every ordering of every dtype comes to.
//
// `Word` and `Key` are uint32_t or uint64_t. Long rows use the thread pool.
#pragma once

#include <cstdint>

#include "backend/cpu/kernels/sort.h"
#include "backend/cpu/kernels/table.h"

namespace jiffy::kernels::order {

/// Threads share a plain pass over a row in pieces of this many words, which take about 10 us.
inline constexpr int64_t piece_size = int64_t{1} << 15;

template <class Word>
const WordKernels<Word>& word_kernels() {
  if constexpr (sizeof(Word) == 4) {
    return table.sort->narrow;
  } else {
    return table.sort->wide;
  }
}

/// Sorts each row in place.
template <class Word>
void sort_words(Word* words, int64_t rows, int64_t length);

/// Writes the words that a sort would put at `ranks`, which are in range.
template <class Word>
void select_words(const Word* words, int64_t count, const int64_t* ranks, int64_t rank_count,
                  Word* out);

/// Writes those below `pivot`, its equals and those above, each in their order; or their positions.
template <class Key>
void partition_words(const Key* keys, int64_t count, Key pivot, Key* out);
template <class Key>
void argpartition_words(const Key* keys, int64_t count, Key pivot, int64_t* positions);

/// Writes for each row the positions of its keys in ascending order. Equal keys keep their order.
template <class Key>
void argsort_words(const Key* keys, int64_t rows, int64_t length, int64_t* positions);

/// The same, but only the first `k` of each row.
template <class Key>
void find_least_words(const Key* keys, int64_t rows, int64_t length, int64_t k, int64_t* positions);

}  // namespace jiffy::kernels::order
