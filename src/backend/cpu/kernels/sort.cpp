// The passes over keys that the compiler vectorises, and the table of all the sorting kernels.
#include "backend/cpu/kernels/sort.h"

#include "backend/cpu/kernels/install.h"
#include "backend/cpu/kernels/sort_codes.h"
#include "backend/cpu/kernels/sort_filters.h"
#include "backend/cpu/kernels/sort_network.h"

namespace jiffy::kernels::JIFFY_ISA {
namespace sorting {
namespace {

using order::Coding;

template <class Word>
Word lesser(Word a, Word b) {
  return a < b ? a : b;
}

template <class Word>
Word greater(Word a, Word b) {
  return a < b ? b : a;
}

// Calls `visitor` with the code of elements whose size is in [Least, Most].
template <size_t Least, size_t Most, class Visitor>
void visit_code(Coding coding, const Visitor& visitor) {
  const auto of_width = [&]<class Bits>(Bits /*tag*/) {
    if constexpr (sizeof(Bits) >= Least && sizeof(Bits) <= Most) {
      if constexpr (sizeof(Bits) > 1) {
        if (coding.fraction_bits > 0)
          return visitor(FloatCode<Bits>(coding.fraction_bits, coding.direction));
      }
      const bool is_signed = coding.kind == detail::Kind::signed_integer;
      const auto flipped =
          static_cast<Bits>((is_signed ? sign_bit<Bits> : 0) ^
                            (coding.direction == Direction::ascending ? 0 : ~Bits{0}));
      if constexpr (sizeof(Bits) == 1) {
        if (coding.kind == detail::Kind::boolean) return visitor(BoolCode{{flipped}});
      }
      visitor(IntegerCode<Bits>{flipped});
    }
  };
  switch (coding.itemsize) {
    case 1:
      return of_width(uint8_t{});
    case 2:
      return of_width(uint16_t{});
    case 4:
      return of_width(uint32_t{});
    default:
      return of_width(uint64_t{});
  }
}

template <class Key>
bool encode(const std::byte* elements, int64_t count, Coding coding, Key* keys) {
  bool is_exact = true;
  visit_code<1, sizeof(Key)>(coding, [=, &is_exact]<class Code>(const Code code) {
    const auto* from = reinterpret_cast<const typename Code::Bits*>(elements);
    Key* __restrict to = keys;
    const int64_t end = count;
    typename Code::Bits lost = 0;
    for (int64_t i = 0; i < end; ++i) {
      const auto bits = from[i];
      lost |= code.lost(bits);
      to[i] = code.key(bits);
    }
    is_exact = lost == 0;
  });
  return is_exact;
}

template <class Key>
void decode(const Key* keys, int64_t count, Coding coding, std::byte* out) {
  visit_code<sizeof(Key) == 8 ? 8 : 1, sizeof(Key)>(coding, [=]<class Code>(const Code code) {
    auto* to = reinterpret_cast<typename Code::Bits*>(out);
    const Key* from = keys;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) to[i] = code.bits(from[i]);
  });
}

template <class Word>
order::Tally tally(const Word* words, int64_t count, order::Interval<Word> interval) {
  constexpr int64_t most_for_counter = int64_t{1} << 30;
  order::Tally total = {0, count};
  for (int64_t start = 0; start < count; start += most_for_counter) {
    const int64_t end = lesser(count, start + most_for_counter);
    Word below = 0;
    Word above = 0;
    for (int64_t i = start; i < end; ++i) {
      below += words[i] < interval.least;
      above += words[i] > interval.most;
    }
    total.below += below;
    total.within -= below + above;
  }
  return total;
}

template <class Word>
void fold(const Word* words, int64_t count, Word* least, int64_t width) {
  __builtin_memcpy(least, words, width * sizeof(Word));
  for (int64_t start = width; start < count; start += width) {
    const int64_t length = lesser(width, count - start);
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) least[i] = lesser(least[i], words[start + i]);
  }
}

template <class Key>
order::Spread<Key> spread(const Key* keys, int64_t count) {
  constexpr Key middle = sign_bit<Key>;
  Key least = ~Key{0};
  Key most = 0;
  Key bits_used = middle;
  // Distances from the middle wrap round, which puts the keys on its other side out of the running.
  Key nearest_below = ~Key{0};
  Key nearest_above = ~Key{0};
  for (int64_t i = 0; i < count; ++i) {
    least = lesser(least, keys[i]);
    most = greater(most, keys[i]);
    bits_used |= keys[i];
    nearest_below = lesser<Key>(nearest_below, middle - 1 - keys[i]);
    nearest_above = lesser<Key>(nearest_above, keys[i] - (middle + 1));
  }
  const int zero_bits = __builtin_ctzll(bits_used);
  const Key slack = (Key{1} << zero_bits) - 1;
  return {lesser(least, middle), least < middle ? middle - nearest_below + slack : middle,
          most > middle ? middle + nearest_above - slack : middle, greater(most, middle),
          zero_bits};
}

template <class Key, class Packed>
void pack(const Key* keys, int64_t rows, int64_t length, int64_t first, order::Packing<Key> packing,
          Packed* out) {
  const auto [least, low_end, high_start, most, zero_bits] = packing.spread;
  for (int64_t row = 0; row < rows; ++row, keys += length, out += length) {
    auto position = static_cast<Packed>(first);
    for (int64_t i = 0; i < length; ++i, ++position) {
      const Key closed =
          lesser(keys[i], low_end) + greater(keys[i], high_start) - (least + high_start);
      out[i] =
          static_cast<Packed>(closed >> packing.dropped_bits) << packing.position_bits | position;
    }
  }
}

template <class Word>
void unpack(const Word* words, int64_t count, Word mask, int64_t* out) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = words[i] & mask;
}

template <class Word>
constexpr order::WordKernels<Word> word_kernels = {
    .encode = encode<Word>,
    .decode = decode<Word>,
    .sort = Network<Word>::sort,
    .most_for_network = Network<Word>::most_rows* Lanes<Word>::size,
    .sort_side_by_side = Network<Word>::sort_side_by_side,
    .lanes = Lanes<Word>::size,
    .most_side_by_side = Network<Word>::most_rows,
    .split = split<Word>,
    .tally = tally<Word>,
    .collect = collect<Word>,
    .locate = locate<Word>,
    .fold = fold<Word>,
    .spread = spread<Word>,
    .pack_narrow = pack<Word, uint32_t>,
    .pack_wide = pack<Word, uint64_t>,
    .find_tie = find_tie<Word>,
    .unpack = unpack<Word>,
};

constexpr order::SortKernels all_kernels = {word_kernels<uint32_t>, word_kernels<uint64_t>};

}  // namespace
}  // namespace sorting

void install_sort(Table& table) { table.sort = &sorting::all_kernels; }

}  // namespace jiffy::kernels::JIFFY_ISA
