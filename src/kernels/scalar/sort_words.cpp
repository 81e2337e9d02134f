// Few words go through a network, and more through a quicksort without unpredictable branches. Many
// take a radix sort, after being split by their leading bits if they would not stay in the cache.
#include "kernels/scalar/sort_words.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "core/scratch.h"
#include "core/threads.h"

namespace jiffy::kernels::order {
namespace {

constexpr int64_t most_for_network = 16;

// Quicksort took 8 ns a word at 128 and 1 ns more for each doubling, and the radix sort about 10.
constexpr int64_t most_for_quicksort = 512;

// With their spare, they fill one or two megabytes.
constexpr int64_t most_for_cache = int64_t{1} << 17;

constexpr int widest_digit = 11;

struct Network {
  int size = 0;
  std::array<int, 2> pairs[64] = {};
};

// Batcher's odd-even merge sort.
constexpr Network network_for(int count) {
  Network network;
  for (int run = 1; run < count; run *= 2) {
    for (int gap = run; gap >= 1; gap /= 2) {
      for (int start = gap % run; start + gap < count; start += 2 * gap) {
        for (int i = start; i < start + gap && i + gap < count; ++i) {
          if (i / (2 * run) == (i + gap) / (2 * run)) network.pairs[network.size++] = {i, i + gap};
        }
      }
    }
  }
  return network;
}

template <class Word>
[[gnu::always_inline]] inline void put_in_order(Word& a, Word& b) {
  const Word least = a < b ? a : b;
  b = a < b ? b : a;
  a = least;
}

// For more than half of `Size` words, or two. The rest are padding.
template <int Size, class Word>
[[gnu::noinline]] void sort_by_network(Word* words, int64_t count) {
  static constexpr Network network = network_for(Size);
  Word held[Size];
#pragma GCC unroll 16
  for (int i = 0; i < Size; ++i) held[i] = i < Size / 2 || i < count ? words[i] : ~Word{0};
  [&]<size_t... Step>(std::index_sequence<Step...>) {
    (put_in_order(held[network.pairs[Step][0]], held[network.pairs[Step][1]]), ...);
  }
  (std::make_index_sequence<network.size>());
#pragma GCC unroll 16
  for (int i = 0; i < Size; ++i) {
    if (i < Size / 2 || i < count) words[i] = held[i];
  }
}

template <class Word>
void sort_few(Word* words, int64_t count) {
  if (count > 8) return sort_by_network<16>(words, count);
  if (count > 4) return sort_by_network<8>(words, count);
  if (count > 1) sort_by_network<4>(words, count);
}

template <class Word>
Word median_of(Word a, Word b, Word c) {
  return std::max(std::min(a, b), std::min(std::max(a, b), c));
}

template <class Word>
Word choose_pivot(const Word* words, int64_t count) {
  const auto around = [&](int64_t centre, int64_t step) {
    return median_of(words[centre - step], words[centre], words[centre + step]);
  };
  if (count <= 128) return around(count / 2, count / 4);
  const int64_t step = count / 10;
  return median_of(around(2 * step, step), around(5 * step, step), around(8 * step, step));
}

// Moves the words below `limit` to the front, and counts them.
template <class Word>
int64_t move_below(Word limit, Word* words, int64_t count) {
  int64_t below = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Word word = words[i];
    words[i] = words[below];
    words[below] = word;
    below += word < limit;
  }
  return below;
}

// After it, none of the first `size` words is above any other. There is at least one.
struct Front {
  int64_t size;
  bool is_sorted;
};

template <class Word>
Front split_off_front(Word* words, int64_t count) {
  const Word pivot = choose_pivot(words, count);
  if (const int64_t below = move_below(pivot, words, count); below > 0) return {below, false};
  return {pivot == ~Word{0} ? count : move_below<Word>(pivot + 1, words, count), true};
}

// For so few words that its worst case does not matter.
template <class Word>
[[gnu::noinline]] void quicksort(Word* words, int64_t count) {
  while (count > most_for_network) {
    const Front front = split_off_front(words, count);
    if (!front.is_sorted) quicksort(words, front.size);
    words += front.size;
    count -= front.size;
  }
  sort_few(words, count);
}

// Some of the bits of a word's distance from `base`.
template <class Word>
struct Digit {
  size_t of(Word word) const { return (word - base) >> shift & (values() - 1); }
  size_t values() const { return size_t{1} << bits; }

