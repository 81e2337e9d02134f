// Moving the words that pass a comparison. Only AVX2 has a vector form; the other sets take the
// scalar loops, which have no unpredictable branch.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "backend/cpu/kernels/sort.h"
#include "backend/cpu/kernels/sort_lanes.h"

namespace jiffy::kernels::JIFFY_ISA::sorting {

#ifdef __AVX2__
/// For each mask of 8 lanes, the numbers of its lanes and then of the others, a byte each.
struct LaneLists {
  consteval LaneLists() {
    for (int mask = 0; mask < 256; ++mask) {
      int place = 0;
      for (int wanted = 1; wanted >= 0; --wanted) {
        for (int lane = 0; lane < 8; ++lane) {
          if ((mask >> lane & 1) == wanted) lists[mask][place++] = lane;
        }
      }
    }
  }

  uint8_t lists[256][8] = {};
};
inline constexpr LaneLists lane_lists;

/// A bit for each `Word` of a comparison's result.
template <class Word>
[[gnu::always_inline]] inline unsigned mask_of(auto passed) {
  return sizeof(Word) == 4 ? _mm256_movemask_ps(__m256(passed))
                           : _mm256_movemask_pd(__m256d(passed));
}

/// `x` with the lanes that passed first, in their order.
template <class Vector>
[[gnu::always_inline]] inline Vector passed_first(Vector x, auto passed) {
  const __m128i list = _mm_loadu_si64(lane_lists.lists[mask_of<uint32_t>(passed)]);
  return Vector(_mm256_permutevar8x32_epi32(__m256i(x), _mm256_cvtepu8_epi32(list)));
}
#endif

template <class Word>
int64_t split(const Word* from, Word* to, int64_t count, Word limit) {
  // Each word, or vector, is written at both ends of the gap, and counts at one of them.
  Word* low = to;
  Word* high = to + count;
#ifdef __AVX2__
  using L = Lanes<Word>;
  const int64_t singly = count % L::size;
#else
  const int64_t singly = count;
#endif
  for (int64_t i = 0; i < singly; ++i) {
    const Word word = from[i];
    const int64_t is_low = word < limit;
    *low = high[-1] = word;
    low += is_low;
    high += is_low - 1;
  }
#ifdef __AVX2__
  const auto limits = typename L::Vector{} + L::to_lane(limit);
#pragma GCC unroll 2
  for (int64_t i = singly; i < count; i += L::size) {
    const auto words = L::load_bits(from + i);
    const auto is_low = limits > (words ^ L::lowest);
    const auto arranged = passed_first(words, is_low);
    const int64_t lows = __builtin_popcount(mask_of<Word>(is_low));
    high -= L::size;
    L::store_bits(low, arranged);
    L::store_bits(high, arranged);
    low += lows;
    high += lows;
  }
#endif
  return low - to;
}

/// Writes the words in the interval, or with `Locates` their positions.
template <bool Locates, class Word, class Out>
[[gnu::always_inline]] inline int64_t filter(const Word* words, int64_t count,
                                             order::Interval<Word> interval, int64_t first,
                                             Out* out, int64_t room) {
  const Word width = interval.most - interval.least;
  int64_t found = 0;
  int64_t i = 0;
#ifdef __AVX2__
  using L = Lanes<Word>;
  using Vector = typename L::Vector;
  using Unsigned [[gnu::vector_size(vector_bytes)]] = Word;
  const auto passes = [=](Vector x) {
    return Vector(Unsigned(x) - (interval.least ^ L::lowest)) <= L::to_lane(width);
  };
  const auto take_vector = [&] {
    const Vector x = L::load_bits(words + i);
    const unsigned mask = mask_of<Word>(passes(x));
    if (found + L::size > room) [[unlikely]] {
      for (unsigned left = mask; left != 0 && found < room; left &= left - 1) {
        const int64_t place = i + __builtin_ctz(left);
        out[found++] = Locates ? first + place : words[place];
      }
    } else {
      if constexpr (Locates) {
        for (int j = 0; j < L::size; j += 4) {
          const __m256i lanes = _mm256_cvtepu8_epi64(_mm_loadu_si32(lane_lists.lists[mask] + j));
          _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + found + j), lanes + (first + i));
        }
      } else {
        L::store_bits(out + found, passed_first(x, passes(x)));
      }
      found += __builtin_popcount(mask);
    }
    i += L::size;
  };
  // Whether any of several vectors passes is easy to predict, both when few words do and when many.
  constexpr int group = 4;
  while (i + group * L::size <= count && found < room) {
    Vector any = {};
    for (int j = 0; j < group; ++j) any |= passes(L::load_bits(words + i + j * L::size));
    if (mask_of<Word>(any) == 0) {
      i += group * L::size;
    } else {
      for (int j = 0; j < group; ++j) take_vector();
    }
  }
  while (i + L::size <= count && found < room) take_vector();
#else
  constexpr int group = 16;
  for (; i + group <= count && found + group <= room; i += group) {
    Word passed = 0;
#pragma omp simd reduction(+ : passed)
    for (int j = 0; j < group; ++j) passed += words[i + j] - interval.least <= width;
    if (passed == 0) continue;
    for (int64_t j = i; j < i + group; ++j) {
      out[found] = Locates ? first + j : words[j];
      found += words[j] - interval.least <= width;
    }
  }
#endif
  for (; i < count && found < room; ++i) {
    out[found] = Locates ? first + i : words[i];
    found += words[i] - interval.least <= width;
  }
  return found;
}

template <class Word>
int64_t collect(const Word* words, int64_t count, order::Interval<Word> interval, Word* out,
                int64_t room) {
  return filter<false>(words, count, interval, 0, out, room);
}

template <class Word>
int64_t locate(const Word* words, int64_t count, order::Interval<Word> interval, int64_t first,
               int64_t* out, int64_t room) {
  return filter<true>(words, count, interval, first, out, room);
}

template <class Word>
int64_t find_tie(const Word* words, int64_t count, Word mask) {
  int64_t i = 0;
#ifdef __AVX2__
  using L = Lanes<Word>;
  const auto kept = static_cast<typename L::Lane>(~mask);
  for (; i + L::size < count; i += L::size) {
    const auto differing = (L::load_bits(words + i) ^ L::load_bits(words + i + 1)) & kept;
    if (const unsigned ties = mask_of<Word>(differing == 0)) return i + __builtin_ctz(ties);
  }
#endif
  for (; i + 1 < count; ++i) {
    if ((words[i] ^ words[i + 1]) <= mask) return i;
  }
  return count;
}

}  // namespace jiffy::kernels::JIFFY_ISA::sorting
