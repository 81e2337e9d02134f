// The public C++ API, as a user would call it. Python's tests cover each op in depth.
#include <gtest/gtest.h>

#include <complex>

#include <cmath>

#include "values.h"

namespace jiffy {
namespace {

// Made before main, so the kernels must have been chosen by then.
const Array global_sum = sum(ones({2, 3}) * 2.0F);

TEST(Api, WorksInStaticInitialisers) { EXPECT_EQ(global_sum.item<float>(), 12); }

TEST(Api, BroadcastsAndPromotes) {
  const Array x = reshape(arange(6), {2, 3}) + array({0.5F, 1.5F, 2.5F});
  EXPECT_EQ(x.dtype(), float32);
  EXPECT_EQ(x.shape(), Dims({2, 3}));
  EXPECT_EQ(values_of(x), Values({0.5, 2.5, 4.5, 3.5, 5.5, 7.5}));
  EXPECT_EQ((2.0 * x).dtype(), float32);
  EXPECT_EQ(values_of(sum(x, 1)), Values({7.5, 16.5}));
  EXPECT_EQ(values_of(where(x > 4, x, 0)), Values({0, 0, 4.5, 0, 5.5, 7.5}));
  EXPECT_EQ(values_of(clip(x, 1, {})), Values({1, 2.5, 4.5, 3.5, 5.5, 7.5}));
  EXPECT_EQ(argmax(x).item<int>(), 5);
}

TEST(Api, ViewsWriteThrough) {
  const Array x = zeros({3, 2});
  const Array column = index(x, {Slice{.start = 1}, 0});
  column += 5;
  assign(x, {array({0, 2}), 1}, array({7.0, 8.0}));
  EXPECT_EQ(values_of(x), Values({0, 7, 5, 0, 5, 8}));
  EXPECT_EQ(values_of(index(x, {Slice{.step = -1}, newaxis, 1})), Values({8, 0, 7}));
  EXPECT_EQ(values_of(matmul(transpose(x), x)), Values({50, 40, 40, 113}));
  EXPECT_EQ(stack({x, x}, -1).shape(), Dims({3, 2, 2}));
}

TEST(Api, SharesAndReleasesTheCallersMemory) {
  float memory[] = {1, 2, 3, 4};
  int releases = 0;
  {
    const Array row = index(from_buffer(memory, float32, {2, 2}, {}, [&] { ++releases; }), {1});
    row *= 10;
    EXPECT_EQ(releases, 0);
  }
  EXPECT_EQ(releases, 1);
  EXPECT_EQ(memory[3], 40);
}

TEST(Api, ErrorsNameTheOperationAndShapes) {
  try {
    matmul(ones({3, 4}), ones({5, 2}));
    FAIL() << "no error";
  } catch (const ValueError& error) {
    EXPECT_STREQ(error.what(), "matmul: cannot multiply shapes (3, 4) and (5, 2): 4 != 5");
  }
  EXPECT_THROW(index(ones({2}), {2}), IndexError);
  EXPECT_THROW(sum(ones({2}), 1), AxisError);
  EXPECT_THROW(ones({2}).data<double>(), TypeError);
  EXPECT_THROW(array(300).item<uint8_t>(), OverflowError);
  EXPECT_THROW(ones({2}, uint8) + 300, OverflowError);
  EXPECT_THROW(broadcast_to(ones({1}), {2}).mutable_data<float>(), ValueError);
}

// These would write to a temporary, or take `keepdims` for an axis.
template <class X>
constexpr bool can_update = requires(X&& x) {
  std::forward<X>(x) += 1;
};
static_assert(can_update<Array&> && !can_update<Array> && !std::is_assignable_v<Array, Array>);
static_assert(!std::is_convertible_v<bool, Axes>);

TEST(Api, Prints) { EXPECT_EQ(repr(array({1.5F, 2.0F})), "Array([1.5, 2. ], dtype=float32)"); }

TEST(Api, DifferentiatesToAnyOrder) {
  const auto f = [](const Array& x) { return sin(x) * x; };
  const Array at = array(0.7, float64);
  EXPECT_NEAR(grad(f)(at).item<double>(), std::cos(0.7) * 0.7 + std::sin(0.7), 1e-14);
  EXPECT_NEAR(grad(grad(grad(f)))(at).item<double>(), -std::cos(0.7) * 0.7 - 3 * std::sin(0.7),
              1e-14);
}

TEST(Api, PullbackOutlivesAWriteThroughAPointer) {
  const Array x = array({2.0F, 3.0F});
  const VjpResult result = vjp([](const Arrays& in) { return Arrays{square(in[0])}; }, {x});
  x.mutable_data<float>()[0] = 100;
  EXPECT_EQ(values_of(result.pullback({ones({2})})[0]), Values({4, 6}));
}

TEST(Api, LeakedTracerThrows) {
  Array leaked;
  grad([&](const Array& x) { return sum(leaked = x * 2); })(ones({2}));
  EXPECT_THROW(leaked + 1, TransformError);
}

TEST(Api, FitsALine) {
  const Array x = random::Generator(0).normal(0, 1, {64, 2});
  const Array y = matmul(x, array({3.0F, -2.0F})) + 0.5;
  const Arrays parameters = {zeros({2}), zeros({})};
  optim::AdamW optimiser(parameters, {.lr = 0.05, .weight_decay = 0});
  const auto gradient =
      grad([&](const Arrays& p) { return nn::mse_loss(matmul(x, p[0]) + p[1], y); });
  for (int step = 0; step < 500; ++step) optimiser.step(gradient(parameters));
  EXPECT_NEAR(values_of(parameters[0])[0], 3, 1e-3);
  EXPECT_NEAR(values_of(parameters[0])[1], -2, 1e-3);
  EXPECT_NEAR(parameters[1].item<double>(), 0.5, 1e-3);
}

TEST(Api, ComplexNumbersAreTheStandardLibrarys) {
  using Complex = std::complex<float>;
  const Array z = array({Complex(1, 2), Complex(0, -1)}) * Complex(0, 1);
  EXPECT_EQ(z.dtype(), complex64);
  EXPECT_EQ(z.data<Complex>()[0], Complex(-2, 1));
  EXPECT_EQ(sum(z).item<Complex>(), Complex(-1, 1));
}

}  // namespace
}  // namespace jiffy
