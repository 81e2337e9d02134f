// The path of every call: to a transform, or else to a back end.
#include <algorithm>

#include "core/backend.h"
#include "core/control.h"
#include "core/gil.h"
#include "core/profiler.h"
#include "core/read_detector.h"
#include "core/transform.h"
#include "core/write_watcher.h"

namespace jiffy {
namespace {

// No call has work worth unlocking for on arrays as small as this, so it need not be asked.
constexpr int64_t plainly_small = int64_t{1} << 12;

// What one look at a call's arrays shows.
struct Survey {
  explicit Survey(const Call& call) : flags(call.device == Device::host ? 0 : Block::off_host) {
    for (int i = 0; i < call.inputs.size(); ++i) add(call, call.inputs[i]);
  }

  [[gnu::always_inline]] void add(const Call& call, const Array& x) {
    sizes |= x.size();
    flags |= x.block()->flags;
    if (const Trace* trace = trace_of(x); trace != nullptr && trace->transform.get() != innermost) {
      Transform* transform = trace->transform.get();
      transform->check_usable(call.primitive.name);
      if (innermost == nullptr || transform->level > innermost->level) innermost = transform;
    }
  }

  bool is_on_host() const { return (flags & Block::off_host) == 0; }
  Device device(const Call& call) const {
    return is_on_host() ? Device::host : result_device(call);
  }

