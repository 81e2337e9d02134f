// What fits in L1 goes through a network. More is first split as in a quicksort, back and forth
// between two buffers.
#include "backend/cpu/kernels/ordering/sort_words.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>
#include <vector>

#include "backend/cpu/kernels/sort_pairs.h"
#include "core/parallel.h"
#include "core/scratch.h"

namespace jiffy::kernels::order {
namespace {

constexpr int64_t most_for_registers = 16;

template <class Word>
[[gnu::always_inline]] inline void put_in_order(Word& a, Word& b) {
  const Word least = a < b ? a : b;
  b = a < b ? b : a;
  a = least;
}

// For more than half of `Size` words, or two. The rest are padding.
template <int Size, class Word>
[[gnu::noinline]] void sort_in_registers(const Word* from, Word* to, int64_t count) {
  static constexpr Pairs pairs = pairs_for(Size);
  Word held[Size];
#pragma GCC unroll 16
  for (int i = 0; i < Size; ++i) held[i] = i < Size / 2 || i < count ? from[i] : ~Word{0};
#pragma GCC unroll 64
  for (int i = 0; i < pairs.size; ++i) put_in_order(held[pairs.first[i]], held[pairs.second[i]]);
#pragma GCC unroll 16
  for (int i = 0; i < Size; ++i) {
    if (i < Size / 2 || i < count) to[i] = held[i];
  }
}

template <class Word>
void sort_by_network(const Word* from, Word* to, int64_t count) {
  if (count > most_for_registers) return word_kernels<Word>().sort(from, to, count);
  if (count > 8) return sort_in_registers<16>(from, to, count);
  if (count > 4) return sort_in_registers<8>(from, to, count);
  if (count > 1) return sort_in_registers<4>(from, to, count);
  if (count == 1) *to = *from;
}

// One word from each of `size` equal stretches, at irregular places so that no period is favoured.
template <class Word>
void take_sample(const Word* words, int64_t count, Word* sample, int64_t size) {
  const int64_t stretch = count / size;
  const auto reach = static_cast<uint64_t>(std::min<int64_t>(stretch, int64_t{1} << 32));
  auto state = static_cast<uint32_t>(count);
  for (int64_t i = 0; i < size; ++i) {
    state = state * 1664525 + 1013904223;
    sample[i] = words[i * stretch + (state * reach >> 32)];
  }
}

// The places [first, first + count) of a row that is being sorted, and the words that belong there.
template <class Word>
struct Part {
  Part(const Word* words, int64_t count)
      : words(words), count(count), splits_left(2 * std::bit_width(static_cast<uint64_t>(count))) {}

  bool is_constant() const { return bounds.least == bounds.most; }

  const Word* words;
  int64_t first = 0;
  int64_t count;
  Interval<Word> bounds = {0, ~Word{0}};
  int splits_left;  // At 0 the pivots have been poor, and a heapsort bounds the time.
};

// A part's words are at its places in one of the buffers, or at first anywhere.
template <class Word>
struct Buffers {
  // Either half may be empty, but then the other's bounds are closer.
  std::pair<Part<Word>, Part<Word>> split(const Part<Word>& part) const {
    constexpr int64_t largest_sample = 128;
    const int64_t size = part.count < 32 * largest_sample ? most_for_registers : largest_sample;
    Word sample[largest_sample];
    take_sample(part.words, part.count, sample, size);
    sort_by_network(sample, sample, size);
    const Word limit = std::max<Word>(sample[size / 2], part.bounds.least + 1);
    Word* to = (part.words == spare + part.first ? result : spare) + part.first;
    Part<Word> low = part;
    low.words = to;
    --low.splits_left;
    Part<Word> high = low;
    low.count = word_kernels<Word>().split(part.words, to, part.count, limit);
    low.bounds.most = limit - 1;
    high.words += low.count;
    high.first += low.count;
    high.count -= low.count;
    high.bounds.least = limit;
    return {low, high};
  }

  static bool needs_split(const Part<Word>& part, int64_t most) {
    return part.count > most && !part.is_constant() && part.splits_left > 0;
  }

  void finish(const Part<Word>& part) const {
    Word* to = result + part.first;
    if (!part.is_constant() && part.count <= word_kernels<Word>().most_for_network) {
      return sort_by_network(part.words, to, part.count);
    }
    if (to != part.words) std::copy_n(part.words, part.count, to);
    if (part.is_constant()) return;
    std::make_heap(to, to + part.count);
    std::sort_heap(to, to + part.count);
  }

  [[gnu::noinline]] void sort(const Part<Word>& part) const {
    if (!needs_split(part, word_kernels<Word>().most_for_network)) return finish(part);
    const auto [low, high] = split(part);
    sort(low);
    sort(high);
  }

