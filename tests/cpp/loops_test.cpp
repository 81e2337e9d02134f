// Loops, branches and checkpoints through the C++ API. Python's tests cover them in depth.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>

#include "values.h"

namespace jiffy {
namespace {

Arrays square_root(const Arrays& in) {
  const Array& a = in[0];
  const auto is_far = [&](const Arrays& x) { return abs(x[0] * x[0] - a) > 1e-12 * a; };
  const auto improve = [&](const Arrays& x) { return Arrays{(x[0] + a / x[0]) / 2}; };
  return while_loop(is_far, improve, {a});
}

Array number(double value) { return full({}, value, float64); }

// The setting is read when a function is compiled.
Compiled compiled_at_once(Function function) {
  setenv("JIFFY_NATIVE", "now", 1);
  Compiled compiled = compile(std::move(function), {.strict = true});
  unsetenv("JIFFY_NATIVE");
  return compiled;
}

TEST(Loops, ALoopRunsAsMachineCode) {
  const Compiled root = compiled_at_once(square_root);
  for (const double a : {2.0, 9.0, 1.0, 1e10, 0.25, 7.0}) {
    EXPECT_EQ(values_of(root({number(a)})[0]), values_of(square_root({number(a)})[0]));
    EXPECT_NEAR(root({number(a)})[0].item<double>(), std::sqrt(a), 1e-11 * std::sqrt(a));
  }
  const std::string text = root.explain();
  if (text.find("llc is not on the PATH") != std::string::npos ||
      text.find("needs Linux on x86-64") != std::string::npos) {
    GTEST_SKIP() << text;
  }
  EXPECT_NE(text.find("tier: machine code\n"), std::string::npos) << text;
}

TEST(Loops, GradAndVmapGoThroughAWhileLoop) {
  const auto slope = vmap(grad([](const Array& a) { return square_root({a})[0]; }));
  const Compiled compiled =
      compile([&](const Arrays& in) { return Arrays{slope(in[0])}; }, {.strict = true});
  const Array a = astype(array({4.0, 0.25, 64.0}), float64);
  for (int call = 0; call < 5; ++call) EXPECT_EQ(values_of(compiled({a})[0]), values_of(slope(a)));
  EXPECT_LT(max(abs(slope(a) - 0.5 / sqrt(a))).item<double>(), 1e-9);
}

TEST(Loops, BranchesAndCountedLoops) {
  const Function add = [](const Arrays& x) { return Arrays{x[0] + 1}; };
  const Function twice = [](const Arrays& x) { return Arrays{x[0] * 2}; };
  const auto step = [&](const Array& i, const Arrays& x) {
    return switch_case(i % 2, {add, twice}, cond(i > 3, add, twice, x));
  };
  const Compiled f =
      compile([&](const Arrays& x) { return fori_loop(0, 6, step, x); }, {.strict = true});
  for (int call = 0; call < 5; ++call) EXPECT_EQ(f({number(1)})[0].item<double>(), 206);
}

TEST(Loops, AStepWithStateOfItsOwnMustBeUnrolled) {
  const auto total = [](bool unroll) {
    return compile([=](const Arrays& in) {
      int count = 0;
      const auto step = [&](const Arrays& sum, const Arrays&) {
        return ScanResult{{sum[0] + ++count}, {}};
      };
      return scan(step, in, {}, {.length = 100, .unroll = unroll}).carry;
    });
  };
  EXPECT_THROW(total(false)({number(0)}), TransformError);
  const Compiled unrolled = total(true);
  for (int call = 0; call < 5; ++call) EXPECT_EQ(unrolled({number(0)})[0].item<double>(), 5050);
}

TEST(Loops, ACheckpointChangesNoGradient) {
  const Function waves = [](const Arrays& x) {
    return fori_loop(0, 60, [](const Array&, const Arrays& y) { return Arrays{sin(y[0]) + 0.5}; },
                     {exp(x[0])});
  };
  const auto gradient = [](const Function& f) {
    return values_of(
        grad([&](const Array& x) { return sum(f(f({x}))[0] * x); })(array({0.1F, 0.2F})));
  };
  EXPECT_EQ(gradient(checkpoint(waves)), gradient(waves));
}

}  // namespace
}  // namespace jiffy
