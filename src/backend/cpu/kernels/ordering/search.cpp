#include "backend/cpu/kernels/ordering/search.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/parallel.h"
#include "core/scratch.h"

namespace jiffy::kernels::order {
namespace {

constexpr int64_t tile = 512;
constexpr int64_t grain = 8 * tile;

// Searches that step together, so that their loads from memory overlap.
constexpr int64_t lanes = 8;

void load_keys(Elements elements, uint64_t* keys) { encode(elements, Direction::ascending, keys); }

void load_keys(Elements elements, WideKey* keys) {
  const WideKeyReader read = wide_key_reader(elements.dtype);
  for (int64_t i = 0; i < elements.count; ++i) keys[i] = read(elements.at(i));
}

// `count` is not 0.
template <bool Right, class Key>
void bisect_lanes(const Key* sorted, int64_t count, const Key* needles, int64_t* out) {
  const auto goes_before = [&](int64_t position, int64_t lane) {
    return Right ? sorted[position] <= needles[lane] : sorted[position] < needles[lane];
  };
  int64_t first[lanes] = {};
  for (; count > 1; count -= count / 2) {
    const int64_t half = count / 2;
#pragma GCC unroll 8
    for (int64_t lane = 0; lane < lanes; ++lane) {
      first[lane] += half & -static_cast<int64_t>(goes_before(first[lane] + half - 1, lane));
    }
  }
  for (int64_t lane = 0; lane < lanes; ++lane)
    out[lane] = first[lane] + goes_before(first[lane], lane);
}

// The haystack's keys, for many needles. It is not empty.
template <class Key>
class KeyedHaystack {
 public:
  explicit KeyedHaystack(Elements elements)
      : count_(elements.count), scratch_(count_ * sizeof(Key)) {
    load_keys(elements, scratch_.as<Key>());
  }

  const Key* keys() const { return scratch_.as<Key>(); }

  // Calls `use(first, count, keys, places)` for each tile of the needles.
  template <class Use>
  void locate(Elements needles, bool right, const Use& use) const {
    const auto bisect = right ? bisect_lanes<true, Key> : bisect_lanes<false, Key>;
    parallel_ranges(needles.count, grain, [&](int64_t first, int64_t end) {
      Key sought[tile + lanes];
      int64_t places[tile];
      for (; first < end; first += tile) {
        const int64_t size = std::min(tile, end - first);
        load_keys(needles.slice(first, size), sought);
        std::fill_n(sought + size, lanes, 0);
        for (int64_t i = 0; i < size; i += lanes) bisect(keys(), count_, sought + i, places + i);
        use(first, size, sought, places);
      }
    });
  }

