// grad's transform. It runs each op on the values of its tracers, and notes it on the tape.
#pragma once

#include "core/transform.h"
#include "transforms/tape.h"
#include "transforms/tracers.h"

namespace jiffy {

class Recorder final : public Transform {
 public:
  Recorder(const char* name, Tape& tape) : Transform(name), tape_(tape) {}

  const Tape::Slot* slot_of(const Array& x) const {
    return owns(x) ? static_cast<const Tape::Slot*>(trace_of(x)->slot) : nullptr;
  }

  std::unique_ptr<Trace> new_trace(Array value, Trace::Role role = Trace::Role::result) {
    auto trace = std::make_unique<Trace>(*this, std::move(value), role);
    trace->slot = tape_.add_slot(trace->value);
    return trace;
  }

  Array apply(const Call& call) override;
  Results apply_all(const Call& call) override;
  void apply_in_place(const Call& call, const Array& target) override;
  Arrays apply_custom(const CustomVjp& custom, const Arrays& inputs) override;

  bool keeps_tape() const override { return true; }
  void note_control_flow() override { tape_.has_control_flow = true; }

  void enter_loop() override;
  void leave_loop() noexcept override { --loop_depth_; }

  Tape& tape() const { return tape_; }

  // These are in forward_regions.cpp.
  Results parts_of(const Array& tracer) const override;
  Arrays stage(const Control& control, const Control::Lower& lower) override;
  void run_for_rows(const Array& active, const std::function<void()>& code) override;

 private:
  class Staging;

  Tape::Node* record_inputs(const Call& call, const Unwrapped& outer, Reads reads, Tape::Form form,
                            int result_count);
  Tape::Use record_result(Array& value, Reads reads, bool traces);

  Tape& tape_;  // gone once the transform has returned
  int loop_depth_ = 0;
  int64_t slots_before_loop_ = 0;
};

}  // namespace jiffy
