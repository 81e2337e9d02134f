#include "compiler/staging.h"

#include "compiler/passes/passes.h"
#include "compiler/program.h"
#include "compiler/recording.h"
#include "core/backend.h"
#include "ops/creation.h"
#include "primitives/control.h"

namespace jiffy::compiler {
namespace {

using Arrays = std::vector<Array>;

// A function whose loops cannot be staged tries again after twice as many each time, up to this.
constexpr int64_t longest_wait = 4096;

Arrays allocate_like(std::span<const View> views) {
  Arrays arrays;
  for (const View& x : views)
    arrays.push_back(allocate_on(x.device(), "compile", x.dtype(), x.shape()));
  return arrays;
}

void check_types_agree(const Control& control, const std::vector<Graph>& bodies) {
  const std::vector<View>& first = bodies[0].body.yields;
  for (const Graph& body : bodies) {
    const std::vector<View>& yields = body.body.yields;
    if (yields.size() != first.size()) {
      control.attempt.abandon("its branches return different numbers of arrays");
    }
    for (size_t i = 0; i < yields.size(); ++i) {
      const View& x = yields[i];
      const auto is_like = [&](DType dtype, Dims shape, Device device) {
        return identical(x.dtype(), dtype) && x.shape() == shape && x.device() == device;
      };
      if (control.is_loop()) {
        const Array& given = control.carry[i];
        if (!is_like(given.dtype(), given.shape(), device_of(given))) control.attempt.postpone();
      } else if (const View& y = first[i]; !is_like(y.dtype(), y.shape(), y.device())) {
        const auto describe = [](const View& z) {
          return join({is_weak(z.dtype()) ? "weak " : "", z.dtype(), z.shape()});
        };
        control.attempt.abandon(
            join({"a result is ", describe(y), " or ", describe(x),
                  ", depending on the values. Give it one type, as by jf.float32(0) for 0.0"}));
      }
    }
  }
}

Arrays written_by(const std::vector<Graph>& bodies) {
  Arrays written;
  for (const Graph& body : bodies) {
    for (const Value& value : body.values) {
      if (value.version == 1 && value.storage->kind == Storage::Kind::captured) {
        written.push_back(value.storage->array);
      }
    }
  }
  return written;
}

}  // namespace

bool apply_regions(const RegionCall& call, Outputs outputs, CodeCache& codes,
                   const std::function<void()>& commit) {
  std::optional<Program> program;
  if (!is_dry()) {
    Graph graph = Recording::graph_of(call, outputs);
    optimize(graph);
    if (!program.emplace(std::move(graph), codes).accepts({})) return false;
  }
  commit();
  Observer* const observer = thread_state.observer;
  if (observer != nullptr) observer->starting_regions(call, outputs);
  for (const Array& x : call.written) {
    forget_value(x);
    DryRun::note_write(x);
  }
  if (program) program->run_into(outputs);
  if (observer != nullptr) observer->finished();
  return true;
}

Graph Staging::record(const Control& control, const Control::Body& body) const {
  const auto once = [&] {
    const DryRun::Scope scope(control.attempt);
    Recording recording(control.attempt, control.carry);
    recording.finish_region(body(recording.stand_ins()));
    return std::move(recording.graph);
  };
  Graph graph = once();
  if (bodies_ == Bodies::audited) return graph;
  if (const std::string difference = difference_between(graph, once()); !difference.empty()) {
    control.attempt.is_committed = true;  // Its state has changed, so the plain way is no way out.
    fail<TransformError>("compile: two runs of the body of a loop or a branch differ in ",
                         difference, ". Keep its state in the carry, or set ScanOptions::unroll");
  }
  return graph;
}

Arrays Staging::stage(const Control& control) {
  RegionCall call{
      control.is_loop() ? static_cast<const Primitive&>(primitives::loop_p) : primitives::branch_p,
      control.is_loop() ? control.carry : Arrays{control.selector},
      std::vector<Graph>(control.bodies.size())};
  const Graph* model = nullptr;
  for (size_t k = 0; k < control.bodies.size(); ++k) {
    if (control.bodies[k]) model = &(call.bodies[k] = record(control, control.bodies[k]));
  }
  const Control::Body zeros_like_model = [&](const Arrays&) {
    Arrays results;
    for (const View& x : model->body.yields)
      results.push_back(zeros(x.shape(), x.dtype(), x.device()));
    return results;
  };
  for (size_t k = 0; k < control.bodies.size(); ++k) {
    if (!control.bodies[k]) call.bodies[k] = record(control, zeros_like_model);
  }
  check_types_agree(control, call.bodies);
  call.written = written_by(call.bodies);
  Arrays outputs = allocate_like(model->body.yields);
  const auto commit = [&] {
    control.attempt.is_committed = true;
    if (control.is_loop() && !must_stage()) ++unrecorded_loops_;
  };
  if (!apply_regions(call, outputs, codes, commit)) {
    ++overlaps;
    control.attempt.abandon("it writes to arrays that overlap");
  }
  return outputs;
}

bool Staging::is_worth_trying() {
  if (wait_.load(std::memory_order_relaxed) <= 0) return true;
  wait_.fetch_sub(1, std::memory_order_relaxed);
  return false;
}

void Staging::note_loop(const std::string& obstacle) {
  if (obstacle.empty()) {
    failures_.store(0, std::memory_order_relaxed);
    return;
  }
  wait_ = std::min(int64_t{1} << std::min<int64_t>(failures_++, 30), longest_wait) - 1;
  const std::lock_guard lock(mutex_);
  obstacle_ = obstacle;
}

std::string Staging::describe() const {
  std::string text;
  if (const int64_t count = unrecorded_loops_; count > 0) {
    text += join({"\nIn calls that were not replayed, ", count,
                  " loops ran from a recorded step\n  tier: ", codes.describe()});
  }
  const std::lock_guard lock(mutex_);
  if (!obstacle_.empty()) text += "\nA loop calls its body at every step, because " + obstacle_;
  return text;
}

}  // namespace jiffy::compiler
