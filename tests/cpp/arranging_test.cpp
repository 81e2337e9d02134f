// The C++ spellings of the functions that arrange and multiply arrays.

#include <gtest/gtest.h>

#include "jiffy/jiffy.h"
#include "jiffy/products.h"
#include "primitives/indexing.h"
#include "values.h"

namespace jiffy {
namespace {

TEST(Arranging, BracesChooseTheListForms) {
  const Array x = array<int64_t>({1, 2, 3});
  EXPECT_EQ(to_string(repeat(x, 2)), "[1 1 2 2 3 3]");
  EXPECT_EQ(to_string(repeat(x, {2, 0, 1})), "[1 1 3]");
  EXPECT_EQ(to_string(roll(x, {1})), "[3 1 2]");
  EXPECT_EQ(to_string(split_at(x, {1})[1]), "[2 3]");
  EXPECT_EQ(to_string(insert_at(erase(x, {1}), {0, 2}, 9)), "[9 1 3 9]");
  EXPECT_EQ(to_string(pad(x, {2}, {1}, {.mode = PadMode::reflect})), "[3 2 1 2 3 2]");
}

TEST(Arranging, BracesNestBlocks) {
  const Array x = array<int64_t>({1, 2});
  EXPECT_EQ(to_string(block({x, 3})), "[1 2 3]");
  EXPECT_EQ(to_string(block({{x}, {x}})), "[[1 2]\n [1 2]]");
  EXPECT_EQ(to_string(block({{x, 3}, {0, x}})), "[[1 2 3]\n [0 1 2]]");
  EXPECT_THROW(block({{x, x}, x}), ValueError);
}

TEST(Arranging, ProductsAgree) {
  const Array x = reshape(arange(6), {2, 3});
  EXPECT_EQ(trace(tensordot(x, x, {1}, {1})).item<int64_t>(), 55);
  EXPECT_EQ(einsum("ij,ij", {x, x}).item<int64_t>(), 55);
  EXPECT_EQ(to_string(vecdot(x, x)), "[ 5 50]");
  EXPECT_THROW(einsum("ij,jk", {x, x}), ValueError);
}

// As when another thread changes a mask after it was counted.
TEST(Nonzero, AStaleCountStillGivesCoordinatesInRange) {
  const Array mask = reshape(array({false, true, false, true, false, true}), {2, 3});
  const Results fewer = primitives::nonzero_p.bind_all({&mask}, {2});
  EXPECT_EQ(values_of(fewer[0]), (Values{0, 1}));
  EXPECT_EQ(values_of(fewer[1]), (Values{1, 0}));
  const Results more = primitives::nonzero_p.bind_all({&mask}, {5});
  EXPECT_EQ(values_of(more[0]), (Values{0, 1, 1, 0, 0}));
  EXPECT_EQ(values_of(more[1]), (Values{1, 0, 2, 0, 0}));
}

}  // namespace
}  // namespace jiffy