  // Splits all large parts at once, round by round, until there are enough for the threads.
  void sort_on_threads(const Part<Word>& whole) const {
    const int64_t most = std::max(piece_size / 4, whole.count / 32);
    std::vector<Part<Word>> small;
    for (std::vector<Part<Word>> large = {whole}; !large.empty();) {
      std::vector<Part<Word>> halves(2 * large.size(), whole);
      parallel_for(std::ssize(large), [&](int64_t i) {
        std::tie(halves[2 * i], halves[2 * i + 1]) = split(large[i]);
      });
      large.clear();
      for (const Part<Word>& half : halves)
        (needs_split(half, most) ? large : small).push_back(half);
    }
    parallel_for(std::ssize(small), [&](int64_t i) { sort(small[i]); });
  }

  // Settles only the places at `ranks`, which are in ascending order.
  [[gnu::noinline]] void select(const Part<Word>& part, const int64_t* ranks,
                                const int64_t* end) const {
    if (ranks == end) return;
    if (part.is_constant()) {
      for (; ranks < end; ++ranks) result[*ranks] = part.bounds.least;
      return;
    }
    if (!needs_split(part, word_kernels<Word>().most_side_by_side)) return finish(part);
    const auto [low, high] = split(part);
    const int64_t* middle = std::lower_bound(ranks, end, high.first);
    select(low, ranks, middle);
    select(high, middle, end);
  }

  Word* result;
  Word* spare;
};

// For each piece of a row, how many words of those before it are below an interval and within it.
template <class Word>
class PieceTallies {
 public:
  PieceTallies(const Word* words, int64_t count, Interval<Word> interval)
      : count_(count),
        pieces_((count + piece_size - 1) / piece_size),
        scratch_((pieces_ + 1) * sizeof(Tally)) {
    Tally* tallies = scratch_.as<Tally>();
    parallel_ranges(count, piece_size, [&](int64_t begin, int64_t end) {
      tallies[begin / piece_size + 1] =
          word_kernels<Word>().tally(words + begin, end - begin, interval);
    });
    tallies[0] = {};
    for (int64_t i = 0; i < pieces_; ++i) {
      tallies[i + 1].below += tallies[i].below;
      tallies[i + 1].within += tallies[i].within;
    }
  }

  Tally total() const { return scratch_.as<Tally>()[pieces_]; }

  // Calls `body(begin, size, the tally before the piece, the piece's own)` on the threads.
  template <class Body>
  void for_each_piece(const Body& body) const {
    parallel_ranges(count_, piece_size, [&](int64_t begin, int64_t end) {
      const Tally* before = scratch_.as<Tally>() + begin / piece_size;
      body(begin, end - begin, *before,
           Tally{before[1].below - before->below, before[1].within - before->within});
    });
  }

