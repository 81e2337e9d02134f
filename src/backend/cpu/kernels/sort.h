// The vector loops under sorting and selection. `ordering/sort_words.h` makes algorithms of them.
#pragma once

#include "backend/cpu/kernels/ordering/sort_keys.h"

namespace jiffy::kernels::order {

/// What the kernels need to know of a real dtype, and the order that its keys are to be in.
struct Coding {
  int itemsize;
  detail::Kind kind;
  int fraction_bits;  // 0 unless it is a float
  Direction direction;
};

/// Both ends belong to it.
template <class Word>
struct Interval {
  Word least;
  Word most;
};

struct Tally {
  int64_t below;
  int64_t within;
};

/// Where some keys lie: in [least, low_end), at the middle of the type, or in (high_start, most].
/// The gaps are wide for floats, whose tiny magnitudes are rare but take half of all keys.
template <class Key>
struct Spread {
  Key least;
  Key low_end;
  Key high_start;
  Key most;
  int zero_bits;  // at the bottom of all the keys and of these four, as for whole numbers in floats
};

/// How a key and its position make one word: the gaps are closed, the lowest `dropped_bits` go, and
/// the position is appended.
template <class Key>
struct Packing {
  Spread<Key> spread;
  int dropped_bits;
  int position_bits;
};

template <class Word>
struct WordKernels {
  bool (*encode)(const std::byte* elements, int64_t count, Coding coding, Word* keys);
  void (*decode)(const Word* keys, int64_t count, Coding coding, std::byte* out);

  /// Sorts up to `most_for_network` words. `to` may be `from`.
  void (*sort)(const Word* from, Word* to, int64_t count);
  int64_t most_for_network;

  /// Sorts each of at least `lanes` rows, of up to `most_side_by_side` words.
  void (*sort_side_by_side)(Word* words, int64_t rows, int64_t length);
  int64_t lanes;
  int64_t most_side_by_side;

  /// Copies the words, those below `limit` first, and counts those.
  int64_t (*split)(const Word* from, Word* to, int64_t count, Word limit);

  Tally (*tally)(const Word* words, int64_t count, Interval<Word> interval);

  /// Write in order the words in the interval, or their positions counted from `first`, until
  /// `room` is used up. They return how many, and may leave anything in the rest of the room.
  int64_t (*collect)(const Word* words, int64_t count, Interval<Word> interval, Word* out,
                     int64_t room);
  int64_t (*locate)(const Word* words, int64_t count, Interval<Word> interval, int64_t first,
                    int64_t* out, int64_t room);

  /// The least of each column, with the words in rows of `width`, of which the last may be short.
  void (*fold)(const Word* words, int64_t count, Word* least, int64_t width);

  Spread<Word> (*spread)(const Word* keys, int64_t count);

  /// Each row's positions count from `first`.
  template <class Packed>
  using Pack = void (*)(const Word* keys, int64_t rows, int64_t length, int64_t first,
                        Packing<Word> packing, Packed* out);
  Pack<uint32_t> pack_narrow;
  Pack<uint64_t> pack_wide;

  /// The first `i` at which words `i` and `i + 1` agree outside `mask`, or else `count`.
  int64_t (*find_tie)(const Word* words, int64_t count, Word mask);

  /// Keeps the bits in `mask`. Words of 64 bits may be unpacked in place.
  void (*unpack)(const Word* words, int64_t count, Word mask, int64_t* out);
};

struct SortKernels {
  WordKernels<uint32_t> narrow;
  WordKernels<uint64_t> wide;
};

}  // namespace jiffy::kernels::order
