// The loops of the instruction set in use, at every length around their vector widths. These need
// no Python, so they also run under an emulator.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "values.h"

namespace jiffy {
namespace {

constexpr int64_t longest = 140;

Array sample(int64_t length, DType dtype, uint64_t seed) {
  return astype(random::Generator(seed).integers(-50, 50, {length}), dtype);
}

TEST(Kernels, ExactFunctions) {
  for (const DType dtype : {int32, int64, float32, float64}) {
    for (int64_t length = 1; length < longest; ++length) {
      const Array x = sample(length, dtype, 1);
      const Array y = sample(length, dtype, 2);
      const Values xs = values_of(x);
      const Values ys = values_of(y);
      Values expected;
      for (int64_t i = 0; i < length; ++i) {
        expected.push_back(xs[i] > ys[i] ? xs[i] * ys[i] + 3 : std::max(std::abs(ys[i]), xs[i]));
      }
      ASSERT_EQ(values_of(where(x > y, x * y + 3, maximum(abs(y), x))), expected) << length;
    }
  }
}

TEST(Kernels, ApproximatedFunctions) {
  const std::pair<Array (*)(const Operand&), double (*)(double)> functions[] = {
      {exp, std::exp},   {expm1, std::expm1}, {log, std::log},   {log1p, std::log1p},
      {log2, std::log2}, {sin, std::sin},     {cos, std::cos},   {tan, std::tan},
      {atan, std::atan}, {sinh, std::sinh},   {cosh, std::cosh}, {tanh, std::tanh},
      {erf, std::erf},   {sqrt, std::sqrt}};
  for (const auto& [dtype, epsilon] : {std::pair(float32, 0x1p-23), std::pair(float64, 0x1p-52)}) {
    const Array x = exp(linspace(-20, 4.48, 1003, dtype));
    const Values xs = values_of(x);
    for (const auto& [function, reference] : functions) {
      const Values results = values_of(function(x));
      for (size_t i = 0; i < xs.size(); ++i) {
        ASSERT_NEAR(results[i], reference(xs[i]), 4 * epsilon * std::abs(reference(xs[i])))
            << xs[i];
      }
      for (int64_t length = 1; length < 34; ++length) {
        ASSERT_EQ(values_of(function(index(x, {Slice{-length}}))),
                  Values(results.end() - length, results.end()));
      }
    }
  }
}

TEST(Kernels, Reductions) {
  for (const DType dtype : {int32, int64, float32, float64}) {
    for (int64_t length = 1; length < 1200; length += length < longest ? 1 : 97) {
      const Array x = sample(length, dtype, 3);
      const Values xs = values_of(x);
      const auto largest = std::max_element(xs.begin(), xs.end());
      const double total = std::accumulate(xs.begin(), xs.end(), 0.0);
      ASSERT_EQ(sum(x).item<double>(), total) << length;
      ASSERT_EQ(max(x).item<double>(), *largest) << length;
      ASSERT_EQ(argmax(x).item<int64_t>(), largest - xs.begin()) << length;
      const Array columns = broadcast_to(expand_dims(x, 1), {length, 19});
      ASSERT_EQ(values_of(sum(columns, 0)), Values(19, total)) << length;
      ASSERT_EQ(values_of(argmax(columns, 0)), Values(19, largest - xs.begin())) << length;
    }
  }
}

TEST(Kernels, NanWinsInEveryLane) {
  for (const DType dtype : {float32, float64}) {
    for (int64_t place = 0; place < longest; ++place) {
      const Array x = sample(longest, dtype, 4);
      assign(x, {place}, NAN);
      ASSERT_TRUE(std::isnan(max(x).item<double>())) << place;
      ASSERT_TRUE(std::isnan(min(x).item<double>())) << place;
      ASSERT_EQ(argmin(x).item<int64_t>(), place);
    }
  }
}

TEST(Kernels, EveryHalfSurvivesARoundTrip) {
  const Array bits = astype(arange(1 << 16), uint16);
  for (const DType dtype : {float16, bfloat16}) {
    const Array halves = from_buffer(bits.mutable_data<uint16_t>(), dtype, {1 << 16}, {}, {});
    for (const DType wide : {float32, float64}) {
      const Array back = astype(astype(halves, wide), dtype);
      EXPECT_TRUE(all((back == halves) | (isnan(back) & isnan(halves))).item<bool>());
    }
  }
}

}  // namespace
}  // namespace jiffy