 private:
  int64_t count_;
  int64_t pieces_;
  Scratch scratch_;
};

// Each doubling of the ranks costs another pass, and with more than these a sort costs no more.
constexpr int64_t most_ranks = 32;

// `words` starts at rank `first`.
template <class Word>
void quickselect(const Word* words, int64_t first, int64_t count, const int64_t* ranks,
                 int64_t rank_count, Word* out) {
  const Scratch scratch(2 * count * sizeof(Word));
  Word* result = scratch.as<Word>();
  uint64_t places[most_ranks];
  for (int64_t i = 0; i < rank_count; ++i) places[i] = ranks[i] - first;
  sort_by_network(places, places, rank_count);
  const auto* ordered = reinterpret_cast<const int64_t*>(places);
  Buffers<Word>{result, result + count}.select({words, count}, ordered, ordered + rank_count);
  for (int64_t i = 0; i < rank_count; ++i) out[i] = result[ranks[i] - first];
}

// A sample brackets ranks that are close together, and the threads collect the few words between.
// Returns false if the ranks are far apart, or the sample misled.
template <class Word>
bool select_by_bracket(const Word* words, int64_t count, const int64_t* ranks, int64_t rank_count,
                       Word* out) {
  constexpr int64_t size = 1024;
  constexpr int64_t margin = 56;  // 3.5 standard deviations of the median's place in the sample
  const auto [lowest, highest] = std::minmax_element(ranks, ranks + rank_count);
  if (*highest - *lowest > count / 4) return false;
  Word sample[size];
  take_sample(words, count, sample, size);
  sort_words(sample, 1, size);
  const int64_t low = *lowest / (count / size) - margin;
  const int64_t high = *highest / (count / size) + margin;
  const Interval<Word> bracket = {low < 0 ? 0 : sample[std::min(low, size - 1)],
                                  high >= size ? ~Word{0} : sample[high]};
  const PieceTallies<Word> tallies(words, count, bracket);
  const auto [below, within] = tallies.total();
  if (*lowest < below || *highest >= below + within) return false;
  if (bracket.least == bracket.most) {
    std::fill_n(out, rank_count, bracket.least);
    return true;
  }
  const Scratch scratch(within * sizeof(Word));
  Word* kept = scratch.as<Word>();
  tallies.for_each_piece([&](int64_t begin, int64_t length, Tally before, Tally own) {
    word_kernels<Word>().collect(words + begin, length, bracket, kept + before.within, own.within);
  });
  quickselect(kept, below, within, ranks, rank_count, out);
  return true;
}

// Writes the keys, or with `Locates` their positions.
template <bool Locates, class Key, class Out>
void partition(const Key* keys, int64_t count, Key pivot, Out* out) {
  if (count <= 12) {  // Three calls of a kernel would take longer.
    int64_t next[3] = {};
    for (int64_t i = 0; i < count; ++i) {
      next[1] += keys[i] < pivot;
      next[2] += keys[i] <= pivot;
      asm("");  // A vectorised loop is slow to start.
    }
    for (int64_t i = 0; i < count; ++i) {
      out[next[(keys[i] >= pivot) + (keys[i] > pivot)]++] = Locates ? i : keys[i];
    }
    return;
  }
  const auto take = [=](int64_t begin, int64_t size, Interval<Key> interval, int64_t place,
                        int64_t room) {
    if constexpr (Locates) {
      return word_kernels<Key>().locate(keys + begin, size, interval, begin, out + place, room);
    } else {
      return word_kernels<Key>().collect(keys + begin, size, interval, out + place, room);
    }
  };
  const Interval<Key> low = {0, pivot - 1};
  const Interval<Key> equal = {pivot, pivot};
  const Interval<Key> high = {pivot + 1, ~Key{0}};
  if (count <= piece_size) {
    int64_t place = pivot == 0 ? 0 : take(0, count, low, 0, count);
    place += take(0, count, equal, place, count - place);
    take(0, count, high, place, count - place);
    return;
  }
  const PieceTallies<Key> tallies(keys, count, equal);
  const Tally total = tallies.total();
  tallies.for_each_piece([&](int64_t begin, int64_t size, Tally before, Tally own) {
    take(begin, size, low, before.below, own.below);
    take(begin, size, equal, total.below + before.within, own.within);
    take(begin, size, high, total.below + total.within + begin - before.below - before.within,
         size - own.below - own.within);
  });
}

}  // namespace

template <class Word>
void sort_words(Word* words, int64_t rows, int64_t length) {
  if (length < 2) return;
  const WordKernels<Word>& kernels = word_kernels<Word>();
  if (rows >= kernels.lanes && length <= kernels.most_side_by_side) {
    return kernels.sort_side_by_side(words, rows, length);
  }
  for (Word* row = words; row < words + rows * length; row += length) {
    if (length <= kernels.most_for_network) {
      sort_by_network(row, row, length);
    } else if (!std::is_sorted(row, row + length)) {
      const Scratch spare(length * sizeof(Word));
      const Buffers<Word> buffers = {row, spare.as<Word>()};
      length > piece_size / 2 ? buffers.sort_on_threads({row, length})
                              : buffers.sort({row, length});
    }
  }
}

template <class Word>
void select_words(const Word* words, int64_t count, const int64_t* ranks, int64_t rank_count,
                  Word* out) {
  if (rank_count > most_ranks) {
    const Scratch scratch(count * sizeof(Word));
    Word* sorted = scratch.as<Word>();
    std::copy_n(words, count, sorted);
    sort_words(sorted, 1, count);
    for (int64_t i = 0; i < rank_count; ++i) out[i] = sorted[ranks[i]];
  } else if (count <= 2 * piece_size || !select_by_bracket(words, count, ranks, rank_count, out)) {
    quickselect(words, 0, count, ranks, rank_count, out);
  }
}

template <class Key>
void partition_words(const Key* keys, int64_t count, Key pivot, Key* out) {
  partition<false>(keys, count, pivot, out);
}

template <class Key>
void argpartition_words(const Key* keys, int64_t count, Key pivot, int64_t* positions) {
  partition<true>(keys, count, pivot, positions);
}

template void sort_words(uint32_t*, int64_t, int64_t);
template void sort_words(uint64_t*, int64_t, int64_t);
template void select_words(const uint32_t*, int64_t, const int64_t*, int64_t, uint32_t*);
template void select_words(const uint64_t*, int64_t, const int64_t*, int64_t, uint64_t*);
template void partition_words(const uint32_t*, int64_t, uint32_t, uint32_t*);
template void partition_words(const uint64_t*, int64_t, uint64_t, uint64_t*);
template void argpartition_words(const uint32_t*, int64_t, uint32_t, int64_t*);
template void argpartition_words(const uint64_t*, int64_t, uint64_t, int64_t*);

}  // namespace jiffy::kernels::order
