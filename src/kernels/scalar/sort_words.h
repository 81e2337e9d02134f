// Sorting and selecting unsigned integers: the loops that every ordering of every dtype comes to.
//
// `Word` is uint32_t or uint64_t, and `spare` has room for as many words as are given.
#pragma once

#include <cstdint>

namespace jiffy::kernels::order {

/// Sorts in place, on the thread pool if there are many. The caller may vouch that words which
/// differ only in their lowest `settled_bits` are in order already.
template <class Word>
void sort_words(Word* words, Word* spare, int64_t count, int settled_bits = 0);

/// Rearranges the words until those at `ranks` are the ones that a sort would put there. The ranks
/// are in range, and are rearranged too.
template <class Word>
void select_words(Word* words, Word* spare, int64_t count, int64_t* ranks, int64_t rank_count);

/// Writes the positions of the keys in ascending order. Equal keys keep their order.
void argsort_words(const uint64_t* keys, uint64_t* spare, int64_t count, int64_t* positions);

}  // namespace jiffy::kernels::order