  Word base;
  int shift;
  int bits;
};

// Calls `use(word, its digit)` in order. Several words are read before any is used, so that those
// reads need not wait to learn where the writes go.
template <class Word, class Use>
[[gnu::always_inline]] inline void for_each_digit(const Word* words, int64_t count,
                                                  const Digit<Word> digit, const Use& use) {
  constexpr int group = 4;
  int64_t i = 0;
  for (; i + group <= count; i += group) {
    Word held[group];
    for (int j = 0; j < group; ++j) held[j] = words[i + j];
    for (const Word word : held) use(word, digit.of(word));
  }
#pragma GCC unroll 1
  for (; i < count; ++i) use(words[i], digit.of(words[i]));
}

template <class Word, class Count>
void tally_digits(const Word* words, int64_t count, Digit<Word> digit, Count* tally) {
  std::fill_n(tally, digit.values(), 0);
  for_each_digit(words, count, digit, [=](Word /*word*/, size_t value) { ++tally[value]; });
}

template <class Word, class Count>
void deal(const Word* words, int64_t count, Digit<Word> digit, Count* places, Word* to) {
  for_each_digit(words, count, digit, [=](Word word, size_t value) {
    const Count place = places[value]++;
    to[place] = word;
  });
}

// Sorts stably by `passes` digits, from `digit` upwards.
template <class Word>
[[gnu::noinline]] void sort_by_digits(Word* words, Word* spare, int64_t count, Digit<Word> digit,
                                      int passes) {
  uint32_t places[1 << widest_digit];
  Word* from = words;
  Word* to = spare;
  for (; passes > 0; --passes, digit.shift += digit.bits) {
    tally_digits(from, count, digit, places);
    uint32_t total = 0;
    for (size_t i = 0; i < digit.values(); ++i) total += std::exchange(places[i], total);
    deal(from, count, digit, places, to);
    std::swap(from, to);
  }
  if (from != words) std::memcpy(words, from, count * sizeof(Word));
}

// The words differ only in bits [bottom, top) of their distance from `base`. Far fewer than 64 tell
// most of them apart, so only that many are sorted by, and then the few runs that tie.
template <class Word>
void radix_sort(Word* words, Word* spare, int64_t count, Word base, int bottom, int top) {
  const int count_bits = std::bit_width(static_cast<uint64_t>(count));
  const int widest = std::min(count_bits - 1, widest_digit);
  // A float's exponent takes up to 12 bits, and says little.
  const int passes = (std::min(top - bottom, count_bits + 14) + widest - 1) / widest;
  const int bits = std::min(widest, (top - bottom + passes - 1) / passes);
  const int shift = std::max(bottom, top - passes * bits);
  sort_by_digits<Word>(words, spare, count, {base, shift, bits}, passes);
  if (shift == bottom) return;
  for (int64_t end = 1; end < count; ++end) {
    if (words[end - 1] <= words[end]) continue;
    const Word leading = (words[end] - base) >> shift;
    int64_t begin = end;
    while (begin > 0 && (words[begin - 1] - base) >> shift == leading) --begin;
    while (end < count && (words[end] - base) >> shift == leading) ++end;
    sort_words(words + begin, spare + begin, end - begin, bottom);
  }
}

// Deals the words stably into buckets by their leading digit, and sorts each bucket.
template <class Word>
[[gnu::noinline]] void split_and_sort(Word* words, Word* spare, int64_t count,
                                      const Digit<Word> digit, int settled_bits) {
  const int64_t pieces = std::min<int64_t>(count / (most_for_cache / 2), 64);
  const int64_t piece_size = (count + pieces - 1) / pieces;
  const auto buckets = static_cast<int64_t>(digit.values());
  const Scratch scratch(pieces * buckets * sizeof(int64_t));
  int64_t* const table = scratch.as<int64_t>();
  parallel_ranges(count, piece_size, [=](int64_t begin, int64_t end) {
    tally_digits(words + begin, end - begin, digit, table + begin / piece_size * buckets);
  });
  int64_t total = 0;
  for (int64_t bucket = 0; bucket < buckets; ++bucket) {
    for (int64_t piece = 0; piece < pieces; ++piece) {
      total += std::exchange(table[piece * buckets + bucket], total);
    }
  }
  parallel_ranges(count, piece_size, [=](int64_t begin, int64_t end) {
    deal(words + begin, end - begin, digit, table + begin / piece_size * buckets, spare);
  });

  // A bucket with a large share of the words gets all the threads to itself, afterwards.
  const int64_t* ends = table + (pieces - 1) * buckets;
  const auto finish = [&](int64_t bucket, bool large) {
    const int64_t begin = bucket == 0 ? 0 : ends[bucket - 1];
    const int64_t size = ends[bucket] - begin;
    if ((size > std::max(2 * most_for_cache, count / 16)) != large) return;
    std::memcpy(words + begin, spare + begin, size * sizeof(Word));
    sort_words(words + begin, spare + begin, size, settled_bits);
  };
  parallel_for(buckets, [&](int64_t bucket) { finish(bucket, false); });
  for (int64_t bucket = 0; bucket < buckets; ++bucket) finish(bucket, true);
}

template <class Word>
[[gnu::noinline]] void sort_many(Word* words, Word* spare, int64_t count, int settled_bits) {
  if (std::is_sorted(words, words + count)) return;
  Word least = words[0];
  Word most = words[0];
  Word differing = 0;
  for (int64_t i = 0; i < count; ++i) {
    least = std::min(least, words[i]);
    most = std::max(most, words[i]);
    differing |= words[i] ^ words[0];
  }
  const int bottom = std::max(settled_bits, std::countr_zero(differing));
  const Word base = least >> bottom << bottom;
  const int top = std::bit_width(static_cast<Word>(most - base));
  if (count <= most_for_cache) return radix_sort(words, spare, count, base, bottom, top);
  const int bits = std::min(widest_digit, top - bottom);
  split_and_sort<Word>(words, spare, count, {base, top - bits, bits}, bottom);
}

// `words` starts at rank `first`. After `budget` splits the pivots have been poor, and a sort keeps
// the time linear.
template <class Word>
[[gnu::noinline]] void quickselect(Word* words, Word* spare, int64_t first, int64_t count,
                                   int64_t* ranks, int64_t rank_count, int budget) {
  for (; rank_count > 0; --budget) {
    if (count <= most_for_network || budget == 0) return sort_words(words, spare, count);
    const Front front = split_off_front(words, count);
    const int64_t within = move_below(first + front.size, ranks, rank_count);
    if (!front.is_sorted) quickselect(words, spare, first, front.size, ranks, within, budget - 1);
    words += front.size;
    first += front.size;
    count -= front.size;
    ranks += within;
    rank_count -= within;
  }
}

// Each word holds a position in its lowest `position_bits`, in ascending order. As many of the
// key's `key_bits` as fit go above that, and any that do not then decide the ties.
struct PackedSort {
  void run(uint64_t* words, uint64_t* spare, int64_t count, int key_bits) const {
    const int left_over = std::max(0, key_bits + position_bits - 64);
    const uint64_t position_mask = (uint64_t{1} << position_bits) - 1;
    const PackedSort local = *this;
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t position = words[i] & position_mask;
      words[i] =
          (local.keys[position] - local.least) >> left_over << local.position_bits | position;
    }
    sort_words(words, spare, count, position_bits);
    for (int64_t end = 1; left_over > 0 && end < count; ++end) {
      const int64_t begin = end - 1;
      while (end < count && (words[end] ^ words[begin]) <= position_mask) ++end;
      if (end - begin > 1) run(words + begin, spare, end - begin, left_over);
    }
  }

