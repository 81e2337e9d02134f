#include <gtest/gtest.h>

#include <cmath>

#include "jiffy/jiffy.h"

namespace jiffy::optim {
namespace {

// Where a parameter ends up from 1, after gradients of 2 and then -1.
template <class Method, class Options>
double after_two_steps(const Options& options) {
  const Arrays parameters = {ones({37}, float64)};
  Method optimizer(parameters, options);
  for (const double gradient : {2.0, -1.0}) optimizer.step(Arrays{full({37}, gradient, float64)});
  EXPECT_EQ(min(parameters[0]).item<double>(), max(parameters[0]).item<double>());
  return max(parameters[0]).item<double>();
}

double at(const Schedule& schedule, int64_t step) {
  return schedule(full({}, step, int64)).item<double>();
}

TEST(Optimizers, EachOptionReachesTheUpdate) {
  // Worked by hand, with a decay that makes the first gradient 2.5.
  EXPECT_DOUBLE_EQ((after_two_steps<SGD, SGDOptions>({0.5, 0.25, 0.75, 0.5})), -0.421875);
  EXPECT_DOUBLE_EQ((after_two_steps<SGD, SGDOptions>({0.5, 0.25, 0, 0.5, true})), 0.16015625);

  const double first = 2.5 / (std::sqrt(0.25 * 6.25 - 0.625 * 0.625) + 0.125);
  const double g = -1 + 0.5 * (1 - 0.5 * first);
  const double mean = 0.75 * 0.625 + 0.25 * g;
  const double second = g / (std::sqrt(0.75 * 1.5625 + 0.25 * g * g - mean * mean) + 0.125);
  EXPECT_NEAR((after_two_steps<RMSprop, RMSpropOptions>({0.5, 0.75, 0.125, 0.5, 0.25, true})),
              1 - 0.5 * first - 0.5 * (0.25 * first + second), 1e-14);

  // Without memory each step is the gradient's sign.
  EXPECT_DOUBLE_EQ((after_two_steps<Adam, AdamOptions>({0.5, 0, 0, 0, 4})), 0);
  EXPECT_DOUBLE_EQ((after_two_steps<AdamW, AdamWOptions>({0.5, 0, 0, 0, 1})), 0.5);
}

TEST(Optimizers, MomentumMayStartLaterEvenUnderAReplay) {
  const Array parameter = zeros({}, float64);
  SGD optimizer({parameter}, {.lr = 1, .dampening = 0.75});
  const Compiled step = compile([&](const Arrays& gradients) {
    optimizer.step(gradients);
    return Arrays{};
  });
  for (int i = 0; i < 7; ++i) {
    if (i == 5) optimizer.set_options({.lr = 1, .momentum = 0.5, .dampening = 0.75});
    step({ones({}, float64)});
  }
  EXPECT_DOUBLE_EQ(parameter.item<double>(), -6.75);
}

TEST(Optimizers, AParameterThatTheLossDoesNotUseIsLeftAlone) {
  const Arrays parameters = {ones({}), ones({})};
  AdamW optimizer(parameters, {.lr = 0.25, .weight_decay = 1});
  const auto first = [](const Arrays& p) { return p[0] * 2; };
  const auto second = [](const Arrays& p) { return p[1] * 2; };
  for (int i = 0; i < 20; ++i) {
    optimizer.step(clip_grad_norm(value_and_grad(first)(parameters).second, 1).gradients);
  }
  EXPECT_EQ(parameters[1].item<double>(), 1);
  optimizer.step(value_and_grad(second)(parameters).second);
  EXPECT_NEAR(parameters[1].item<double>(), 0.5, 1e-6);
}

TEST(Optimizers, HalfPrecisionAddsUpSmallMoves) {
  const Arrays parameters = {ones({}, bfloat16)};
  const Arrays targets = {ones({}, bfloat16)};
  SGD optimizer(parameters, {.lr = 1.0 / 1024});
  for (int i = 0; i < 512; ++i) {
    optimizer.step(Arrays{ones({}, bfloat16)});
    polyak(targets, Arrays{full({}, 2, bfloat16)}, 0.001);
  }
  EXPECT_EQ(parameters[0].item<double>(), 0.5);
  EXPECT_NEAR(targets[0].item<double>(), 2 - std::pow(0.999, 512), 1.0 / 256);
}

TEST(Optimizers, OptionsThatNeedOtherMomentsAreRefused) {
  RMSprop uncentered({ones({2})});
  EXPECT_THROW(uncentered.set_options({.centered = true}), ValueError);
  EXPECT_THROW(SGD({ones({2})}, {.nesterov = true}), ValueError);
}

TEST(Optimizers, AReplayFollowsTheScheduleAndTheOptions) {
  const Arrays parameters = {zeros({2}, float64)};
  SGD scheduled({parameters[0]}, {}, linear_schedule(10, 0, 10));
  const Arrays others = {zeros({2}, float64)};
  SGD by_hand(others);
  int calls = 0;
  const Compiled step = compile([&](const Arrays& gradients) {
    ++calls;
    scheduled.step(gradients);
    by_hand.step(gradients);
    return Arrays{};
  });
  for (int i = 0; i < 10; ++i) {
    EXPECT_DOUBLE_EQ(scheduled.lr(), 10 - i);
    by_hand.set_options({.lr = 10.0 - i});
    step({ones({2}, float64)});
  }
  EXPECT_EQ(calls, 3);
  EXPECT_DOUBLE_EQ(max(parameters[0]).item<double>(), -55);
  EXPECT_DOUBLE_EQ(max(others[0]).item<double>(), -55);
}

TEST(Optimizers, CopyingTheStateResumesARun) {
  const Arrays first = {ones({3})};
  Adam original(first);
  original.step(Arrays{arange(3.0)});
  const Arrays second = {copy(first[0])};
  Adam resumed(second);
  const auto saved = original.state();
  ASSERT_EQ(saved.size(), 4U);
  EXPECT_EQ(saved[2].first, "exp_avg_sq.0");
  for (size_t i = 0; i < saved.size(); ++i) copyto(resumed.state()[i].second, saved[i].second);
  original.step(Arrays{ones({3})});
  resumed.step(Arrays{ones({3})});
  EXPECT_TRUE(all(equal(first[0], second[0])).item<bool>());
}

TEST(Schedules, Values) {
  const Schedule warmed = warmup_schedule(cosine_decay(4, 6, 2), 4, 1);
  EXPECT_DOUBLE_EQ(at(warmed, 0), 1);
  EXPECT_DOUBLE_EQ(at(warmed, 2), 2.5);
  EXPECT_DOUBLE_EQ(at(warmed, 6), 3.5);
  EXPECT_DOUBLE_EQ(at(warmed, 99), 2);
  const Schedule joined = join_schedules({exponential_decay(8, 0.5), step_decay(9, 0.1, 2)}, {3});
  EXPECT_DOUBLE_EQ(at(joined, 2), 2);
  EXPECT_DOUBLE_EQ(at(joined, 4), 9);
  EXPECT_DOUBLE_EQ(at(joined, 5), 0.9);
  EXPECT_THROW(join_schedules({warmed}, {1}), ValueError);
}

}  // namespace
}  // namespace jiffy::optim
