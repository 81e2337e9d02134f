#include "core/op.h"
#include "core/profiler.h"
#include "core/threads.h"
#include "core/transform.h"
#include "core/tripwire.h"
#include "core/watcher.h"

namespace jiffy {
namespace {

// No op has work worth unlocking for on arrays as small as this, so it need not be asked.
constexpr int64_t plainly_small = int64_t{1} << 12;

// What one look at a call's arrays shows.
struct Survey {
  explicit Survey(const Call& call) {
    for (int i = 0; i < call.inputs.size(); ++i) add(call, call.inputs[i]);
  }

  [[gnu::always_inline]] void add(const Call& call, const Array& x) {
    sizes |= x.size();
    if (const Trace* trace = trace_of(x); trace != nullptr && trace->transform.get() != innermost) {
      Transform* transform = trace->transform.get();
      transform->check_usable(call.op.name);
      if (innermost == nullptr || transform->level > innermost->level) innermost = transform;
    }
  }

  Transform* innermost = nullptr;
  int64_t sizes = 0;  // or-ed together
};

[[gnu::noinline]] void execute_any_size(const Call& call, const Array& out) {
  if (out.size() == 0 && !call.op.runs_when_empty()) return;
  const HostLockScope scope(call.op.work(call, out) >= work_worth_unlocking);
  call.op.run(call, out);
}

// The wait to get the host's lock back is no part of the kernel.
void execute_profiled(const Call& call, const Array& out) {
  const bool runs = out.size() != 0 || call.op.runs_when_empty();
  const HostLockScope scope(runs && call.op.work(call, out) >= work_worth_unlocking);
  profiler::time_kernel(
      [&] {
        if (runs) call.op.run(call, out);
      },
      [&] {
        profiler::Work work{call.op.name, out.dtype(), out.shape()};
        for (int i = 0; i < call.inputs.size(); ++i) work.add_input(call.inputs[i].shape());
        return work;
      });
}

void tell_tripwires(const Call& call) {
  for (int i = 0; i < call.inputs.size(); ++i) Tripwire::note_read(call.inputs[i]);
}

// Hands a call to a transform while a tripwire is armed. There is a `target` if it is in place.
[[gnu::noinline]] Array apply_past_tripwires(Transform& transform, const Call& call,
                                             const Array* target) {
  tell_tripwires(call);
  const Tripwire::Mute mute;
  if (target == nullptr) return transform.apply(call);
  transform.apply_in_place(call, *target);
  return {};
}

[[gnu::noinline]] void execute_hooked(const Call& call, const Array& out, bool in_place) {
  if (thread_state.tripwire != nullptr) tell_tripwires(call);
  Observer* observer = thread_state.observer;
  if (observer != nullptr) observer->starting(call, out, in_place);
  (is_profiled() ? execute_profiled : execute_any_size)(call, out);
  if (observer != nullptr) observer->finished();
}

[[gnu::always_inline]] inline void execute(const Call& call, const Survey& survey, const Array& out,
                                           bool in_place) {
  if (is_hooked()) return execute_hooked(call, out, in_place);
  if (out.size() == 0 || (survey.sizes | out.size()) >= plainly_small) {
    return execute_any_size(call, out);
  }
  call.op.run(call, out);
}

}  // namespace

int64_t Op::work(const Call& call, const Array& out) const {
  int64_t largest = out.size();
  for (int i = 0; i < call.inputs.size(); ++i) largest = std::max(largest, call.inputs[i].size());
  return largest;
}

Array apply(const Call& call) {
  const Survey survey(call);
  const bool is_plain = survey.innermost == nullptr;
  Array out = is_plain ? allocate(call.op.name, call.dtype, call.shape)
              : thread_state.tripwire == nullptr
                  ? survey.innermost->apply(call)
                  : apply_past_tripwires(*survey.innermost, call, nullptr);
  if (is_plain) execute(call, survey, out, false);
  return out;
}

void apply_in_place(const Call& call, const Array& target) {
  Survey survey(call);
  survey.add(call, target);
  before_write(call.op.name, target);
  if (survey.innermost == nullptr) return execute(call, survey, target, true);
  if (thread_state.tripwire == nullptr) return survey.innermost->apply_in_place(call, target);
  apply_past_tripwires(*survey.innermost, call, &target);
}

}  // namespace jiffy
