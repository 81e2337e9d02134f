// Each pass does its job, and leaves the bits that the unoptimised program gives.
#include "compiler/passes/passes.h"

#include <gtest/gtest.h>

#include "compiler/passes/memory_planning.h"
#include "compiler/program.h"
#include "compiler/verifier.h"
#include "graphs.h"
#include "primitives/indexing.h"

namespace jiffy::compiler {
namespace {

using Passes = std::initializer_list<void (*)(Graph&)>;

// Those of the results, and of the arguments afterwards.
std::vector<std::string> bits_from(const Function& function, Device device, uint64_t seed) {
  const Arrays arguments = matrices(seed, device);
  Arrays seen = function(arguments);
  seen.insert(seen.end(), arguments.begin(), arguments.end());
  std::vector<std::string> bits;
  for (const Array& x : seen) bits.push_back(download_bytes(copy(x)));
  return bits;
}

Function replaying(Graph graph) {
  const auto codes = std::make_shared<CodeCache>();
  return [codes,
          program = std::make_shared<Program>(std::move(graph), *codes)](const Arrays& arguments) {
    Results results;
    EXPECT_TRUE(program->try_run(arguments, results));
    return Arrays(results.begin(), results.end());
  };
}

// The primitives that the passes leave.
std::string after(Passes passes, const Function& function, Device device = Device::host) {
  Graph graph = record(function, matrices(0, device));
  for (const auto pass : passes) {
    pass(graph);
    verify(graph, "a pass");
  }
  std::string names = names_in(graph.body);
  const Function optimised = replaying(std::move(graph));
  const Function unoptimised = replaying(record(function, matrices(0, device)));
  for (const uint64_t seed : {1, 2}) {
    const std::vector<std::string> expected = bits_from(function, device, seed);
    EXPECT_TRUE(bits_from(unoptimised, device, seed) == expected) << names;
    EXPECT_TRUE(bits_from(optimised, device, seed) == expected) << names;
  }
  return names;
}

TEST(CopyElision, ReadsTheOriginal) {
  const auto of_a_row = [](const Arrays& in) {
    return Arrays{-index(copy(copy(index(in[0], {2}))), {Slice{3, 9}})};
  };
  EXPECT_EQ(after({elide_copies}, of_a_row), "negative");
  const auto written_afterwards = [](const Arrays& in) {
    const Array y = -copy(in[0]);
    exp(in[0], in[0]);
    return Arrays{y};
  };
  EXPECT_EQ(after({elide_copies}, written_afterwards), "negative exp");
}

TEST(CopyElision, KeepsACopyThatIsNeeded) {
  const std::pair<Function, const char*> cases[] = {
      {[](const Arrays& in) { return Arrays{copy(in[0])}; }, "copy"},
      {[](const Arrays& in) { return Arrays{-copy(transpose(in[0]))}; }, "copy negative"},
      {[](const Arrays& in) { return Arrays{-copy(astype(in[0], float64))}; }, "copy negative"},
      {[](const Arrays& in) {
         const Array old = copy(in[0]);
         exp(in[0], in[0]);
         return Arrays{-old};
       },
       "copy exp negative"},
      {[](const Arrays& in) {
         const Array own = copy(in[0]);
         exp(own, own);
         return Arrays{-own};
       },
       "copy exp negative"},
      {[](const Arrays& in) {
         const Array flat = reshape(in[0], {-1});
         negative(index(copy(flat), {Slice{0, 63}}), index(flat, {Slice{1, 64}}));
         return Arrays{};
       },
       "copy negative"},
  };
  for (const auto& [function, names] : cases) EXPECT_EQ(after({elide_copies}, function), names);
}

TEST(ConstantFolding, ComputesBeforehand) {
  const auto function = [](const Arrays& in) { return Arrays{in[0] + exp(arange(16.0) / 8)}; };
  for (const Device device : {Device::host, test_device::sealed_device()}) {
    const auto there = [&](const Arrays& in) {
      return Arrays{in[0] + to_device(function({ones({16})})[0], device)};
    };
    EXPECT_EQ(after({fold_constants}, there, device), "add");
  }
}

TEST(ConstantFolding, GoesThroughWrites) {
  const auto identity = [](const Arrays& in) { return Arrays{matmul(eye(4) * 2, in[0])}; };
  EXPECT_EQ(after({fold_constants, eliminate_dead_code}, identity), "matmul");
  const auto read_at_each_version = [](const Arrays& in) {
    const Array c = ones({16});
    const Array before = in[0] + c;
    exp(c, c);
    return Arrays{before * c};
  };
  EXPECT_EQ(after({fold_constants, eliminate_dead_code}, read_at_each_version),
            "full add multiply");
}

TEST(ConstantFolding, KeepsAFillOfAnySizeButNoOtherLargeResult) {
  constexpr int64_t rows = 1 << 15;
  const auto read = [](const Arrays& in) { return Arrays{ones({rows, 16}) * index(in[0], {0})}; };
  EXPECT_EQ(after({fold_constants}, read), "multiply");
  const auto computed = [](const Arrays& in) {
    return Arrays{-ones({rows, 16}) * index(in[0], {0})};
  };
  EXPECT_EQ(after({fold_constants}, computed), "negative multiply");
}

TEST(ConstantFolding, LeavesWhatIsWrittenReturnedOrDrawn) {
  const auto function = [](const Arrays& in) {
    const Array total = zeros({4, 16});
    add(total, in[0], total);
    return Arrays{-total, ones({3})};
  };
  EXPECT_EQ(after({fold_constants}, function), "full add negative full");
  const random::Generator rng(0);
  Graph graph = record([&](const Arrays& in) { return Arrays{in[0] + rng.random({16})}; });
  const std::string before = names_in(graph.body);
  fold_constants(graph);
  EXPECT_EQ(names_in(graph.body), before);
}

TEST(CommonSubexpressions, AreComputedOnce) {
  const auto function = [](const Arrays& in) { return Arrays{tanh(in[0] * 2) + tanh(in[0] * 2)}; };
  EXPECT_EQ(after({eliminate_common_subexpressions}, function), "multiply tanh add");
}

TEST(CommonSubexpressions, DifferInAConstantAViewAParameterOrAVersion) {
  const std::pair<Function, const char*> cases[] = {
      {[](const Arrays& in) { return Arrays{in[0] * 0.0 + in[0] * -0.0}; },
       "multiply multiply add"},
      {[](const Arrays& in) { return Arrays{exp(index(in[0], {0})) + exp(index(in[0], {1}))}; },
       "exp exp add"},
      {[](const Arrays& in) {
         const Array square = reshape(in[0], {8, 8});
         return Arrays{sum(square, 0) + sum(square, 1)};
       },
       "sum sum add"},
      {[](const Arrays& in) {
         const Array before = exp(in[0]);
         negative(in[0], in[0]);
         return Arrays{before + exp(in[0])};
       },
       "exp negative exp add"},
      {[](const Arrays& in) {
         return Arrays{exp(in[0]), exp(in[0])};
       },
       "exp exp"},
  };
  for (const auto& [function, names] : cases) {
    EXPECT_EQ(after({eliminate_common_subexpressions}, function), names);
  }
}

TEST(DeadCode, GoesButWritesAndChecksStay) {
  const auto function = [](const Arrays& in) {
    const Array read_once = exp(in[0]);
    const Array result = -read_once;
    add(read_once, tanh(in[0]), read_once);
    sin(in[1], in[1]);
    pow(array(2), array(3));
    return Arrays{result};
  };
  EXPECT_EQ(after({eliminate_dead_code}, function), "exp negative sin pow");
}

Arrays softmax_of_rows(const Arrays& in) {
  const Array weights = exp(in[0] - max(in[0], 1, true));
  return {weights / sum(weights, 1, true)};
}

TEST(Fusion, GroupsAdjacentNodes) {
  EXPECT_EQ(after({fuse}, softmax_of_rows), "fused(max subtract exp sum divide)");
  const auto round_a_product = [](const Arrays& in) {
    const Array early = exp(in[0]);
    const Array product = matmul(tanh(early), transpose(in[1]));
    return Arrays{early, -product};
  };
  EXPECT_EQ(after({fuse}, round_a_product), "fused(exp tanh) matmul negative");
}

TEST(Fusion, TakesWritesThatLineUp) {
  const auto function = [](const Arrays& in) {
    const Array own = exp(in[0]);
    add(own, in[1], own);
    multiply(in[0], own, in[0]);
    negative(in[0], in[0]);
    copyto(index(own, {0}), 1);
    return Arrays{own};
  };
  EXPECT_EQ(after({fuse}, function), "fused(exp add multiply negative) assignment");
  const auto shifted = [](const Arrays& in) {
    const Array upper = index(in[0], {Slice{0, 3}});
    exp(upper, upper);
    return Arrays{-index(in[0], {Slice{1, 4}})};
  };
  EXPECT_EQ(after({fuse}, shifted), "exp negative");
}

TEST(Fusion, IsLeftToBackEndsThatImplementIt) {
  EXPECT_EQ(after({fuse}, softmax_of_rows, test_device::sealed_device()),
            "fused(max subtract exp sum divide)");
  EXPECT_EQ(after({fuse}, softmax_of_rows, test_device::bare_device()),
            "max subtract exp sum divide");
}

TEST(Fusion, GivesADeviceSingleElementsOfAHostArray) {
  const Array factors = array({2.0F, 3.0F, 5.0F});
  const auto function = [&](const Arrays& in) {
    const auto factor = [&](int64_t i) { return make_view(factors, i, {}, {}); };
    const Array first = exp(factor(0));
    return Arrays{(in[0] * first + factor(1)) * factor(2)};
  };
  EXPECT_EQ(after({fuse}, function, test_device::sealed_device()),
            "exp fused(multiply add multiply)");
}

TEST(Passes, TakeSeveralResults) {
  const auto first_three = [](const Array& x) {
    const Array is_positive = x > 0;
    return primitives::nonzero_p.bind_all({&is_positive}, {3});
  };
  const auto function = [&](const Arrays& in) {
    first_three(in[1]);
    const Array known = first_three(eye(4))[1];
    const Array rows = first_three(in[0])[0];
    return Arrays{(first_three(in[0])[1] - rows) * known};
  };
  EXPECT_EQ(after({fold_constants, eliminate_common_subexpressions, eliminate_dead_code}, function),
            "greater nonzero subtract multiply");
}

TEST(Passes, GoIntoRegions) {
  const auto function = [](const Arrays& in) {
    tanh(in[1]);
    return Arrays{exp(in[0]) + exp(in[0])};
  };
  EXPECT_EQ(after({fuse}, function), "fused(tanh exp exp add)");
  EXPECT_EQ(after({fuse, elide_copies, fold_constants, eliminate_common_subexpressions,
                   eliminate_dead_code, fuse},
                  function),
            "fused(exp add)");
}

TEST(MemoryPlanning, ReusesPlacesInAnArenaForEachDevice) {
  const Device device = test_device::sealed_device();
  const auto function = [&](const Arrays& in) {
    Array x = in[0];
    for (int i = 0; i < 5; ++i) x = tanh(x);
    return Arrays{-(to_device(x, device) + 1)};
  };
  EXPECT_EQ(after({}, function), "tanh tanh tanh tanh tanh transfer add negative");
  const Graph graph = record(function);
  const MemoryPlan plan = plan_memory(graph);
  constexpr int64_t matrix_bytes = 4 * 16 * 4;
  EXPECT_EQ(plan.arena_bytes, (std::map<Device, int64_t>{{Device::host, 2 * matrix_bytes},
                                                         {device, 2 * matrix_bytes}}));
  EXPECT_EQ(plan.offsets[graph.body.yields[0].storage().id], MemoryPlan::no_place);
}

}  // namespace
}  // namespace jiffy::compiler
