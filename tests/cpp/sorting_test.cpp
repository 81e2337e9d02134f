// The C++ spellings of sorting, sets and statistics. The Python tests cover their values.
#include "jiffy/sorting.h"

#include <gtest/gtest.h>

#include "jiffy/sets.h"
#include "jiffy/statistics.h"
#include "values.h"

namespace jiffy {
namespace {

TEST(Sorting, OrdersAndSearches) {
  const Array x = array({3.0F, 1.0F, 2.0F, 1.0F});
  EXPECT_EQ(values_of(sort(x)), (Values{1, 1, 2, 3}));
  EXPECT_EQ(values_of(argsort(x, 0, true)), (Values{0, 2, 1, 3}));
  EXPECT_EQ(values_of(partition(x, {2})), (Values{1, 1, 2, 3}));
  EXPECT_EQ(values_of(topk(x, 2).second), (Values{0, 2}));
  EXPECT_EQ(values_of(lexsort({-arange(4), x})), (Values{3, 1, 2, 0}));
  EXPECT_EQ(searchsorted(x, 1, Side::right, argsort(x)).item<int>(), 2);
}

TEST(Sets, GiveOnlyThePartsAskedFor) {
  const Unique found = unique(array({3, 1, 3}), {.counts = true});
  EXPECT_EQ(values_of(found.values), (Values{1, 3}));
  EXPECT_EQ(values_of(found.counts), (Values{1, 2}));
  EXPECT_FALSE(found.indices.defined());
  EXPECT_TRUE(isin(3, found.values).item<bool>());
}

TEST(Statistics, TakeScalarsAndOptions) {
  const Array x = arange(11.0);
  EXPECT_EQ(quantile(x, 0.1, {}, false, QuantileMethod::higher).item<float>(), 1);
  EXPECT_EQ(values_of(histogram(x, 2, {.range = array({0, 4})}).first), (Values{2, 3}));
  EXPECT_EQ(values_of(histogram(x, array({0, 1, 9})).first), (Values{1, 9}));
  EXPECT_EQ(interp(-1, x, x, {.left = array(7)}).item<float>(), 7);
  EXPECT_EQ(cov(x, {}, {.correction = 0}).item<float>(), 10);
  EXPECT_THROW(average(x, 0, zeros({11})), ValueError);
}

}  // namespace
}  // namespace jiffy
