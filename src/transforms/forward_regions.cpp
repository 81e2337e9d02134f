// A loop or a branch on the tape. A staged body is there once, however often it runs, and pushes
// its residuals on a stack at each run.
#include <algorithm>

#include "core/byte_stack.h"
#include "ops/all.h"
#include "primitives/linalg.h"
#include "transforms/recorder.h"

namespace jiffy {
namespace {

bool any_node(const Tape::Region& region, bool (*holds)(const Tape::Node&)) {
  for (const Tape::Segment& segment : region.segments) {
    for (const Tape::Node* node = segment.last; node != nullptr; node = node->previous) {
      if (node->region != nullptr ? any_node(*node->region, holds) : holds(*node)) return true;
    }
  }
  return false;
}

bool writes(const Tape::Node& node) { return node.form == Tape::Form::write; }

// Its rule asks which of its results' elements are used, by later steps too.
bool asks_for_coverage(const Tape::Node& node) {
  using primitives::Decomposition;
  const auto* method = node.primitive ? primitives::as<Decomposition>(*node.primitive) : nullptr;
  return method != nullptr && method->method != Decomposition::Method::qr &&
         method->method != Decomposition::Method::slogdet;
}

}  // namespace

class Recorder::Staging {
 public:
  Staging(Recorder& recorder, const Control& control)
      : recorder_(recorder),
        tape_(recorder.tape_),
        control_(control),
        first_snapshot_(tape_.last_snapshot()),
        is_outermost_(tape_.stack == nullptr),
        place_(is_outermost_ ? StackPlace{ByteStack::make_handle(), zeros({}, int64)}
                             : *tape_.stack) {
    region_.kind = control.is_loop() ? Tape::Region::Kind::loop : Tape::Region::Kind::branch;
    region_.first_slot = tape_.slot_count();
    region_.segments.resize(control.bodies.size());
  }

  Arrays run(const Control::Lower& lower) {
    Control lowered{control_.attempt, control_.selector, {}, {}};
    for (const Array& x : control_.carry) {
      region_.inputs.push_back(use_of(x));
      is_traced_.push_back(recorder_.owns(x));
      lowered.carry.push_back(value_of(x));
    }
    if (control_.is_loop()) lowered.carry.push_back(zeros({}, int64));  // It counts the steps.
    for (size_t k = 0; k < control_.bodies.size(); ++k) {
      const auto body = [this, k](const Arrays& carry) { return run_body(k, carry); };
      lowered.bodies.push_back(control_.bodies[k] ? Control::Body(body) : nullptr);
    }
    try {
      const Override<const StackPlace*> open(tape_.stack, &place_);
      return finish(lower(lowered));
    } catch (...) {
      for_each_snapshot(&Snapshot::retire);
      tape_.is_broken |= control_.attempt.is_committed && any_node(region_, writes);
      throw;
    }
  }

 private:
  Tape::Use use_of(const Array& x) { return tape_.use_of(x, recorder_.slot_of(x)); }
  Array value_of(const Array& x) const { return recorder_.owns(x) ? recorder_.unwrap(x) : x; }

  void for_each_snapshot(void (Snapshot::*visit)()) const {
    for (Snapshot* at = tape_.last_snapshot(); at != first_snapshot_; at = at->previous)
      (at->*visit)();
  }

  Arrays traced(Arrays values, std::vector<Tape::Use>& uses) {
    for (size_t i = 0; i < is_traced_.size(); ++i) {
      if (is_traced_[i]) values[i] = make_tracer(recorder_.new_trace(std::move(values[i])));
      uses.push_back(use_of(values[i]));
    }
    values.resize(is_traced_.size());
    return values;
  }

  Arrays run_body(size_t k, const Arrays& carry) {
    Tape::Segment segment;
    const Snapshot* const before = tape_.last_snapshot();
    const int64_t regions_before = tape_.staged_regions;
    const Array start = copy(place_.position);
    Arrays results;
    tape_.record(segment, [&] {
      results = control_.bodies[k](control_.is_loop() ? traced(carry, segment.inputs) : carry);
    });
    is_traced_.resize(std::max(is_traced_.size(), results.size()));
    for (size_t i = 0; i < results.size(); ++i) {
      if (control_.is_loop() && is_traced_[i] != recorder_.owns(results[i]))
        control_.attempt.postpone();
      is_traced_[i] = is_traced_[i] || recorder_.owns(results[i]);
      segment.outputs.push_back(use_of(results[i]));
      results[i] = value_of(results[i]);
    }
    segment.residuals.push(tape_.last_snapshot(), before, place_);
    segment.has_staged_regions = tape_.staged_regions != regions_before;
    if (segment.has_staged_regions) place_.push(start);
    if (control_.is_loop()) results.push_back(carry.back() + 1);
    region_.segments[k] = std::move(segment);
    if (any_node(region_, asks_for_coverage)) {
      control_.attempt.abandon("a gradient goes through eigh, eig or svd in it");
    }
    return results;
  }

  Arrays finish(const Arrays& results) {
    region_.end_slot = tape_.slot_count();
    if (is_outermost_) {
      tape_.stack = nullptr;
      for_each_snapshot(&Snapshot::stop_waiting);
    }
    Arrays outputs = traced(results, region_.outputs);
    const auto is_empty = [](const Tape::Segment& segment) { return segment.last == nullptr; };
    if (std::ranges::all_of(region_.segments, is_empty) &&
        std::ranges::count(is_traced_, true) == 0) {
      return outputs;
    }
    region_.key = tape_.save(control_.is_loop() ? results.back() : control_.selector);
    region_.top = tape_.save(copy(place_.position));
    region_.stack = place_.stack;
    region_.stager = thread_state.stager->shared_from_this();
    region_.is_in_loop = recorder_.loop_depth_ > 0;
    if (is_outermost_) tape_.stacks.push_back(place_.stack);
    ++tape_.staged_regions;
    tape_.append(std::move(region_));
    return outputs;
  }

  Recorder& recorder_;
  Tape& tape_;
  const Control& control_;
  const Snapshot* const first_snapshot_;
  const bool is_outermost_;
  const StackPlace place_;
  Tape::Region region_;
  std::vector<bool> is_traced_;  // for each result
};

Results Recorder::parts_of(const Array& /*tracer*/) const {
  thread_state.dry_run->abandon("a gradient through it is differentiated again in reverse");
}

Arrays Recorder::stage(const Control& control, const Control::Lower& lower) {
  return Staging(*this, control).run(lower);
}

void Recorder::run_for_rows(const Array& active, const std::function<void()>& code) {
  Tape::Region region{.kind = Tape::Region::Kind::rows, .key = tape_.save(active)};
  Tape::Segment& segment = region.segments.emplace_back();
  try {
    tape_.record(segment, code);
  } catch (...) {  // What it has written stays written.
    tape_.append(std::move(region));
    throw;
  }
  if (segment.last != nullptr) tape_.append(std::move(region));
}

}  // namespace jiffy
