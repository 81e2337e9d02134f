// Positions in the order of their keys. A key's leading bits and its position make one word, so a
// plain sort is stable; the few keys that those bits do not tell apart are put right afterwards.
#include <algorithm>
#include <bit>

#include "backend/cpu/kernels/ordering/sort_words.h"
#include "core/parallel.h"
#include "core/scratch.h"

namespace jiffy::kernels::order {
namespace {

// Words of 32 bits sort three times as fast as those of 64, but in longer rows too many would tie.
constexpr int most_narrow_position_bits = 14;

constexpr int64_t most_for_insertion = 12;

template <class Key>
void insertion_sort(const Key* keys, int64_t* positions, int64_t count) {
  for (int64_t i = 1; i < count; ++i) {
    const int64_t position = positions[i];
    int64_t place = i;
    for (; place > 0 && keys[position] < keys[positions[place - 1]]; --place) {
      positions[place] = positions[place - 1];
    }
    positions[place] = position;
  }
}

// Sorts ascending positions by their keys, and writes the first `wanted`, which `out` may replace.
template <class Key>
[[gnu::noinline]] void sort_positions(const Key* keys, const int64_t* positions, int64_t count,
                                      int64_t wanted, int64_t* out) {
  const Scratch scratch(count * (sizeof(int64_t) + sizeof(Key)));
  auto* order = scratch.as<int64_t>();
  auto* picked = reinterpret_cast<Key*>(order + count);
  for (int64_t i = 0; i < count; ++i) picked[i] = keys[positions[i]];
  if (std::is_sorted(picked, picked + count)) {
    if (out != positions) std::copy_n(positions, wanted, out);
    return;
  }
  argsort_words(picked, 1, count, order);
  for (int64_t i = 0; i < wanted; ++i) order[i] = positions[order[i]];
  std::copy_n(order, wanted, out);
}

// `words` are sorted rows of packed keys. Afterwards only their positions mean anything.
template <class Key, class Packed>
void break_ties(const Key* keys, Packed* words, int64_t size, int64_t length, Packed mask) {
  const auto find_tie = word_kernels<Packed>().find_tie;
  int64_t row = 0;
  for (int64_t begin = 0, end = 0;
       (begin = end + find_tie(words + end, size - end, mask)) < size;) {
    while (row + length <= begin) row += length;
    for (end = begin + 1; end < row + length && (words[end] ^ words[begin]) <= mask;) ++end;
    Packed* run = words + begin;
    const int64_t count = end - begin;
    if (count == 2) {  // By far the commonest, and its outcome cannot be predicted.
      const Packed swaps = -Packed{keys[row + (run[1] & mask)] < keys[row + (run[0] & mask)]};
      const Packed change = (run[0] ^ run[1]) & swaps;
      run[0] ^= change;
      run[1] ^= change;
    } else if (count <= most_for_insertion) {
      int64_t positions[most_for_insertion];
      for (int64_t i = 0; i < count; ++i) positions[i] = run[i] & mask;
      insertion_sort(keys + row, positions, count);
      for (int64_t i = 0; i < count; ++i) run[i] = positions[i];
    } else if (!std::is_sorted(run, run + count, [=](Packed a, Packed b) {
                 return keys[row + (a & mask)] < keys[row + (b & mask)];
               })) {
      const Scratch scratch(count * sizeof(int64_t));
      auto* positions = scratch.as<int64_t>();
      word_kernels<Packed>().unpack(run, count, mask, positions);
      sort_positions(keys + row, positions, count, count, positions);
      std::copy_n(positions, count, run);
    }
  }
}

template <class Key, class Packed, class Pack>
void sort_packed(const Key* keys, int64_t rows, int64_t length, Packing<Key> packing, Pack pack,
                 Packed* words, int64_t* positions) {
  const int64_t size = rows * length;
  const Packed mask = (Packed{1} << packing.position_bits) - 1;
  if (rows > 1) {
    pack(keys, rows, length, 0, packing, words);
  } else {
    parallel_ranges(length, piece_size, [&](int64_t begin, int64_t end) {
      pack(keys + begin, 1, end - begin, begin, packing, words + begin);
    });
  }
  sort_words(words, rows, length);
  if (packing.dropped_bits > packing.spread.zero_bits) break_ties(keys, words, size, length, mask);
  parallel_ranges(size, piece_size, [&](int64_t begin, int64_t end) {
    word_kernels<Packed>().unpack(words + begin, end - begin, mask, positions + begin);
  });
}

// A key that at least `k` of the row do not exceed, and seldom many more. If the row is folded into
// columns, the kth least of their minima is one: with 4 k columns, about 1.15 k keys pass.
template <class Key>
Key bound_for_least(const Key* keys, int64_t length, int64_t k) {
  const int64_t width = (4 * k + 127) / 128 * 128;
  const int64_t rank = k - 1;
  Key bound = 0;
  if (2 * width > length) {
    select_words(keys, length, &rank, 1, &bound);
  } else {
    const Scratch minima(width * sizeof(Key));
    word_kernels<Key>().fold(keys, length, minima.as<Key>(), width);
    select_words(minima.as<Key>(), width, &rank, 1, &bound);
  }
  return bound;
}

template <class Key>
void find_least_in_row(const Key* keys, int64_t length, int64_t k, int64_t* out) {
  const WordKernels<Key>& kernels = word_kernels<Key>();
  Key bound = bound_for_least(keys, length, k);
  const int64_t room = std::min(2 * k + 64, length + 1);
  const Scratch scratch(room * sizeof(int64_t));
  auto* passed = scratch.as<int64_t>();
  int64_t count = kernels.locate(keys, length, {0, bound}, 0, passed, room);
  if (count == room) {
    // The bound is poor, or it has many equals. Of the exact one's equals, the first few will do.
    const int64_t rank = k - 1;
    if (kernels.tally(keys, length, {bound, bound}).below >= k) {
      select_words(keys, length, &rank, 1, &bound);
    }
    count = bound == 0 ? 0 : kernels.locate(keys, length, {0, bound - 1}, 0, passed, k);
    count += kernels.locate(keys, length, {bound, bound}, 0, passed + count, k - count);
  }
  sort_positions(keys, passed, count, k, out);
}

}  // namespace

template <class Key>
void argsort_words(const Key* keys, int64_t rows, int64_t length, int64_t* positions) {
  const int64_t size = rows * length;
  if (length == 1) return void(std::fill_n(positions, size, 0));
  const WordKernels<Key>& kernels = word_kernels<Key>();
  const Spread<Key> spread = kernels.spread(keys, size);
  const int key_bits =
      std::bit_width((spread.low_end - spread.least) + (spread.most - spread.high_start));
  const int position_bits = std::bit_width(static_cast<uint64_t>(length - 1));
  const int bits = key_bits + position_bits;
  if (position_bits <= most_narrow_position_bits || bits - spread.zero_bits < 32) {
    const Scratch words(size * sizeof(uint32_t));
    sort_packed<Key>(keys, rows, length, {spread, std::max(0, bits - 32), position_bits},
                     kernels.pack_narrow, words.as<uint32_t>(), positions);
  } else {
    sort_packed<Key>(keys, rows, length, {spread, std::max(0, bits - 64), position_bits},
                     kernels.pack_wide, reinterpret_cast<uint64_t*>(positions), positions);
  }
}

template <class Key>
void find_least_words(const Key* keys, int64_t rows, int64_t length, int64_t k,
                      int64_t* positions) {
  // Selecting first pays once it leaves out most of a row that is not short.
  if (length > 256 && k <= (length > 2048 ? length / 2 : length / 8)) {
    for (int64_t row = 0; row < rows; ++row) {
      find_least_in_row(keys + row * length, length, k, positions + row * k);
    }
    return;
  }
  const Scratch scratch(rows * length * sizeof(int64_t));
  auto* all = scratch.as<int64_t>();
  argsort_words(keys, rows, length, all);
  for (int64_t row = 0; row < rows; ++row) std::copy_n(all + row * length, k, positions + row * k);
}

template void argsort_words(const uint32_t*, int64_t, int64_t, int64_t*);
template void argsort_words(const uint64_t*, int64_t, int64_t, int64_t*);
template void find_least_words(const uint32_t*, int64_t, int64_t, int64_t, int64_t*);
template void find_least_words(const uint64_t*, int64_t, int64_t, int64_t, int64_t*);

}  // namespace jiffy::kernels::order
