#include "kernels/scalar/sort_rows.h"

#include <algorithm>
#include <cstring>

#include "core/scratch.h"
#include "core/threads.h"
#include "kernels/scalar/sort_words.h"

namespace jiffy::kernels::order {
namespace {

// A block of short rows is encoded at once, and stays in the cache. It takes about 20 us.
constexpr int64_t block_elements = 4096;

template <class Body>
void for_each_block(Rows rows, const Body& body) {
  const int64_t grain = rows.count == 1 ? 1 : std::max<int64_t>(1, block_elements / rows.length);
  parallel_ranges(rows.count, grain,
                  [&](int64_t first, int64_t end) { body(rows.slice(first, end), first); });
}

Direction direction_of(Arrangement arrangement) {
  if (arrangement == Arrangement::largest) return Direction::reversed;
  return arrangement == Arrangement::descending ? Direction::descending : Direction::ascending;
}

// The key of some rank, and how many keys are below it and equal to it.
template <class Key>
struct Pivot {
  // `work` has room for twice `count` keys.
  Pivot(const Key* keys, int64_t count, int64_t rank, Key* work) {
    std::memcpy(work, keys, count * sizeof(Key));
    select_words(work, work + count, count, &rank, 1);
    const Key found = work[rank];
    int64_t lower = 0;
    int64_t same = 0;
    for (int64_t i = 0; i < count; ++i) {
      lower += keys[i] < found;
      same += keys[i] == found;
    }
    key = found;
    below = lower;
    equal = same;
  }

  Key key;
  int64_t below;
  int64_t equal;
};

// Calls `put(place, i)` with the place of each key in the partition.
template <class Key, class Put>
void partition(const Key* keys, int64_t count, int64_t rank, Key* work, const Put& put) {
  const Pivot pivot(keys, count, rank, work);
  int64_t low = 0;
  int64_t middle = pivot.below;
  int64_t high = pivot.below + pivot.equal;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t is_low = keys[i] < pivot.key;
    const int64_t is_high = keys[i] > pivot.key;
    put(middle + ((low - middle) & -is_low) + ((high - middle) & -is_high), i);
    low += is_low;
    high += is_high;
    middle += 1 - is_low - is_high;
  }
}

// Finds the k least keys of a row in one pass. It collects those that beat the worst of the best k
// so far, and weeds them out whenever it is full.
class LeastKeys {
 public:
  LeastKeys(int64_t length, int64_t k)
      : k_(k),
        capacity_(std::min(length, std::max<int64_t>(3 * k, 32))),
        scratch_(4 * capacity_ * sizeof(uint64_t)) {}

  void find(const uint64_t* keys, int64_t length, int64_t* out) const {
    int64_t size = 0;
    for (; size < capacity_; ++size) hold(size, keys[size], size);
    // A network sorts the last few in less time than weeding them would take.
    for (int64_t i = size; i < length || size > std::max<int64_t>(k_, 16);) {
      const uint64_t worst = weed(size);
      for (size = k_; i < length && size < capacity_; ++i) {
        if (keys[i] < worst) [[unlikely]] {
          hold(size++, keys[i], i);
        }
      }
    }
    auto* order = reinterpret_cast<int64_t*>(work() + capacity_);
    argsort_words(held(), work(), size, order);
    for (int64_t i = 0; i < k_; ++i) out[i] = positions()[order[i]];
  }

 private:
  uint64_t* held() const { return scratch_.as<uint64_t>(); }
  int64_t* positions() const { return scratch_.as<int64_t>() + capacity_; }
  uint64_t* work() const { return held() + 2 * capacity_; }

  void hold(int64_t place, uint64_t key, int64_t position) const {
    held()[place] = key;
    positions()[place] = position;
  }

  // Keeps the best k in their order, and returns the worst of them.
  uint64_t weed(int64_t size) const {
    const Pivot pivot(held(), size, k_ - 1, work());
    int64_t ties_wanted = k_ - pivot.below;
    for (int64_t i = 0, kept = 0; i < size; ++i) {
      const uint64_t key = held()[i];
      hold(kept, key, positions()[i]);
      ties_wanted -= key == pivot.key;
      kept += (key < pivot.key) | ((key == pivot.key) & (ties_wanted >= 0));
    }
    return pivot.key;
  }