  Transform* innermost = nullptr;
  int64_t sizes = 0;  // or-ed together
  uint8_t flags;      // likewise
};

[[gnu::noinline]] void execute_anywhere(const Call& call, Outputs outputs) {
  if (!has_work(call, outputs)) return;
  const GilScope scope(work_of(call, outputs) >= work_worth_unlocking);
  run(call, outputs);
}

// The wait to get the GIL back is no part of the kernel.
void execute_profiled(const Call& call, Outputs outputs) {
  const bool runs = has_work(call, outputs);
  const GilScope scope(runs && work_of(call, outputs) >= work_worth_unlocking);
  profiler::time_kernel(
      [&] {
        if (runs) run(call, outputs);
      },
      [&] {
        profiler::Work work{call.primitive.name, outputs[0].dtype(), outputs[0].shape()};
        for (const Array& out : outputs.subspan(1)) work.bytes += out.size() * out.itemsize();
        for (int i = 0; i < call.inputs.size(); ++i) work.add_input(call.inputs[i].shape());
        return work;
      });
}

void tell_read_detectors(const Call& call) {
  for (int i = 0; i < call.inputs.size(); ++i) ReadDetector::note_read(call.inputs[i]);
}

template <class HandOver>
[[gnu::noinline]] auto past_read_detectors(const Call& call, const HandOver& hand_over) {
  tell_read_detectors(call);
  const ReadDetector::Mute mute;
  return hand_over();
}

// Gives a call to its transform.
template <class HandOver>
[[gnu::always_inline]] inline auto transformed(const Call& call, const HandOver& hand_over) {
  return thread_state.read_detector == nullptr ? hand_over() : past_read_detectors(call, hand_over);
}

// Passes on which arrays are known, and says whether the call's results are.
bool gives_known(const Call& call, Outputs outputs, bool in_place) {
  bool known = !call.primitive.has_hidden_effects() && (!in_place || is_known(outputs[0]));
  for (int i = 0; i < call.inputs.size(); ++i) {
    if (call.primitive.updates_input(i)) {
      forget_value(call.inputs[i]);
      DryRun::note_write(call.inputs[i]);
    }
    known = known && is_known(call.inputs[i]);
  }
  for (const Array& out : outputs) {
    if (!known) forget_value(out);
    if (known) storage_of(out).flags |= Block::known;
  }
  return known;
}

[[gnu::noinline]] void execute_hooked(const Call& call, Outputs outputs, bool in_place) {
  if (thread_state.read_detector != nullptr) tell_read_detectors(call);
  Observer* observer = thread_state.observer;
  if (observer != nullptr) observer->starting(call, outputs, in_place);
  if (observer == nullptr || gives_known(call, outputs, in_place) || !is_dry()) {
    (is_profiled() ? execute_profiled : execute_anywhere)(call, outputs);
  }
  if (observer != nullptr) observer->finished();
}

[[gnu::always_inline]] inline void execute(const Call& call, const Survey& survey, Outputs outputs,
                                           bool in_place) {
  if (is_hooked()) return execute_hooked(call, outputs, in_place);
  int64_t sizes = 0;
  for (const Array& out : outputs) sizes |= out.size();
  if (sizes == 0 || (survey.sizes | sizes) >= plainly_small || !survey.is_on_host()) {
    return execute_anywhere(call, outputs);
  }
  host_backend.run(call, outputs);
}

// A build with sanitizers holds every call that the tests make to its primitive's shape rule.
void check_shape_rule([[maybe_unused]] const Call& call) {
#ifdef JIFFY_CHECKS_SHAPE_RULES
  const ArrayType type = call.primitive.infer(call, 0);
  if (type.dtype != call.dtype || call.shape != type.shape) {
    fail<Error>(call.primitive.name, ": the call's result is ", call.dtype, call.shape,
                ", but the shape rule gives ", type.dtype, type.shape);
  }
#endif
}

[[gnu::noinline]] Array apply_anywhere(const Call& call) {
  const Survey survey(call);
  const bool is_plain = survey.innermost == nullptr;
  Array out = is_plain
                  ? allocate_on(survey.device(call), call.primitive.name, call.dtype, call.shape)
                  : transformed(call, [&] { return survey.innermost->apply(call); });
  if (is_plain) execute(call, survey, {&out, 1}, false);
  return out;
}

[[gnu::always_inline]] inline Array apply_on_host(const Call& call, int64_t input_sizes) {
  // Copying the `Dims` whole would wait for the two stores that have just made it.
  Array out = allocate(call.primitive.name, call.dtype, {call.shape.begin(), call.shape.end()});
  if (out.size() == 0 || (input_sizes | out.size()) >= plainly_small) {
    execute_anywhere(call, {&out, 1});
  } else {
    host_backend.run(call, {&out, 1});
  }
  return out;
}

}  // namespace

// The commonest call is told from all the others by one test.
Array apply(const Call& call) {
  check_shape_rule(call);
  int64_t sizes = 0;
  uintptr_t unusual = static_cast<uintptr_t>(call.device) | static_cast<uintptr_t>(is_hooked());
  for (int i = 0; i < call.inputs.size(); ++i) {
    const Block& input = *call.inputs[i].block();
    sizes |= input.size;
    unusual |= reinterpret_cast<uintptr_t>(input.storage->trace) | input.storage->device;
  }
  return unusual != 0 ? apply_anywhere(call) : apply_on_host(call, sizes);
}

void apply_in_place(const Call& call, const Array& target) {
  if (RowFilter* filter = thread_state.row_filter; filter && filter->try_write(call, target))
    return;
  Survey survey(call);
  survey.add(call, target);
  if (!survey.is_on_host()) result_device(call, &target);
  before_write(call.primitive.name, target);
  if (is_dry()) DryRun::note_write(target);
  if (survey.innermost == nullptr) return execute(call, survey, {&target, 1}, true);
  transformed(call, [&] { survey.innermost->apply_in_place(call, target); });
}

Results apply_all(const Call& call) {
  const Survey survey(call);
  if (survey.innermost != nullptr) {
    return transformed(call, [&] { return survey.innermost->apply_all(call); });
  }
  const Device device = survey.device(call);
  Results results;
  for (int j = 0, count = call.primitive.result_count(call); j < count; ++j) {
    const ArrayType type = call.primitive.infer(call, j);
    results.push_back(allocate_on(device, call.primitive.name, type.dtype, type.shape));
  }
  execute(call, survey, results, false);
  return results;
}

}  // namespace jiffy
