// `compile` for C++ functions, whose code cannot be traced: two recordings must agree instead.
#include <cstdio>

#include "jiffy/transforms.h"
#include "transforms/compile/cache.h"
#include "transforms/compile/recording.h"

namespace jiffy {
namespace {

using compiler::Context;
using compiler::Listing;
using compiler::Reason;
using compiler::Recording;

// The first recording, and a watch on the variables that hold the arrays which it captured.
struct Captures final : Context {
  bool holds() override { return true; }
  Change change() const override {
    return {{"an array that it captures is assigned anew between calls"}, false};
  }

  Listing listing;
};

}  // namespace

struct Compiled::State {
  Function function;
  CompileOptions options;
  compiler::Cache cache = {};
  std::atomic<bool> has_warned{false};
};

class Compiled::Call final : public compiler::Caller {
 public:
  Call(State& state, const Arrays& arguments) : state_(state), arguments_(arguments) {}

  std::unique_ptr<Context> audit() override {
    auto captures = std::make_unique<Captures>();
    Recording recording(arguments_);
    run(recording);
    captures->refusal = {recording.refusal};
    if (!captures->refusal) captures->listing = std::move(recording.listing);
    for (compiler::Buffer& buffer : captures->listing.buffers) {
      if (buffer.kind == compiler::Buffer::Kind::temporary) buffer.array = Array();
    }
    return captures;
  }

  void record(Context& context, Recording& recording) override {
    run(recording);
    const Listing first = std::exchange(static_cast<Captures&>(context).listing, {});
    if (!recording.refusal.empty()) return;
    if (const std::string difference = first.difference_from(recording.listing);
        !difference.empty()) {
      recording.refuse("its recordings differ in " + difference);
    }
  }

  void take(const Context& /*context*/, Arrays replayed) override { results = std::move(replayed); }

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
  return state_->cache.call(signature, arguments, call) ? std::move(call.results)
                                                        : state_->function(arguments);
}

std::string Compiled::explain() const { return state_->cache.explain(); }

}  // namespace jiffy
