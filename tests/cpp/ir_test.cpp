// What a recording makes of a function, how it prints, and what the verifier finds.
#include <gtest/gtest.h>

#include "compiler/passes/passes.h"
#include "compiler/printer.h"
#include "compiler/verifier.h"
#include "graphs.h"

namespace jiffy::compiler {
namespace {

Arrays write_between_reads(const Arrays& in) {
  const Array before = exp(in[0]);
  copyto(index(in[0], {1}), index(in[1], {0}));
  return {matmul(before, transpose(in[0]))};
}

Arrays scale_and_add(const Arrays& in) {
  add(in[0], in[1] * 2, in[0]);
  return {exp(in[0])};
}

TEST(Printer, ShowsViewsAndVersions) {
  const Array held = ones({16});
  const Graph graph = record([&](const Arrays& in) {
    copyto(index(in[0], {1}), held);
    return Arrays{transpose(in[0]) * 2, index(in[1], {Slice{2, 4}})};
  });
  EXPECT_EQ(print(graph), R"(  function(arg0: float32(4, 16), arg1: float32(4, 16)):
    captured2: float32(16,)
    arg0.1 = assignment(captured2) into view(arg0, (16,) offset 16)
    t4: float32(16, 4) = multiply[computed=float32](view(arg0.1, (16, 4) strides (1, 16)), 2.0)
    return t4, view(arg1, (2, 16) offset 32))");
}

TEST(Printer, ShowsRegionsAndDevices) {
  Graph graph = record([](const Arrays& in) { return Arrays{exp(-in[0])}; },
                       {matrices(0, test_device::sealed_device())[0]});
  fuse(graph);
  EXPECT_EQ(print(graph), R"(  function(arg0: float32(4, 16) on sealed):
    t2: float32(4, 16) on sealed = fused(arg0)
      region(arg3: float32(4, 16) on sealed):
        t4: float32(4, 16) on sealed = negative[computed=float32](arg3)
        t5: float32(4, 16) on sealed = exp[computed=float32](t4)
        yield t5
    return t2)");
}

TEST(Recording, AnUpdatedInputHasANextVersion) {
  const random::Generator rng(0);
  const Graph graph = record([&](const Arrays&) {
    return Arrays{rng.random({2}), rng.random({2})};
  });
  verify(graph, "recording");
  const Node& first = graph.body.nodes.front();
  const Node& last = graph.body.nodes.back();
  EXPECT_EQ(first.results().back().value->previous, graph.captured[0]);
  EXPECT_EQ(last.inputs()[0].value, first.results().back().value);
}

TEST(Recording, AConstantIsCopiedBeforeItIsWrittenOrReturned) {
  const Graph graph = record([](const Arrays& in) {
    const Array written = array(1.0F);
    add(written, sum(in[0]), written);
    return Arrays{written, array(3.0F)};
  });
  verify(graph, "recording");
  EXPECT_EQ(names_in(graph.body), "sum copy add copy");
}

TEST(Recording, TheFirstDifferenceIsNamed) {
  const auto times = [](float factor) {
    return record([=](const Arrays& in) { return Arrays{in[0] * factor}; });
  };
  const auto exp_of = [](int i) {
    return record([=](const Arrays& in) { return Arrays{exp(in[i])}; });
  };
  const auto just = [](int i) { return record([=](const Arrays& in) { return Arrays{in[i]}; }); };
  EXPECT_EQ(difference_between(times(2), times(2)), "");
  EXPECT_EQ(difference_between(times(2), times(3)), "a number or a constant array");
  EXPECT_EQ(difference_between(just(0), just(1)), "the arrays returned");
  EXPECT_EQ(difference_between(just(0), exp_of(0)), "the number of ops");
  EXPECT_EQ(difference_between(exp_of(0), exp_of(1)),
            "op 0, `t2: float32(4, 16) = exp[computed=float32](arg0)` against "
            "`t2: float32(4, 16) = exp[computed=float32](arg1)`");
}

using Nodes = std::vector<Node>;

struct Fault {
  const char* complaint;
  void (*plant)(Graph& graph, Nodes& nodes);
};

void expect_found(const std::function<Graph()>& make, std::initializer_list<Fault> faults) {
  for (const Fault& fault : faults) {
    Graph graph = make();
    verify(graph, "recording");
    fault.plant(graph, graph.body.nodes);
    try {
      verify(graph, "a test");
      ADD_FAILURE() << "it missed: " << fault.complaint;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(fault.complaint), std::string::npos)
          << error.what() << " does not say: " << fault.complaint;
    }
  }
}

// The nodes are exp, assignment and matmul.
TEST(Verifier, FindsFaultsInDefinitionsAndVersions) {
  expect_found(
      [] { return record(write_between_reads); },
      {{"t2 is used before it is defined", [](Graph&, Nodes& n) { n.erase(n.begin()); }},
       {"t2 is defined twice", [](Graph&, Nodes& n) { n.insert(n.begin(), Node(n[0])); }},
       {"arg0 is used after it is overwritten", [](Graph&, Nodes& n) { std::swap(n[0], n[1]); }},
       {"arg0 is used after it is overwritten",
        [](Graph& g, Nodes&) { g.body.yields[0] = View::whole(g.body.arguments[0]); }},
       {"follows a version of another storage",
        [](Graph& g, Nodes& n) { n[1].views[1].value->previous = g.body.arguments[1]; }},
       {"is not a new storage",
        [](Graph& g, Nodes& n) {
          n[1].views[1] = View::whole(n[1].views[1].value);
          g.values[n[1].views[1].value->id].previous = nullptr;
        }},
       {"lacks an output", [](Graph&, Nodes& n) { n[0].output_count = 0; }},
       {"takes no region", [](Graph&, Nodes& n) { n[0].regions.emplace_back(); }}});
}

TEST(Verifier, FindsFaultsInTypesViewsAndDevices) {
  expect_found(
      [] { return record(write_between_reads); },
      {{"the shape rule gives float32(4, 16)",
        [](Graph&, Nodes& n) { n[0].views[1].storage().dtype = int32; }},
       {"the shape rule gives float32(4, 16)",
        [](Graph& g, Nodes& n) {
          n[0].views[1].layout = n[0].views[1].storage().layout = g.layout({16, 4}, {4, 1});
        }},
       {"a view of arg1 is out of bounds", [](Graph&, Nodes& n) { n[1].views[0].offset = 49; }},
       {"a view of arg0.1 is out of bounds", [](Graph&, Nodes& n) { n[1].views[1].offset = -1; }},
       {"is not whole", [](Graph& g, Nodes& n) { n[0].views[1].layout = g.layout({2}, {1}); }},
       {"input 0 is on another device",
        [](Graph& g, Nodes&) { g.storages[1].device = test_device::sealed_device(); }},
       {"input 0 is on another device",
        [](Graph& g, Nodes&) { g.storages[2].device = test_device::sealed_device(); }}});
}

TEST(Verifier, FindsFaultsInConstantsAndUpdates) {
  expect_found(
      [] { return record(scale_and_add); },
      {{"has no array of its type",
        [](Graph&, Nodes& n) { n[0].views[1].storage().array = Array(); }},
       {"a constant is yielded", [](Graph& g, Nodes& n) { g.body.yields[0] = n[0].views[1]; }},
       {"a constant is written",
        [](Graph& g, Nodes& n) {
          n[0].views[2] = View::whole(g.add_version(n[0].views[1].value));
        }},
       {"is neither an output nor an updated input", [](Graph& g, Nodes& n) {
          n[0].views.push_back(View::whole(g.add_version(g.body.arguments[1])));
        }}});
  const random::Generator rng(0);
  expect_found([&] { return record([&](const Arrays&) { return Arrays{rng.random({2})}; }); },
               {{"input 0 has no next version", [](Graph&, Nodes& n) { n[0].views.pop_back(); }}});
}

// The group reads arg1, 2 and arg0, and its outputs are arg0.1 and the result.
TEST(Verifier, FindsFaultsInRegions) {
  const auto fused = [] {
    Graph graph = record(scale_and_add);
    fuse(graph);
    return graph;
  };
  expect_found(
      fused,
      {{"arg1 is used outside its region",
        [](Graph& g, Nodes& n) { n[0].regions[0].nodes[0].views[0].value = g.body.arguments[1]; }},
       {"is used outside its region",
        [](Graph& g, Nodes& n) { g.body.yields[0] = n[0].regions[0].yields[1]; }},
       {"is used before it is defined",
        [](Graph&, Nodes& n) { std::ranges::reverse(n[0].regions[0].nodes); }},
       {"do not match the region's arguments",
        [](Graph&, Nodes& n) { std::swap(n[0].views[0], n[0].views[1]); }},
       {"do not match what the region yields",
        [](Graph&, Nodes& n) { n[0].regions[0].yields.pop_back(); }},
       {"disagree on whether input 2 is written",
        [](Graph&, Nodes& n) { std::swap(n[0].views[3], n[0].views[4]); }},
       {"does not fit the group",
        [](Graph& g, Nodes& n) {
          n[0].regions[0].nodes[0].views[0].layout = g.layout({4, 16}, {1, 4});
        }},
       {"do not name the node's one region", [](Graph&, Nodes& n) { n[0].params = Params(); }}});
}

}  // namespace
}  // namespace jiffy::compiler
