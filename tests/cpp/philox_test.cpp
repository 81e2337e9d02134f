// The generator against the known answers published with Random123 (tests/kat_vectors).
#include <gtest/gtest.h>

#include <array>

#include "backend/cpu/kernels/table.h"

namespace jiffy::kernels {
namespace {

using Words = std::array<uint32_t, 4>;

uint64_t joined(uint32_t low, uint32_t high) { return low | uint64_t{high} << 32; }

// At each place of a run of blocks, so that the vector body and the tail are both checked.
void expect_block(Words counter, std::array<uint32_t, 2> key, Words expected) {
  constexpr int blocks = 37;
  for (int place = 0; place < blocks; ++place) {
    uint32_t out[4 * blocks];
    table.philox(out, blocks, joined(key[0], key[1]), joined(counter[0], counter[1]) - place,
                 joined(counter[2], counter[3]));
    const uint32_t* block = out + 4 * place;
    EXPECT_EQ(Words({block[0], block[1], block[2], block[3]}), expected) << place;
  }
}

TEST(Philox, KnownAnswers) {
  expect_block({0, 0, 0, 0}, {0, 0}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  expect_block({~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  expect_block({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0},
               {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

}  // namespace
}  // namespace jiffy::kernels