 private:
  int64_t count_;
  Scratch scratch_;
};

template <class Key>
void search_keys(Elements sorted, Elements needles, SearchSide side, int64_t* out) {
  const KeyedHaystack<Key> haystack(sorted);
  const Key last = haystack.keys()[sorted.count - 1];
  const auto use = [=](int64_t first, int64_t size, const Key* keys, const int64_t* places) {
    if (side == SearchSide::right_inner) {
      for (int64_t i = 0; i < size; ++i) {
        out[first + i] = keys[i] == last ? sorted.count - 1 : places[i];
      }
    } else {
      std::memcpy(out + first, places, size * sizeof(int64_t));
    }
  };
  haystack.locate(needles, side != SearchSide::left, use);
}

// Reads only the elements that the bisection comes to.
bool probe(const Haystack& haystack, Elements needles, SearchSide side, int64_t* out) {
  const Elements& elements = haystack.elements;
  const WideKeyReader read_element = wide_key_reader(elements.dtype);
  const WideKeyReader read_needle = wide_key_reader(needles.dtype);
  std::atomic<bool> is_valid = true;
  const auto key_at = [&](int64_t position) {
    if (haystack.sorter != nullptr) {
      // Read once, since another thread may write to it after the check.
      position = __atomic_load_n(haystack.sorter + position, __ATOMIC_RELAXED);
      if (position < 0 || position >= elements.count) {
        is_valid.store(false, std::memory_order_relaxed);
        position = 0;
      }
    }
    return read_element(elements.at(position * haystack.stride));
  };
  parallel_ranges(needles.count, tile, [&](int64_t i, int64_t end) {
    for (; i < end; ++i) {
      const WideKey needle = read_needle(needles.at(i));
      const WideKey limit = needle + (side == SearchSide::left ? 0 : 1);
      int64_t first = 0;
      for (int64_t count = elements.count; count > 0; count /= 2) {
        first += (count - count / 2) & -static_cast<int64_t>(key_at(first + count / 2) < limit);
      }
      const bool is_last = side == SearchSide::right_inner && needle == key_at(elements.count - 1);
      out[i] = is_last ? elements.count - 1 : first;
    }
  });
  return is_valid.load(std::memory_order_relaxed);
}

// A byte for each key between the least and the greatest, and one for all the others.
void look_up_members(const uint64_t* sorted, int64_t count, Elements needles, bool invert,
                     uint8_t* out) {
  const uint64_t least = sorted[0];
  const uint64_t span = sorted[count - 1] - least + 1;
  const Scratch scratch(span + 1);
  auto* answers = scratch.as<uint8_t>();
  std::memset(answers, invert, span + 1);
  for (int64_t i = 0; i < count; ++i) answers[std::min(sorted[i] - least, span)] = !invert;
  parallel_ranges(needles.count, 4 * grain, [=](int64_t first, int64_t end) {
    uint64_t keys[tile];
    for (; first < end; first += tile) {
      const int64_t size = std::min(tile, end - first);
      load_keys(needles.slice(first, size), keys);
      for (int64_t i = 0; i < size; ++i) out[first + i] = answers[std::min(keys[i] - least, span)];
    }
  });
}

template <class Key>
void find_member_keys(Elements sorted, Elements needles, bool invert, uint8_t* out) {
  const KeyedHaystack<Key> haystack(sorted);
  const Key* keys = haystack.keys();
  const int64_t last = sorted.count - 1;
  if constexpr (sizeof(Key) == sizeof(uint64_t)) {
    // The table then takes no more memory than the keys would.
    if (keys[last] - keys[0] < static_cast<uint64_t>(sorted.count + needles.count) * sizeof(Key)) {
      return look_up_members(keys, sorted.count, needles, invert, out);
    }
  }
  const auto use = [=](int64_t first, int64_t size, const Key* sought, const int64_t* places) {
    for (int64_t i = 0; i < size; ++i) {
      out[first + i] = (keys[std::min(places[i], last)] == sought[i]) != invert;
    }
  };
  haystack.locate(needles, false, use);
}

bool share_narrow_keys(Elements a, Elements b) {
  return a.dtype == b.dtype && !is_complex(a.dtype);
}

}  // namespace

bool search(const Haystack& haystack, Elements needles, SearchSide side, int64_t* out) {
  const Elements& sorted = haystack.elements;
  if (sorted.count == 0) {
    std::fill_n(out, needles.count, 0);
  } else if (haystack.sorter != nullptr || haystack.stride != 1 ||
             is_worth_probing(sorted.count, needles.count)) {
    return probe(haystack, needles, side, out);
  } else if (share_narrow_keys(sorted, needles)) {
    search_keys<uint64_t>(sorted, needles, side, out);
  } else {
    search_keys<WideKey>(sorted, needles, side, out);
  }
  return true;
}

void find_members(Elements sorted, Elements needles, bool invert, uint8_t* out) {
  const WideKeyReader read = wide_key_reader(sorted.dtype);
  while (sorted.count > 0 && is_nan(read(sorted.at(sorted.count - 1)))) --sorted.count;
  if (sorted.count == 0) {
    std::memset(out, invert, needles.count);
  } else if (share_narrow_keys(sorted, needles)) {
    find_member_keys<uint64_t>(sorted, needles, invert, out);
  } else {
    find_member_keys<WideKey>(sorted, needles, invert, out);
  }
}

bool is_ascending(const Haystack& haystack) {
  const WideKeyReader read = wide_key_reader(haystack.elements.dtype);
  WideKey previous = 0;
  for (int64_t i = 0; i < haystack.elements.count; ++i) {
    const WideKey key = read(haystack.elements.at(i * haystack.stride));
    if (key < previous) return false;
    previous = key;
  }
  return true;
}

}  // namespace jiffy::kernels::order
