#include "core/transform.h"

namespace jiffy {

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

Array make_tracer(std::unique_ptr<Trace> trace) {
  Block* block = new_storage(trace->value.dtype(), trace->value.shape(), 0);
  block->data = bytes_of(trace->value);
  block->trace = trace.release();
  return Array(block);
}

Array unwrap(const Array& tracer) {
  const Array& value = trace_of(tracer)->value;
  if (tracer.block() == &storage_of(tracer)) return value;
  return make_view(value, storage_offset(tracer), tracer.shape(), tracer.strides(),
                   tracer.is_writable());
}

Array concrete(const char* operation, Array x) {
  while (const Trace* trace = trace_of(x)) {
    trace->transform->check_usable(operation);
    x = trace->transform->read(x);
  }
  return x;
}

void check_not_traced(const char* operation, const Array& x) {
  const Trace* trace = trace_of(x);
  if (trace == nullptr) return;
  trace->transform->check_usable(operation);
  fail<TransformError>(operation, ": this array is being traced by ", trace->transform->name,
                       ", and its gradient would be lost. Use Jiffy's functions on it, or say "
                       "that you mean it with .item() or stop_gradient");
}

}  // namespace jiffy
