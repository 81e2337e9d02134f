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

// Reads each element by itself, so no kernel that knows of layouts takes part.
Values lane_of(const Array& matrix, int axis, int64_t lane) {
  Values result;
  for (int64_t i = 0; i < matrix.shape()[axis]; ++i) {
    result.push_back(index(matrix, {axis == 0 ? i : lane, axis == 0 ? lane : i}).item<double>());
  }
  return result;
}

// Calls `check(x, axis, lane)` for some lanes of matrices that are short, folded, whole vectors,
// cut in strips and cut in pieces.
template <class Check>
void for_each_layout(DType dtype, const Check& check) {
  const std::pair<int64_t, int64_t> shapes[] = {{1, 1},   {5, 3},    {9, 17},   {67, 3},  {70, 31},
                                                {33, 64}, {131, 37}, {6, 1043}, {4200, 9}};
  for (const auto& [rows, columns] : shapes) {
    const Array x = reshape(sample(rows * columns, dtype, 5), {rows, columns});
    for (const Array& layout : {x, transpose(x), copy(transpose(x))}) {
      for (const int axis : {0, 1}) {
        const int64_t lanes = layout.shape()[1 - axis];
        for (const int64_t lane : {int64_t{0}, lanes / 2, lanes - 1}) {
          SCOPED_TRACE(testing::Message() << rows << " x " << columns << ", axis " << axis);
          check(layout, axis, lane);
        }
      }
    }
  }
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

TEST(Kernels, HalvesRoundToEven) {
  for (const auto& [dtype, step] : {std::pair(float16, 0x1p-10), std::pair(bfloat16, 0x1p-7)}) {
    const double largest = dtype == float16 ? 65504 : 0x1.fep127;
    const double least = dtype == float16 ? 0x1p-24 : 0x1p-133;
    const std::pair<double, double> cases[] = {{1 + step / 2, 1},
                                               {1 + 1.5 * step, 1 + 2 * step},
                                               {1 + step / 2 + 0x1p-23, 1 + step},
                                               {largest * (1 + step / 8), largest},
                                               {-largest * (1 + step / 2), -INFINITY},
                                               {least / 2, 0},
                                               {least * 1.5, least * 2}};
    for (const int64_t length : {1, 3, 8, 19, 600}) {
      for (const auto& [value, rounded] : cases) {
        for (const DType wide : {float32, float64}) {
          ASSERT_EQ(values_of(astype(full({length}, value, wide), dtype)), Values(length, rounded));
        }
      }
      const Array just_over_half = full({length}, 1 + step / 2 + 0x1p-40, float64);
      ASSERT_EQ(values_of(astype(just_over_half, dtype)), Values(length, 1 + step));
    }
  }
}

TEST(Kernels, WideIntegersAreRoundedOnceToHalves) {
  constexpr int64_t tie = (int64_t{1} << 60) + (int64_t{1} << 52);
  const std::pair<int64_t, double> cases[] = {
      {tie - 1, 0x1p60}, {tie, 0x1p60}, {tie + 1, 0x1.02p60}, {INT64_MAX, 0x1p63}};
  for (const auto& [value, rounded] : cases) {
    EXPECT_EQ(values_of(astype(full({19}, value, uint64), bfloat16)), Values(19, rounded));
    EXPECT_EQ(values_of(astype(full({19}, value, int64), bfloat16)), Values(19, rounded));
    EXPECT_EQ(values_of(astype(full({19}, -value, int64), bfloat16)), Values(19, -rounded));
    EXPECT_EQ(array(value, bfloat16).item<double>(), rounded);
  }
}

TEST(Kernels, TransposingCopies) {
  for (const DType dtype : {int8, int16, float32, float64, complex128}) {
    for (const int64_t rows : {2, 5, 16, 37, 300}) {
      for (const int64_t columns : {3, 4, 17, 290}) {
        const Array x = reshape(sample(rows * columns, dtype, 6), {rows, columns});
        const Values xs = values_of(real(x));
        Values expected;
        for (int64_t i = 0; i < x.size(); ++i)
          expected.push_back(xs[i % rows * columns + i / rows]);
        ASSERT_EQ(values_of(real(copy(transpose(x)))), expected) << rows << " x " << columns;
        ASSERT_EQ(values_of(astype(transpose(real(x)), float16)), expected);
        ASSERT_EQ(values_of(real(transpose(x) + zeros({columns, rows}, dtype))), expected);
      }
    }
  }
}

TEST(Kernels, ReductionsAndScansOfMatrices) {
  for (const DType dtype : {int8, int64, float32, float64}) {
    for_each_layout(dtype, [](const Array& x, int axis, int64_t lane) {
      Values xs = lane_of(x, axis, lane);
      const auto at = [&](const Array& result) { return values_of(result)[lane]; };
      ASSERT_EQ(at(max(x, axis)), std::ranges::max(xs));
      ASSERT_EQ(at(argmin(x, axis)), std::ranges::min_element(xs) - xs.begin());
      const double norm = std::sqrt(std::inner_product(xs.begin(), xs.end(), xs.begin(), 0.0));
      ASSERT_NEAR(at(linalg::vector_norm(x, axis)), norm, 1e-6 * norm);
      std::partial_sum(xs.begin(), xs.end(), xs.begin());
      ASSERT_EQ(at(sum(x, axis)), xs.back());
      ASSERT_EQ(lane_of(cumsum(x, axis), axis, lane), xs);
    });
  }
}

void check_softmax(const Array& x, int axis, int64_t lane) {
  const double tolerance = x.dtype() == float32 ? 2e-5 : 1e-12;
  const Values xs = lane_of(x, axis, lane);
  double total = 0;
  for (const double value : xs) total += std::exp(value);
  ASSERT_NEAR(values_of(logsumexp(x, axis))[lane], std::log(total), tolerance);
  const Values weights = lane_of(softmax(x, axis), axis, lane);
  const Values logs = lane_of(log_softmax(x, axis), axis, lane);
  for (size_t i = 0; i < xs.size(); ++i) {
    ASSERT_NEAR(weights[i], std::exp(xs[i]) / total, tolerance * weights[i] + 1e-37);
    ASSERT_NEAR(logs[i], xs[i] - std::log(total), tolerance);
  }
}

TEST(Kernels, Softmax) {
  for (const DType dtype : {float32, float64}) {
    for_each_layout(dtype, check_softmax);
    check_softmax(reshape(sample(40001, dtype, 7), {1, -1}), 1, 0);
  }
}

TEST(Kernels, Sorting) {
  for (const DType dtype : {int16, int64, float32, float64}) {
    for (const int64_t length : {3, 7, 16, 17, 65, 129, 300, 600, 1100, 2500, 40000}) {
      const int64_t rows = length <= 300 ? 11 : 1;
      const Array x = astype(random::Generator(8).integers(-3000, 3000, {rows, length}), dtype);
      const Values xs = lane_of(x, 1, rows - 1);
      const auto last_row = [&](const Array& result) { return lane_of(result, 1, rows - 1); };
      Values order(length);
      std::iota(order.begin(), order.end(), 0);
      const auto value_at = [&](double i) { return xs[static_cast<size_t>(i)]; };
      std::ranges::sort(order, {}, [&](double i) { return std::pair(value_at(i), i); });
      ASSERT_EQ(last_row(argsort(x)), order) << length;
      Values sorted = xs;
      std::ranges::sort(sorted);
      ASSERT_EQ(last_row(sort(x)), sorted) << length;
      ASSERT_EQ(last_row(partition(x, {length / 3}))[length / 3], sorted[length / 3]) << length;
      std::ranges::sort(order, {}, [&](double i) { return std::pair(-value_at(i), i); });
      order.resize(length / 10 + 1);
      ASSERT_EQ(last_row(topk(x, std::ssize(order)).second), order) << length;
    }
  }
}

TEST(Kernels, GathersAndScatters) {
  constexpr int64_t places = 301;
  constexpr int64_t picks = 2100;
  const Array indices = random::Generator(9).integers(0, places, {picks});
  const Values at = values_of(indices);
  for (const DType dtype : {int16, float16, float32, float64}) {
    for (const int64_t width : {1, 3, 37}) {
      const Array x = reshape(sample(places * width, dtype, 10), {places, width});
      const Values xs = values_of(x);
      Values taken;
      Values sums = xs;
      for (int64_t i = 0; i < picks * width; ++i) {
        const int64_t place = static_cast<int64_t>(at[i / width]) * width + i % width;
        taken.push_back(xs[place]);
        sums[place] += xs[place];
      }
      ASSERT_EQ(values_of(take(x, indices, 0)), taken) << width;
      ASSERT_EQ(values_of(scatter_add(x, indices, take(x, indices, 0))), sums) << width;
    }
  }
}

// Of one image by 3 x 3 weights, with a padding of 1.
struct Convolution {
  static constexpr int64_t height = 4;
  static constexpr int64_t width = 35;

  // Calls `visit(output, input, weight)` with the places of each product.
  template <class Visit>
  void for_each_product(const Visit& visit) const {
    const int64_t depth = channels / groups;
    const int64_t across = (width - 1) / stride + 1;
    for (int64_t out = 0; out < ((height - 1) / stride + 1) * across * outputs; ++out) {
      const int64_t pixel = out / outputs;
      const int64_t first_channel = out % outputs / (outputs / groups) * depth;
      for (int64_t term = 0; term < 9 * depth; ++term) {
        const int64_t line = pixel / across * stride + term / depth / 3 - 1;
        const int64_t column = pixel % across * stride + term / depth % 3 - 1;
        if (line < 0 || line >= height || column < 0 || column >= width) continue;
        visit(out, (line * width + column) * channels + first_channel + term % depth,
              out % outputs * 9 * depth + term);
      }
    }
  }

  int64_t channels;
  int64_t outputs;
  int64_t groups;
  int64_t stride;
};

TEST(Kernels, ConvolutionAndItsGradients) {
  const Convolution cases[] = {{3, 4, 1, 1},    {5, 103, 1, 1},  {35, 18, 1, 2},
                               {32, 32, 32, 1}, {19, 38, 19, 2}, {12, 20, 2, 1}};
  for (const DType dtype : {float32, float64}) {
    for (const Convolution& c : cases) {
      const random::Generator generator(11);
      const auto draw = [&](Dims shape) { return astype(generator.integers(-9, 9, shape), dtype); };
      const Array x = draw({1, Convolution::height, Convolution::width, c.channels});
      const Array w = draw({c.outputs, 3, 3, c.channels / c.groups});
      const VjpResult result = vjp(
          [&](const Arrays& in) {
            return Arrays{conv2d(in[0], in[1], {c.stride}, {1}, {1}, c.groups)};
          },
          {x, w});
      const Array g = draw(result.outputs[0].shape());
      const Values xs = values_of(x);
      const Values ws = values_of(w);
      const Values gs = values_of(g);
      Values y(gs.size());
      Values by_x(xs.size());
      Values by_w(ws.size());
      c.for_each_product([&](int64_t output, int64_t input, int64_t weight) {
        y[output] += xs[input] * ws[weight];
        by_x[input] += gs[output] * ws[weight];
        by_w[weight] += gs[output] * xs[input];
      });
      const Arrays gradients = result.pullback({g});
      ASSERT_EQ(values_of(result.outputs[0]), y) << c.channels;
      ASSERT_EQ(values_of(gradients[0]), by_x) << c.channels;
      ASSERT_EQ(values_of(gradients[1]), by_w) << c.channels;
    }
  }
}

}  // namespace
}  // namespace jiffy
