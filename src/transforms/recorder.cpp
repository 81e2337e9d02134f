#include "transforms/recorder.h"

#include "ops/all.h"
#include "transforms/custom_vjp.h"

namespace jiffy {

Array Recorder::apply(const Call& call) {
  const Unwrapped outer(*this, call);
  Array value = jiffy::apply(outer.call());
  if (!outer.is_differentiated() || !is_inexact(value.dtype())) return value;
  Tape::Node* node = record_inputs(call, outer, outer.reads(), Tape::Form::one_result, 1);
  node->results[0] = record_result(value, outer.reads(), true);
  tape_.append(node);
  return value;
}

Results Recorder::apply_all(const Call& call) {
  const Unwrapped outer(*this, call);
  Results values = jiffy::apply_all(outer.call());
  if (!outer.is_differentiated()) return values;
  Tape::Node* node =
      record_inputs(call, outer, outer.reads(), Tape::Form::several_results, values.size());
  for (int j = 0; j < values.size(); ++j) {
    const bool traces =
        is_inexact(values[j].dtype()) && call.primitive.has_derivative(call.params, j);
    node->results[j] = record_result(values[j], outer.reads(), traces);
  }
  tape_.append(node);
  return values;
}

void Recorder::apply_in_place(const Call& call, const Array& target) {
  if (!owns(target) && is_inexact(target.dtype())) {
    adopt(*this, call.primitive.name, target,
          [this](const Array& old) { return new_trace(copy(old)); });
  }
  const Unwrapped outer(*this, call);
  if (!owns(target)) return jiffy::apply_in_place(outer.call(), target);
  if (trace_of(target)->role == Trace::Role::argument) refuse_write_to_argument(name);
  // Whatever is written, the rule must find the places again to clear their cotangent.
  Tape::Node* node = record_inputs(call, outer, call.primitive.reads(0), Tape::Form::write, 1);
  node->results[0] = tape_.use_of(target, slot_of(target));
  jiffy::apply_in_place(outer.call(), unwrap(target));
  tape_.append(node);
}

Arrays Recorder::apply_custom(const CustomVjp& custom, const Arrays& inputs) {
  Tape::CustomCall call;
  Arrays values;
  for (const Array& x : inputs) {
    call.inputs.push_back(tape_.use_of(x, slot_of(x)));
    // Read-only, since a write would change a traced value without being recorded.
    values.push_back(owns(x) ? broadcast_to(unwrap(x), x.shape()) : x);
  }
  CustomVjp::Forward forward = custom.forward(values);
  check_captured_nothing(forward.outputs, *this);
  check_captured_nothing(forward.residuals, *this);
  call.backward = std::move(forward.backward);
  for (const Array& residual : forward.residuals) call.residuals.push_back(tape_.save(residual));
  for (Array& output : forward.outputs) {
    if (is_inexact(output.dtype())) output = make_tracer(new_trace(copy(output)));
    call.outputs.push_back(tape_.use_of(output, slot_of(output)));
    call.output_kinds.emplace_back(output.dtype(), device_of(output));
  }
  tape_.append(std::move(call));
  return std::move(forward.outputs);
}

void Recorder::enter_loop() {
  if (loop_depth_ == 0) {
    slots_before_loop_ = tape_.slot_count();
    tape_.mark(Tape::Form::loop_start);
  }
  ++loop_depth_;
}

Tape::Node* Recorder::record_inputs(const Call& call, const Unwrapped& outer, Reads reads,
                                    Tape::Form form, int result_count) {
  Tape::Node* node = tape_.start_node(call, form, result_count);
  for (int i = 0; i < call.inputs.size(); ++i) {
    const Array& x = call.inputs[i];
    node->inputs[i] = tape_.use_of(x, call.primitive.differentiable(i) ? slot_of(x) : nullptr);
    if (reads_input(reads, i)) node->inputs[i].value = tape_.save(outer.inputs()[i]);
    const Tape::Slot* slot = node->inputs[i].slot;
    if (loop_depth_ > 0 && i < 2 && slot != nullptr && slot->index < slots_before_loop_) {
      node->looped_inputs |= 1 << i;
    }
  }
  return node;
}

// Turns `value` into its tracer, if it `traces`.
Tape::Use Recorder::record_result(Array& value, Reads reads, bool traces) {
  const Snapshot* saved = (reads & reads_output) != 0 ? tape_.save(value) : nullptr;
  if (traces) value = make_tracer(new_trace(std::move(value)));
  Tape::Use use = tape_.use_of(value, slot_of(value));
  use.value = saved;
  return use;
}

}  // namespace jiffy
