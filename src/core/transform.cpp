#include "core/transform.h"

#include "core/element_access.h"
#include "core/read_detector.h"

namespace jiffy {

JIFFY_DIRECT_TLS constinit thread_local ThreadState thread_state = {};

Transform::Transform(const char* name)
    : name(name), level(++current_epoch), enclosing_(std::exchange(thread_state.innermost, this)) {}

// One that failed to start is still in its thread's list.
Transform::~Transform() {
  if (!has_returned()) mark_returned();
}

void Transform::mark_returned() {
  returned_.store(true, std::memory_order_relaxed);
  unlink_scope(thread_state.innermost, this, &Transform::enclosing_);
}

void Transform::check_usable(const char* operation) const {
  if (has_returned()) {
    fail<TransformError>(operation, ": this array was traced by a call of ", name,
                         " that has returned. Return it from the function (see has_aux), or keep "
                         "stop_gradient of it instead");
  }
  if (thread_ != std::this_thread::get_id()) {
    fail<TransformError>(operation, ": this array is being traced by ", name,
                         " on another thread. Pass stop_gradient of it between threads");
  }
}

Array Transform::unwrap(const Array& tracer) const {
  return matching_part(trace_of(tracer)->value, tracer);
}

Results Transform::parts_of(const Array& tracer) const { return {unwrap(tracer)}; }

// NOLINTNEXTLINE(performance-unnecessary-value-param): an override takes them over
Array Transform::from_parts(Results /*parts*/) {
  fail<TransformError>(name, ": its tracers cannot be taken apart");
}

bool Transform::pervades(const Array& x) const {
  const Trace* trace = trace_of(x);
  return trace != nullptr && (owns(x) || (pervades(trace->value) &&
                                          (!trace->tangent.defined() || pervades(trace->tangent))));
}

std::vector<Array> Transform::stage(const Control& control, const Control::Lower& lower) {
  using Arrays = std::vector<Array>;
  std::optional<std::vector<int>> counts;  // of each array's parts, or 0 if it is no tracer of ours
  const auto take_apart = [&](const Arrays& arrays) {
    std::vector<int> found;
    Arrays parts;
    for (const Array& x : arrays) {
      const Results own = owns(x) ? parts_of(x) : Results{x};
      found.push_back(owns(x) ? own.size() : 0);
      parts.insert(parts.end(), own.begin(), own.end());
    }
    if (counts && found != *counts) {
      if (control.is_loop()) control.attempt.postpone();
      control.attempt.abandon(join({"only one branch gives a result that ", name, " traces"}));
    }
    counts = std::move(found);
    return parts;
  };
  const auto assemble = [&](const Arrays& parts) {
    Arrays arrays;
    const Array* next = parts.data();
    for (const int count : *counts) {
      Results own;
      for (int i = 0; i < count; ++i) own.push_back(*next++);
      arrays.push_back(count == 0 ? *next++ : from_parts(own));
    }
    return arrays;
  };
  Control lowered{control.attempt, control.selector, {}, {}};
  if (control.is_loop()) lowered.carry = take_apart(control.carry);
  for (const Control::Body& body : control.bodies) {
    const auto on_parts = [&](const Arrays& carry) {
      return take_apart(body(control.is_loop() ? assemble(carry) : carry));
    };
    lowered.bodies.push_back(body ? Control::Body(on_parts) : nullptr);
  }
  return assemble(lower(lowered));
}

Array make_tracer(std::unique_ptr<Trace> trace, int batch_axes) {
  const Array& value = trace->value;
  const Dims shape = value.shape().slice(batch_axes, value.ndim());
  Array tracer(new_storage(value.dtype(), shape, 0));
  Block* block = tracer.block();
  if (trace->role == Trace::Role::alias) {
    set_view(block, shape, value.strides().slice(batch_axes, value.ndim()), value.is_writable());
  }
  set_device(*block, device_of(value));
  block->data = bytes_of(value);
  block->trace = trace.release();
  return tracer;
}

Array matching_part(const Array& whole, const Array& view) {
  if (view.block() == &storage_of(view)) return whole;
  return make_view(whole, storage_offset(view), view.shape(), view.strides(), view.is_writable());
}

Array inspect(const char* operation, Array x) {
  note_read(operation);
  if (thread_state.read_detector != nullptr) ReadDetector::note_read(x);
  while (const Trace* trace = trace_of(x)) {
    trace->transform->check_usable(operation);
    x = trace->transform->unwrap(x);
  }
  return x;
}

Array concrete(const char* operation, Array x) {
  for (const Trace* trace = trace_of(x); trace != nullptr; trace = trace_of(trace->value)) {
    trace->transform->check_usable(operation);
    trace->transform->check_readable(operation);
  }
  return inspect(operation, std::move(x));
}

void check_usable(const char* operation, const Array& x) {
  if (is_traced(x)) trace_of(x)->transform->check_usable(operation);
}

void before_export(const char* operation, const Array& x) {
  before_read(operation, x);
  if (is_observed()) thread_state.observer->lending(x);
  if (!is_on_host(x)) {
    fail<ValueError>(operation, ": the array is on ", name_of(device_of(x)),
                     ". Copy it to the host first");
  }
}

void before_read(const char* operation, const Array& x) {
  note_read(operation);
  if (!is_traced(x)) return;
  concrete(operation, x);
  fail<TransformError>(operation, ": this array is being traced by ", trace_of(x)->transform->name,
                       ", and its gradient would be lost. Use Jiffy's functions on it, or say "
                       "that you mean it with .item() or stop_gradient");
}

}  // namespace jiffy
