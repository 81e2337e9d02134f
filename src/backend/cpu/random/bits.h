// A stream's blocks (primitives/random.h), as words and fractions.
#pragma once

#include <cstdint>

#include "backend/cpu/kernels/table.h"
#include "primitives/random.h"

namespace jiffy::cpu::random {

using primitives::Ticket;

inline constexpr int64_t tile_blocks = 128;
inline constexpr int64_t words_per_block = 4;

inline uint64_t wide_word(const uint32_t* words, int64_t i) {
  return words[2 * i] | uint64_t{words[2 * i + 1]} << 32;
}

/// In (0, 1), and symmetric about a half.
inline double open_fraction(uint64_t word) {
  return (static_cast<double>(static_cast<int64_t>(word >> 12)) + 0.5) * 0x1p-52;
}

/// From 0 to `highest`, by scaling a block as a fraction of 128 bits. Nothing is rejected, and the
/// bias is under 2^-64.
inline uint64_t scaled(uint64_t low_word, uint64_t high_word, uint64_t highest) {
  using Wide = unsigned __int128;
  const Wide range = Wide{highest} + 1;
  return static_cast<uint64_t>((range * high_word + (range * low_word >> 64)) >> 64);
}

/// The endless supply of bits at one position.
class Bits {
 public:
  Bits(const Ticket& ticket, int64_t element, const uint32_t* first_round)
      : ticket_{ticket.key, ticket.position + element, ticket.row},
        words_{wide_word(first_round, 0), wide_word(first_round, 1)} {}

  uint64_t word() {
    if (used_ == 2) next_round();
    return words_[used_++];
  }

  double fraction() { return open_fraction(word()); }

  uint64_t up_to(uint64_t highest) {
    const uint64_t low_word = word();
    return scaled(low_word, word(), highest);
  }

 private:
  void next_round();

  Ticket ticket_;
  uint64_t words_[2];
  int used_ = 0;
};

/// Calls `visit(element, bits)` for the elements of a ticket from `begin` to `end`, in order.
template <class Visit>
void for_each_element(const Ticket& ticket, int64_t begin, int64_t end, const Visit& visit) {
  uint32_t words[tile_blocks * words_per_block];
  for (; begin < end; begin += tile_blocks) {
    const int64_t count = end - begin < tile_blocks ? end - begin : tile_blocks;
    kernels::table.philox(words, count, ticket.key, ticket.position + begin, ticket.row);
    for (int64_t i = 0; i < count; ++i) {
      Bits bits(ticket, begin + i, words + i * words_per_block);
      visit(begin + i, bits);
    }
  }
}

}  // namespace jiffy::cpu::random