  int64_t k_;
  int64_t capacity_;
  Scratch scratch_;
};

// A whole sort serves for every arrangement: by the minor word, and then by the major one.
void complex_positions(Rows rows, Direction direction, int64_t width, int64_t* out) {
  const int64_t length = rows.length;
  const Scratch scratch(5 * length * sizeof(uint64_t));
  auto* major = scratch.as<uint64_t>();
  uint64_t* keys = major + length;
  uint64_t* spare = keys + length;
  int64_t* first = scratch.as<int64_t>() + 3 * length;
  int64_t* second = first + length;
  for (int64_t row = 0; row < rows.count; ++row, out += width) {
    encode_complex(rows.slice(row, row + 1).elements(), direction, major, keys);
    argsort_words(keys, spare, length, first);
    for (int64_t i = 0; i < length; ++i) keys[i] = major[first[i]];
    argsort_words(keys, spare, length, second);
    for (int64_t i = 0; i < width; ++i) out[i] = first[second[i]];
  }
}

void block_positions(Rows rows, Arrangement arrangement, int64_t k, int64_t* out) {
  const int64_t length = rows.length;
  const int64_t size = rows.count * length;
  const bool is_largest = arrangement == Arrangement::largest;
  if (is_complex(rows.dtype)) {
    return complex_positions(rows, direction_of(arrangement), is_largest ? k : length, out);
  }
  const int64_t work_rows = is_largest ? 0 : arrangement == Arrangement::partition ? 2 : 1;
  const Scratch scratch((size + work_rows * length) * sizeof(uint64_t));
  auto* keys = scratch.as<uint64_t>();
  encode(rows.elements(), direction_of(arrangement), keys);
  if (is_largest) {
    const LeastKeys least(length, k);
    for (int64_t row = 0; row < rows.count; ++row) {
      least.find(keys + row * length, length, out + row * k);
    }
    return;
  }
  for (int64_t start = 0; start < size; start += length) {
    if (arrangement == Arrangement::partition) {
      partition(keys + start, length, k, keys + size,
                [to = out + start](int64_t place, int64_t i) { to[place] = i; });
    } else {
      argsort_words(keys + start, keys + size, length, out + start);
    }
  }
}

// Rearranges the keys alone. Returns false if they would not give the elements back.
template <class Key>
bool block_values_by_keys(Rows rows, Arrangement arrangement, int64_t k, std::byte* out) {
  const int64_t length = rows.length;
  const int64_t size = rows.count * length;
  const bool partitions = arrangement == Arrangement::partition;
  const Scratch scratch((size + (partitions ? 2 : 1) * length) * sizeof(Key));
  auto* keys = scratch.as<Key>();
  Key* work = keys + size;
  if (!encode(rows.elements(), direction_of(arrangement), keys)) return false;
  for (Key* row = keys; row < work; row += length) {
    if (partitions) {
      partition(row, length, k, work, [=](int64_t place, int64_t i) { work[place] = row[i]; });
      std::memcpy(row, work, length * sizeof(Key));
    } else {
      sort_words(row, work, length);
    }
  }
  decode(keys, size, direction_of(arrangement), rows.dtype, out);
  return true;
}

template <size_t Bytes>
void gather_rows(Rows rows, const int64_t* positions, std::byte* out) {
  for (int64_t start = 0; start < rows.count * rows.length; start += rows.length) {
    for (int64_t i = start; i < start + rows.length; ++i) {
      std::memcpy(out + i * Bytes, rows.data + (start + positions[i]) * Bytes, Bytes);
    }
  }
}

void block_values(Rows rows, Arrangement arrangement, int64_t k, std::byte* out) {
  const int64_t itemsize = itemsize_of(rows.dtype);
  if (!is_complex(rows.dtype)) {
    const auto by_keys =
        itemsize == 8 ? block_values_by_keys<uint64_t> : block_values_by_keys<uint32_t>;
    if (by_keys(rows, arrangement, k, out)) return;
  }
  const Scratch positions(rows.count * rows.length * sizeof(int64_t));
  block_positions(rows, arrangement, k, positions.as<int64_t>());
  const auto gather = itemsize == 2   ? gather_rows<2>
                      : itemsize == 4 ? gather_rows<4>
                      : itemsize == 8 ? gather_rows<8>
                                      : gather_rows<16>;
  gather(rows, positions.as<int64_t>(), out);
}

template <class Key>
void block_selection(Rows rows, const int64_t* ranks, int64_t rank_count, std::byte* out) {
  const int64_t size = rows.count * rows.length;
  const int64_t wanted = rows.count * rank_count;
  const Scratch scratch(rank_count * sizeof(int64_t) + (size + rows.length + wanted) * sizeof(Key));
  auto* unordered_ranks = scratch.as<int64_t>();
  auto* keys = reinterpret_cast<Key*>(unordered_ranks + rank_count);
  Key* spare = keys + size;
  Key* found = spare + rows.length;
  encode(rows.elements(), Direction::ascending, keys);
  for (int64_t start = 0; start < wanted; start += rank_count, keys += rows.length) {
    std::copy_n(ranks + start, rank_count, unordered_ranks);
    select_words(keys, spare, rows.length, unordered_ranks, rank_count);
    for (int64_t i = start; i < start + rank_count; ++i) found[i] = keys[ranks[i]];
  }
  decode(found, wanted, Direction::ascending, rows.dtype, out);
}

}  // namespace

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