  const uint64_t* keys;
  uint64_t least;
  int position_bits;
};

}  // namespace

template <class Word>
[[gnu::noinline]] void sort_words(Word* words, Word* spare, int64_t count, int settled_bits) {
  if (count <= most_for_network) return sort_few(words, count);
  if (count <= most_for_quicksort) return quicksort(words, count);
  sort_many(words, spare, count, settled_bits);
}

template <class Word>
void select_words(Word* words, Word* spare, int64_t count, int64_t* ranks, int64_t rank_count) {
  // Each doubling of the ranks costs another pass, and a radix sort costs about five.
  if (rank_count > 32) return sort_words(words, spare, count);
  const int budget = 2 * std::bit_width(static_cast<uint64_t>(count));
  quickselect(words, spare, 0, count, ranks, rank_count, budget);
}

template void sort_words(uint32_t*, uint32_t*, int64_t, int);
template void sort_words(uint64_t*, uint64_t*, int64_t, int);
template void select_words(uint32_t*, uint32_t*, int64_t, int64_t*, int64_t);
template void select_words(uint64_t*, uint64_t*, int64_t, int64_t*, int64_t);

void argsort_words(const uint64_t* keys, uint64_t* spare, int64_t count, int64_t* positions) {
  auto* words = reinterpret_cast<uint64_t*>(positions);
  uint64_t least = ~uint64_t{0};
  uint64_t most = 0;
  for (int64_t i = 0; i < count; ++i) {
    least = std::min(least, keys[i]);
    most = std::max(most, keys[i]);
    words[i] = i;
  }
  if (count < 2) return;
  const int position_bits = std::bit_width(static_cast<uint64_t>(count - 1));
  PackedSort{keys, least, position_bits}.run(words, spare, count, std::bit_width(most - least));
  for (int64_t i = 0; i < count; ++i) words[i] &= (uint64_t{1} << position_bits) - 1;
}

}  // namespace jiffy::kernels::order
