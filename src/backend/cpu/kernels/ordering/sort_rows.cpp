#include "backend/cpu/kernels/ordering/sort_rows.h"

#include <algorithm>
#include <cstring>

#include "backend/cpu/copy_bytes.h"
#include "backend/cpu/kernels/ordering/sort_words.h"
#include "core/parallel.h"
#include "core/scratch.h"

namespace jiffy::kernels::order {
namespace {

// A block of short rows is encoded at once, and stays in the cache. It takes 10 to 30 us.
constexpr int64_t block_elements = 8192;

// Rows that go side by side fill whole vectors if a block has a multiple of this many.
constexpr int64_t row_group = 8;

template <class Body>
void for_each_block(Rows rows, const Body& body) {
  if (rows.count == 1 || rows.count * rows.length <= block_elements) return body(rows, 0);
  const int64_t fitting = std::max<int64_t>(1, block_elements / rows.length);
  parallel_ranges(rows.count, fitting < row_group ? fitting : fitting / row_group * row_group,
                  [&](int64_t first, int64_t end) { body(rows.slice(first, end), first); });
}

Direction direction_of(Arrangement arrangement) {
  if (arrangement == Arrangement::largest) return Direction::reversed;
  return arrangement == Arrangement::descending ? Direction::descending : Direction::ascending;
}

// Short rows are sorted sooner than selected from.
template <class Key>
bool is_short(int64_t length) {
  return length <= word_kernels<Key>().most_side_by_side;
}

// Calls `body(where a row starts, its key of that rank)`.
template <class Key, class Body>
void for_each_pivot(const Key* keys, int64_t rows, int64_t length, int64_t rank, const Body& body) {
  const int64_t size = rows * length;
  if (is_short<Key>(length)) {
    const Scratch scratch(size * sizeof(Key));
    auto* sorted = scratch.as<Key>();
    std::copy_n(keys, size, sorted);
    sort_words(sorted, rows, length);
    for (int64_t start = 0; start < size; start += length) body(start, sorted[start + rank]);
    return;
  }
  for (int64_t start = 0; start < size; start += length) {
    Key pivot = 0;
    select_words(keys + start, length, &rank, 1, &pivot);
    body(start, pivot);
  }
}

// A whole sort serves for every arrangement: by the minor word, and then by the major one.
void complex_positions(Rows rows, Arrangement arrangement, int64_t k, int64_t* out) {
  const int64_t length = rows.length;
  const int64_t width = arrangement == Arrangement::largest ? k : length;
  const Scratch scratch(4 * length * sizeof(uint64_t));
  auto* major = scratch.as<uint64_t>();
  uint64_t* keys = major + length;
  int64_t* first = scratch.as<int64_t>() + 2 * length;
  int64_t* second = first + length;
  for (int64_t row = 0; row < rows.count; ++row, out += width) {
    encode_complex(rows.slice(row, row + 1).elements(), direction_of(arrangement), major, keys);
    argsort_words(keys, 1, length, first);
    for (int64_t i = 0; i < length; ++i) keys[i] = major[first[i]];
    argsort_words(keys, 1, length, second);
    for (int64_t i = 0; i < width; ++i) out[i] = first[second[i]];
  }
}

template <class Key>
void real_positions(Rows rows, Arrangement arrangement, int64_t k, int64_t* out) {
  const int64_t length = rows.length;
  const Scratch scratch(rows.count * length * sizeof(Key));
  auto* keys = scratch.as<Key>();
  encode(rows.elements(), direction_of(arrangement), keys);
  if (arrangement == Arrangement::largest)
    return find_least_words(keys, rows.count, length, k, out);
  if (arrangement != Arrangement::partition) return argsort_words(keys, rows.count, length, out);
  for_each_pivot(keys, rows.count, length, k, [=](int64_t start, Key pivot) {
    argpartition_words(keys + start, length, pivot, out + start);
  });
}

void block_positions(Rows rows, Arrangement arrangement, int64_t k, int64_t* out) {
  if (is_complex(rows.dtype)) return complex_positions(rows, arrangement, k, out);
  if (itemsize_of(rows.dtype) == 8) return real_positions<uint64_t>(rows, arrangement, k, out);
  real_positions<uint32_t>(rows, arrangement, k, out);
}

// The zeros, or the NaNs, whose one key does not give all their bits back. They keep their order in
// every arrangement, so the nth of the result is the nth of the source.
template <class Key>
class Lookalikes {
 public:
  // They are those equal to the element whose every byte is `byte`.
  Lookalikes(Elements source, const Key* keys, Direction direction, uint8_t byte)
      : source_(source),
        key_(key_of(source.dtype, direction, byte)),
        count_(word_kernels<Key>().tally(keys, source.count, {key_, key_}).within),
        places_(2 * count_ * sizeof(int64_t)) {
    locate(keys, origins());
  }

  void follow(const Key* arranged) const { locate(arranged, origins() + count_); }

  void restore(std::byte* out) const {
    const int64_t itemsize = itemsize_of(source_.dtype);
    for (int64_t i = 0; i < count_; ++i) {
      copy_bytes(out + origins()[count_ + i] * itemsize, source_.data + origins()[i] * itemsize,
                 itemsize);
    }
  }

 private:
  static Key key_of(DType dtype, Direction direction, uint8_t byte) {
    alignas(8) std::byte element[8];
    std::memset(element, byte, sizeof element);
    Key key = 0;
    encode({element, dtype, 1}, direction, &key);
    return key;
  }

  int64_t* origins() const { return places_.as<int64_t>(); }

