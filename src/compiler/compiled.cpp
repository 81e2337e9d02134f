// `compile` for C++ functions, whose code cannot be traced: two recordings must agree instead.
#include <cstdio>
#include <optional>

#include "compiler/cache.h"
#include "compiler/recording.h"
#include "core/handle_watch.h"
#include "jiffy/transforms.h"

namespace jiffy {
namespace {

using compiler::Context;
using compiler::Graph;
using compiler::Reason;
using compiler::Recording;
using compiler::Storage;

// The first recording, and a watch on the variables that hold the arrays which it captured.
struct Captures final : Context {
  // Without a watch it was refused, perhaps only while it set something up.
  bool holds() override { return watch && watch->is_intact(); }
  Change change() const override {
    return {{"an array that it captures is assigned anew between calls"}, false};
  }

  Graph graph;
  std::optional<HandleWatch> watch;
};

}  // namespace

struct Compiled::State {
  Function function;
  CompileOptions options;
  compiler::Cache cache{compiler::Bodies::unseen};
  std::atomic<bool> has_warned{false};
  std::atomic<int> disagreements{0};
};

class Compiled::Call final : public compiler::Caller {
 public:
  Call(State& state, const Arrays& arguments) : state_(state), arguments_(arguments) {}

  std::unique_ptr<Context> audit() override {
    auto captures = std::make_unique<Captures>();
    {
      Recording recording(arguments_);
      run(recording);
      captures->refusal = {recording.refusal};
      if (captures->refusal) return captures;
      captures->graph = std::move(recording.graph);
    }
    Arrays storages;
    for (Storage& storage : captures->graph.storages) {
      if (storage.kind == Storage::Kind::temporary) storage.array = Array();
      if (storage.kind == Storage::Kind::captured) storages.push_back(storage.array);
    }
    HandleWatch& watch = captures->watch.emplace(std::move(storages));
    for (const Array& x : results) watch.ignore(x);
    return captures;
  }

  void record(Context& context, Recording& recording) override {
    auto& captures = static_cast<Captures&>(context);
    run(recording);
    const std::string difference =
        recording.refusal.empty() ? difference_between(captures.graph, recording.graph) : "";
    captures.graph = {};
    captures.watch->include_destruction();
    if (!difference.empty()) recording.refuse("its recordings differ in " + difference);
    // If it goes on varying, trying again would only find two recordings that agree by luck.
    if (!recording.refusal.empty() && (difference.empty() || ++state_.disagreements < 2))
      captures.watch.reset();
  }

  void take(const Context& /*context*/, Results& replayed) override {
    results.assign(replayed.begin(), replayed.end());
  }

  void stays_eager(const Reason& reason) override {
    const CompileOptions& options = state_.options;
    if (!options.strict && state_.has_warned.exchange(true)) return;
    const Reason placed{reason.text, options.file, options.line};
    const std::string text = "compile: the function stays eager, because " + placed.describe();
    if (options.strict) fail<TransformError>(text);
    std::fprintf(stderr, "warning: %s\n", text.c_str());
  }

  Arrays results;

 private:
  void run(Recording& recording) {
    results = recording.finish(state_.function(recording.stand_ins()));
    if (recording.has_leaked) recording.refuse("it keeps one of its arrays after it returns");
  }

  State& state_;
  const Arrays& arguments_;
};

Compiled::Compiled(Function function, CompileOptions options)
    : state_(new State{std::move(function), options}) {}

Arrays Compiled::operator()(const Arrays& arguments) const {
  compiler::Signature signature;
  for (const Array& x : arguments) signature.add(x);
  Call call(*state_, arguments);
  const auto staging = state_->cache.enter();
  return state_->cache.call(signature, arguments, call) ? std::move(call.results)
                                                        : state_->function(arguments);
}

std::string Compiled::explain(bool with_llvm) const { return state_->cache.explain(with_llvm); }

}  // namespace jiffy
