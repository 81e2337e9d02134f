#include "transforms/tracers.h"

#include <pthread.h>

#include "jiffy/creation.h"

namespace jiffy {
namespace {

uint64_t forks = 0;
std::thread::id last_to_fork;
const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  ++forks;
  last_to_fork = std::this_thread::get_id();
});

}  // namespace

bool can_change_unseen(const Array& x) {
  const Block* storage = &storage_of(x);
  for (; storage->trace != nullptr; storage = &storage_of(storage->trace->value)) {
    if (storage->trace->role == Trace::Role::alias) return true;
  }
  return is_shared(*storage);
}

Array DifferentiatedArguments::hold(const Array& x) {
  if (!is_inexact(x.dtype())) {
    fail<TypeError>(transform_, ": cannot differentiate by an array of dtype ", x.dtype(),
                    ". Convert it with astype, or pass it as another argument");
  }
  check_usable(transform_, x);
  guards_.emplace_front(x, transform_);
  // Each element needs a derivative of its own, even in a broadcast view; and the guard cannot see
  // another library's writes.
  return x.is_contiguous() && !can_change_unseen(x) ? x : copy(x);
}

DifferentiatedArguments::Guard::Guard(const Array& x, const char* transform)
    : Watcher(x), transform_(transform), forks_(forks) {
  start_watching();
}

bool DifferentiatedArguments::Guard::before_change(const Array* target) {
  // A child has only the thread that forked, so another thread's transform will never end there.
  if (forks_ != forks && thread_ != last_to_fork) return false;
  if (target != nullptr && may_overlap(*target, watched())) refuse_write_to_argument(transform_);
  return true;
}

void refuse_write_to_argument(const char* transform) {
  fail<TransformError>(
      transform,
      ": cannot write to an argument that is being differentiated. Write to a copy of it, or "
      "do so after the call. State in a Module belongs in register_buffer");
}

void adopt(const Transform& transform, const char* operation, const Array& target,
           const std::function<std::unique_ptr<Trace>(const Array&)>& make_trace) {
  Block& storage = storage_of(target);
  if (storage.epoch < transform.level || is_shared(storage)) {
    fail<TransformError>(operation, ": cannot write a value traced by ", transform.name,
                         " into an array ",
                         is_shared(storage) ? "that shares memory with another library"
                                            : "made before it was called",
                         ". ", transform.remedy_for_write());
  }
  DryRun::before_change(storage.epoch, [&transform, operation, target, make_trace] {
    adopt(transform, operation, target, make_trace);
  });
  std::unique_ptr<Trace> trace = make_trace(storage_array(target));
  delete std::exchange(storage.trace, trace.release());
}

Unwrapped::Unwrapped(const Transform& transform, const Call& call) : original_(call) {
  views_.pad_to(call.inputs.size(), Array());
  for (int i = 0; i < call.inputs.size(); ++i) {
    const Array& x = call.inputs[i];
    if (!transform.owns(x)) {
      inputs_.push_back(&x);
      continue;
    }
    const bool is_whole = x.block() == &storage_of(x);
    inputs_.push_back(is_whole ? &trace_of(x)->value : &(views_[i] = transform.unwrap(x)));
    if (call.primitive.differentiable(i)) {
      is_differentiated_ = true;
      reads_ |= call.primitive.reads(i);
    }
  }
}

bool is_exclusive(const Array& x) {
  const Block& storage = storage_of(x);
  return x.block()->references == 1 && storage.references == 1 && storage.size == x.size() &&
         x.is_contiguous() && x.is_writable() && !is_shared(storage) &&
         (storage.trace == nullptr || storage.trace->role == Trace::Role::result);
}

}  // namespace jiffy
