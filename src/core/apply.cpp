#include "core/op.h"
#include "core/threads.h"
#include "core/transform.h"
#include "core/watcher.h"

namespace jiffy {
namespace {

// About 30 us of the cheapest work. Below that, holding Python's lock delays another thread less
// than getting it back, which can take a whole switch interval, would delay this one.
constexpr int64_t work_worth_unlocking = int64_t{1} << 18;

void consider(const char* operation, const Array& x, Transform*& innermost) {
  const Trace* trace = trace_of(x);
  if (trace == nullptr || trace->transform.get() == innermost) return;
  trace->transform->check_usable(operation);
  if (innermost == nullptr || trace->transform->level > innermost->level) {
    innermost = trace->transform.get();
  }
}

Transform* innermost_transform(const Call& call) {
  Transform* innermost = nullptr;
  for (int i = 0; i < call.inputs.size(); ++i) consider(call.op.name, call.inputs[i], innermost);
  return innermost;
}

void execute(const Call& call, const Array& out) {
  if (out.size() == 0 && !call.op.runs_when_empty()) return;
  if (call.op.work(call, out) < work_worth_unlocking) return call.op.run(call, out);
  const HostLockScope unlocked(true);
  call.op.run(call, out);
}

}  // namespace

int64_t Op::work(const Call& call, const Array& out) const {
  int64_t largest = out.size();
  for (int i = 0; i < call.inputs.size(); ++i) largest = std::max(largest, call.inputs[i].size());
  return largest;
}

Array apply(const Call& call) {
  if (Transform* transform = innermost_transform(call)) return transform->apply(call);
  Array out = allocate(call.op.name, call.dtype, call.shape);
  execute(call, out);
  return out;
}

void apply_in_place(const Call& call, const Array& target) {
  Transform* transform = innermost_transform(call);
  consider(call.op.name, target, transform);
  before_write(call.op.name, target);
  if (transform != nullptr) return transform->apply_in_place(call, target);
  execute(call, target);
}

}  // namespace jiffy