  void locate(const Key* keys, int64_t* places) const {
    word_kernels<Key>().locate(keys, source_.count, {key_, key_}, 0, places, count_);
  }

  Elements source_;
  Key key_;
  int64_t count_;
  Scratch places_;
};

// Rearranges the keys alone. The result holds them meanwhile, if they fit.
template <class Key>
void real_values(Rows rows, Arrangement arrangement, int64_t k, std::byte* out) {
  const int64_t length = rows.length;
  const int64_t size = rows.count * length;
  const Direction direction = direction_of(arrangement);
  const int64_t before = arrangement == Arrangement::partition ? size : 0;
  const bool fits = itemsize_of(rows.dtype) == sizeof(Key);
  const Scratch scratch((before + (fits ? 0 : size)) * sizeof(Key));
  Key* arranged = fits ? reinterpret_cast<Key*>(out) : scratch.as<Key>() + before;
  Key* keys = before > 0 ? scratch.as<Key>() : arranged;
  const auto arrange = [&] {
    if (arrangement != Arrangement::partition) return sort_words(keys, rows.count, length);
    for_each_pivot(keys, rows.count, length, k, [=](int64_t start, Key pivot) {
      partition_words(keys + start, length, pivot, arranged + start);
    });
  };
  if (encode(rows.elements(), direction, keys)) {
    arrange();
    return decode(arranged, size, direction, rows.dtype, out);
  }
  const Lookalikes<Key> zeros(rows.elements(), keys, direction, 0);
  const Lookalikes<Key> nans(rows.elements(), keys, direction, 0xff);
  arrange();
  zeros.follow(arranged);
  nans.follow(arranged);
  decode(arranged, size, direction, rows.dtype, out);
  zeros.restore(out);
  nans.restore(out);
}

template <size_t Bytes>
void pick_from_rows(Rows rows, int64_t columns, const int64_t* positions, int64_t width,
                    std::byte* out) {
  const int64_t picks = width * columns;
  parallel_ranges(rows.count * picks, piece_size / 2, [=](int64_t i, int64_t end) {
    int64_t column = i % columns;
    for (int64_t row = i / picks; i < end; ++row) {
      const std::byte* from = rows.data + row * rows.length * Bytes;
      for (const int64_t stop = std::min(end, (row + 1) * picks); i < stop; ++i) {
        std::memcpy(out + i * Bytes, from + (positions[i] * columns + column) * Bytes, Bytes);
        if (++column == columns) column = 0;
      }
    }
  });
}

void block_values(Rows rows, Arrangement arrangement, int64_t k, std::byte* out) {
  if (!is_complex(rows.dtype)) {
    if (itemsize_of(rows.dtype) == 8) return real_values<uint64_t>(rows, arrangement, k, out);
    return real_values<uint32_t>(rows, arrangement, k, out);
  }
  const Scratch positions(rows.count * rows.length * sizeof(int64_t));
  complex_positions(rows, arrangement, k, positions.as<int64_t>());
  pick_values(rows, 1, positions.as<int64_t>(), rows.length, out);
}

template <class Key>
void block_selection(Rows rows, const int64_t* ranks, int64_t rank_count, std::byte* out) {
  const int64_t size = rows.count * rows.length;
  const int64_t wanted = rows.count * rank_count;
  const Scratch scratch((size + wanted) * sizeof(Key));
  auto* keys = scratch.as<Key>();
  Key* found = keys + size;
  encode(rows.elements(), Direction::ascending, keys);
  const bool sorts = is_short<Key>(rows.length);
  if (sorts) sort_words(keys, rows.count, rows.length);
  for (int64_t start = 0; start < wanted; start += rank_count, keys += rows.length) {
    if (sorts) {
      for (int64_t i = start; i < start + rank_count; ++i) found[i] = keys[ranks[i]];
    } else {
      select_words(keys, rows.length, ranks + start, rank_count, found + start);
    }
  }
  decode(found, wanted, Direction::ascending, rows.dtype, out);
}

}  // namespace

void pick_values(Rows rows, int64_t columns, const int64_t* positions, int64_t width,
                 std::byte* out) {
  const int64_t itemsize = itemsize_of(rows.dtype);
  const auto pick = itemsize == 1   ? pick_from_rows<1>
                    : itemsize == 2 ? pick_from_rows<2>
                    : itemsize == 4 ? pick_from_rows<4>
                    : itemsize == 8 ? pick_from_rows<8>
                                    : pick_from_rows<16>;
  pick(rows, columns, positions, width, out);
}

void arrange_values(Rows rows, Arrangement arrangement, int64_t k, std::byte* out) {
  for_each_block(rows, [&](Rows block, int64_t first) {
    block_values(block, arrangement, k, out + first * rows.length * itemsize_of(rows.dtype));
  });
}

void arrange_positions(Rows rows, Arrangement arrangement, int64_t k, int64_t* out) {
  const int64_t width = arrangement == Arrangement::largest ? k : rows.length;
  for_each_block(rows, [&](Rows block, int64_t first) {
    block_positions(block, arrangement, k, out + first * width);
  });
}

void select_values(Rows rows, const int64_t* ranks, int64_t rank_count, std::byte* out) {
  const int64_t itemsize = itemsize_of(rows.dtype);
  const auto select = itemsize == 8 ? block_selection<uint64_t> : block_selection<uint32_t>;
  for_each_block(rows, [&](Rows block, int64_t first) {
    select(block, ranks + first * rank_count, rank_count, out + first * rank_count * itemsize);
  });
}

}  // namespace jiffy::kernels::order
