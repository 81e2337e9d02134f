// Ragged, and vmap over its rows, from C++.
#include <gtest/gtest.h>

#include <cmath>

#include "values.h"

namespace jiffy {
namespace {

Ragged small() { return Ragged::from_lengths(array({5.0F, 7.0F, 2.0F}), array({2, 0, 1, 0})); }

Ragged sequences() {
  return {random::Generator(0).standard_normal({9, 3}, float64), array({0, 4, 4, 6, 9})};
}

void expect_near(const Array& actual, const Array& expected) {
  ASSERT_EQ(actual.shape(), expected.shape());
  EXPECT_TRUE(all(isclose(actual, expected, 1e-9, 1e-12)).item<bool>()) << actual << expected;
}

TEST(Ragged, RowsAndReductions) {
  const Ragged x = small();
  EXPECT_EQ(values_of(x[0]), Values({5, 7}));
  EXPECT_EQ(values_of(sum(x, 1)), Values({12, 0, 2, 0}));
  EXPECT_EQ(values_of(max(x, 1, false, 3)), Values({7, 3, 3, 3}));
  EXPECT_EQ(values_of(x[Slice{{}, {}, 2}].last()), Values({7, 2}));
  EXPECT_EQ(values_of(flip(cumsum(x, 1), 1).to_padded(-1)), Values({12, 5, -1, -1, 2, -1, -1, -1}));
  EXPECT_EQ(values_of(x.filter(x < 6).lengths()), Values({1, 0, 1, 0}));
  EXPECT_EQ(repr(x[Slice{2, 3}]), "Ragged([[2.]], dtype=float32)");
  EXPECT_THROW(max(x, 1), ValueError);
  EXPECT_THROW(Ragged(zeros({3}), array({0, 2, 1})), ValueError);
}

TEST(Ragged, ADenseValueForEachRowBroadcasts) {
  const Ragged x = small();
  EXPECT_EQ(values_of((-square(x - mean(x, 1, true)) * 2).values()), Values({-2, -2, 0}));
  EXPECT_EQ(values_of(where(x > 5, 0, x).values()), Values({5, 0, 2}));
  EXPECT_THROW(x + ones({4}), ValueError);
}

// Checks the value and the gradient against a loop, and returns how often vmap called the model.
int compare_with_loop(const std::function<Row(const Row& x, const Array& w)>& model) {
  const Ragged x = sequences();
  int calls = 0;
  const auto mapped = [&](const Arrays& w) {
    const RowFunction on_row = [&](const Rows& rows) {
      ++calls;
      return Rows{model(rows[0], w[0])};
    };
    const auto results = vmap(mask(on_row))({x.to_padded(NAN), x.lengths()});
    return sum(sin(std::get<Array>(results[0])));
  };
  const auto looped = [&](const Arrays& w) {
    Array total = zeros({}, float64);
    for (int64_t row = 0; row < x.row_count(); ++row)
      total = total + sum(sin(model(x[row], w[0]).array()));
    return total;
  };
  const Arrays w = {random::Generator(1).standard_normal({3, 3}, float64)};
  const auto [value, gradients] = value_and_grad(mapped)(w);
  const auto [expected_value, expected_gradients] = value_and_grad(looped)(w);
  expect_near(value, expected_value);
  expect_near(gradients[0], expected_gradients[0]);
  return calls;
}

TEST(RaggedVmap, PoolingRunsOnce) {
  EXPECT_EQ(1, compare_with_loop([](const Row& x, const Array& w) {
              const Row h = tanh(matmul(flip(x, 0), w) + sum(index(x, {Slice{1}}), 0));
              return matmul(softmax(matmul(h, index(w, {0}))), cumsum(h, 0));
            }));
}

TEST(RaggedVmap, ProductsAndLookupsRunOnce) {
  EXPECT_EQ(1, compare_with_loop([](const Row& x, const Array& w) {
              const Row picked = take(w, argmax(x, 1), 0);
              return prod(picked * x, 0) + sum(cumprod(x, 0) * max(x, -1, true), 0);
            }));
}

TEST(RaggedVmap, ACallThatNoRuleCoversStartsAgain) {
  EXPECT_EQ(5, compare_with_loop([](const Row& x, const Array& w) {
              return sum(cumsum(matmul(x, w)));  // of the flattened row
            }));
}

TEST(RaggedVmap, ScanRunsOnce) {
  EXPECT_EQ(1, compare_with_loop([](const Row& x, const Array& w) {
              const auto step = [&](const Arrays& h, const Arrays& t) {
                return ScanResult{{tanh(t[0] + matmul(h[0], w))}, h};
              };
              const RowScanResult result = scan(step, {zeros({3}, float64)}, Rows{x});
              return sum(result.outputs[0], 0) + result.carry[0];
            }));
}

TEST(RaggedVmap, AnyOtherFunctionStartsAgainForEachRow) {
  EXPECT_EQ(5, compare_with_loop([](const Row& x, const Array& w) {
              return sum(sort(matmul(x, w), 0), 0) * x.shape()[0];
            }));
}

TEST(RaggedVmap, ResultsMayBeRagged) {
  const RowFunction tail = [](const Rows& rows) { return Rows{index(rows[0], {Slice{1}})}; };
  const Ragged result = std::get<Ragged>(vmap(tail, {.out_axes = {ragged_axis}})({small()})[0]);
  EXPECT_EQ(values_of(result.lengths()), Values({1, 0, 0, 0}));
  EXPECT_EQ(values_of(result.values()), Values({7}));
  EXPECT_THROW(vmap(tail)({small()}), ValueError);
}

}  // namespace
}  // namespace jiffy
