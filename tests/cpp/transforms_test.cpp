// The transforms through the C++ API. Python's tests cover their rules in depth.
#include <gtest/gtest.h>

#include "values.h"

namespace jiffy {
namespace {

Array matrix() { return reshape(arange(6.0), {2, 3}); }
Array sum_of_cubes(const Array& x) { return sum(x * x * x); }

TEST(Transforms, VmapTakesAxes) {
  const auto dot = [](const Arrays& in) { return Arrays{matmul(in[0], in[1])}; };
  const Arrays result = vmap(dot, {.in_axes = {1, std::nullopt}})({matrix(), array({1.0F, 10.0F})});
  EXPECT_EQ(values_of(result[0]), Values({30, 41, 52}));
  EXPECT_THROW(vmap(dot)({matrix(), ones({3, 3})}), ValueError);
}

TEST(Transforms, VmapAndGradComposeBothWays) {
  const Values expected = {0, 3, 12, 27, 48, 75};
  EXPECT_EQ(values_of(vmap(grad(sum_of_cubes))(matrix())), expected);
  EXPECT_EQ(values_of(grad([](const Array& x) { return sum(vmap(sum_of_cubes)(x)); })(matrix())),
            expected);
}

TEST(Transforms, VmapRefusesAWriteThatALoopWouldRepeat) {
  const Array count = zeros({1});
  const auto tally = [&](const Array& row) {
    count += 1;
    return row;
  };
  EXPECT_THROW(vmap(tally)(matrix()), TransformError);
  EXPECT_EQ(values_of(count), Values({0}));
}

TEST(Transforms, ATallJacobianRunsTheFunctionOnce) {
  const Array steps = arange(100'000.0);
  int runs = 0;
  const Array slopes = jacobian([&](const Array& x) {
    ++runs;
    return x * steps;
  })(ones({1}));
  EXPECT_EQ(values_of(slopes), values_of(steps));
  EXPECT_EQ(runs, 1);
}

TEST(Transforms, ABatchedValueCannotBeRead) {
  EXPECT_THROW(vmap([](const Array& x) { return x * sum(x).item<float>(); })(matrix()),
               TransformError);
}

TEST(Transforms, JvpFollowsWrites) {
  const auto f = [](const Arrays& in) {
    const Array y = ones({3});
    assign(y, {Slice{1}}, square(in[0]));
    return Arrays{y};
  };
  const JvpResult result = jvp(f, {array({2.0F, 3.0F})}, {array({1.0F, 10.0F})});
  EXPECT_EQ(values_of(result.outputs[0]), Values({1, 4, 9}));
  EXPECT_EQ(values_of(result.tangents[0]), Values({0, 4, 60}));
}

TEST(Transforms, JacobianAndHessian) {
  const Array x = array({1.0F, 2.0F, 3.0F});
  EXPECT_EQ(values_of(jacobian([](const Array& v) { return matmul(matrix(), v); })(x)),
            values_of(matrix()));
  EXPECT_EQ(values_of(hessian(sum_of_cubes)(x)), Values({6, 0, 0, 0, 12, 0, 0, 0, 18}));
}

TEST(Transforms, ACustomRuleSurvivesVmap) {
  const Function f = custom_vjp({[](const Arrays& in) { return Arrays{square(in[0])}; },
                                 [](const Arrays& in) {
                                   const auto backward = [](const Arrays& saved, const Arrays& g) {
                                     return Arrays{g[0] * saved[0] * 10};
                                   };
                                   return CustomVjp::Forward{{square(in[0])}, in, backward};
                                 }});
  const auto total = [&](const Arrays& in) { return sum(vmap(f)(in)[0]); };
  EXPECT_EQ(values_of(grad(total)({matrix()})[0]), Values({0, 10, 20, 30, 40, 50}));
}

TEST(Transforms, ScanRunsBackwards) {
  const auto step = [](const Arrays& carry, const Arrays& x) {
    return ScanResult{{carry[0] + x[0]}, carry};
  };
  const ScanResult result = scan(step, {zeros({})}, {array({1.0F, 2.0F, 4.0F})}, {.reverse = true});
  EXPECT_EQ(values_of(result.carry[0]), Values({7}));
  EXPECT_EQ(values_of(result.outputs[0]), Values({6, 4, 0}));
}

TEST(Transforms, ACompiledTrainingStepMatchesEager) {
  const auto train = [](bool compiled, int& calls) {
    const random::Generator rng(0);
    const Arrays weights = {zeros({3})};
    optim::AdamW optimiser(weights);
    Function step = [&](const Arrays& in) {
      ++calls;
      const Array x = rng.standard_normal({16, 3});
      const auto [loss, gradients] = value_and_grad([&](const Arrays& w) {
        return nn::mse_loss(matmul(x, w[0]), matmul(x, in[0]));
      })(weights);
      optimiser.step(gradients);
      return Arrays{loss};
    };
    if (compiled) step = compile(step);
    Arrays losses;
    for (int i = 0; i < 20; ++i) {
      optimiser.set_options({.lr = 0.1 / (i + 1)});
      losses.push_back(step({array({1.0F, 2.0F, 3.0F})})[0]);
    }
    return values_of(stack(losses));
  };
  int eager_calls = 0;
  int compiled_calls = 0;
  EXPECT_EQ(train(true, compiled_calls), train(false, eager_calls));
  EXPECT_EQ(compiled_calls, 3);
}

TEST(Transforms, ACapturedArrayThatIsAssignedAnewIsNoticed) {
  Arrays held = {ones({2}), full({2}, 2.0F)};
  Arrays kept;
  const std::function<void()> changes[] = {
      [&] { held[0] = held[0] * 3; },
      [&] { kept.push_back(held[0]), held[0] = held[0] + 1; },
      [&] { kept.push_back(std::exchange(held[0], held[0] + 1)); },
      [&] { std::swap(held[0], held[1]); },
      [&] {
        kept = held, held = Arrays{held[0] + 1, held[1]};
      },
      [&] {
        held[0] = index(arange(6.0), {Slice{0, 2}});
      },
      [&] { held[0] = flip(held[0]); },
  };
  for (const auto& change : changes) {
    int calls = 0;
    const Function plain = [&](const Arrays& in) {
      ++calls;
      return Arrays{in[0] * reshape(held[0], {2, 1})};
    };
    const Compiled compiled = compile(plain, {.strict = true});
    for (int round = 0; round < 2; ++round) {
      if (round > 0) change();
      for (int i = 0; i < 5; ++i) {
        const Array expected = plain({held[0]})[0];  // Other handles may come and go.
        calls = 0;
        EXPECT_EQ(values_of(compiled({held[0]})[0]), values_of(expected));
      }
      EXPECT_EQ(calls, 0);
    }
  }
}

TEST(Transforms, AStrictFunctionThrowsWhereItWouldStayEager) {
  const Compiled f = compile([](const Arrays& in) { return Arrays{in[0] * in[0].item<float>()}; },
                             {.strict = true});
  const auto call_often = [&] {
    for (int i = 0; i < 5; ++i) f({ones({})});
  };
  EXPECT_THROW(call_often(), TransformError);
}

TEST(Transforms, ReadingAValueKeepsAFunctionEager) {
  const Compiled f = compile([](const Arrays& in) { return Arrays{in[0] * in[0].item<float>()}; });
  for (int i = 0; i < 8; ++i) EXPECT_EQ(f({array(1.0 * i)})[0].item<int>(), i * i);
  EXPECT_NE(f.explain().find("reads an array's values"), std::string::npos);
}

}  // namespace
}  // namespace jiffy
