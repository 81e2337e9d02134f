// A probe that skipped part of its work would overstate the machine's limits.
#include <gtest/gtest.h>

#include <algorithm>
#include <iterator>

#include "backend/cpu/kernels/table.h"

namespace jiffy::kernels {
namespace {

constexpr int64_t unit = probe_unit / 8;  // in words

void expect_every_word_used(int64_t read, int64_t written, ProbeStyle style) {
  alignas(64) uint64_t from[4 * unit] = {};
  alignas(64) uint64_t to[4 * unit];
  for (int64_t marked = 0; marked < 4 * unit; ++marked) {
    std::ranges::fill(to, 1);
    from[marked] = 2;
    const uint64_t seen = table.probes.memory(to, written * 8, from, read * 8, style);
    ASSERT_EQ(seen, marked >= written && marked < read ? 2U : 0U) << marked;
    for (int64_t i = 0; i < std::ssize(to); ++i) {
      ASSERT_EQ(to[i], i >= written ? 1U : i < read ? from[i] : 0U) << i;
    }
    from[marked] = 0;
  }
}

TEST(Probes, MemoryIsReadAndWrittenWhole) {
  for (const ProbeStyle style : {ProbeStyle::plain, ProbeStyle::streams}) {
    expect_every_word_used(3 * unit, 0, style);
    expect_every_word_used(3 * unit, unit, style);
    expect_every_word_used(unit, 3 * unit, style);
  }
}

}  // namespace
}  // namespace jiffy::kernels
