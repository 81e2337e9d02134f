// What code that runs a kernel, or is called by Python, tells the profiler.
//
// While a profile runs, its thread's time is cut into intervals at each of these marks. An interval
// belongs to a kernel, to the rest of Python's call into Jiffy, or to Python.
#pragma once

#include <string_view>

#include "core/thread_state.h"

namespace jiffy::profiler {

inline constexpr int most_shapes = 16;

/// What a kernel did. It borrows everything.
struct Work {
  void add_input(Dims input) {
    if (inputs.size() < most_shapes) inputs.push_back(input);
  }

  std::string_view op;
  DType dtype;  // of the result
  Dims shape;
  detail::SmallVector<Dims, most_shapes> inputs = {};
  int64_t bytes = element_count(shape) * itemsize_of(dtype);
  bool is_backward = thread_state.backward_depth > 0;
};

// Nothing between the last two is counted, so describing the work is free.
void kernel_starting();
void kernel_finished();
void record(const Work& work);

/// Runs `kernel` while `is_profiled()`. If it throws, its time is the overhead of Python's call.
template <class Kernel, class Describe>
void time_kernel(const Kernel& kernel, const Describe& describe) {
  kernel_starting();
  kernel();
  kernel_finished();
  record(describe());
}

/// Runs the kernel of a fast path round `apply`, timing it if need be. False, having done nothing,
/// if something must see the op. Switched off, it is the one test that an observer needs anyway.
template <class Kernel, class Describe>
[[gnu::always_inline]] inline bool try_fast_kernel(const Kernel& kernel, const Describe& describe) {
  if (!is_hooked()) [[likely]] {
    kernel();
    return true;
  }
  if (bars_fast_paths()) return false;
  time_kernel(kernel, describe);
  return true;
}

/// A call by Python that is under way.
struct Visit {
  const char* name = nullptr;  // null while Python itself runs
  bool is_counted = false;
};

/// Ends one visit, or Python's turn, and starts or resumes another. Returns the one that ended.
Visit switch_to(Visit next) noexcept;

/// Marks a scope as a visit, or with no name as Python's own code, called back from one. A
/// profile may start or stop meanwhile.
class Turn {
 public:
  explicit Turn(const char* name = nullptr) {
    if (is_profiled()) [[unlikely]] {
      outer_ = switch_to({name});
    }
  }
  ~Turn() {
    if (is_profiled()) [[unlikely]] {
      switch_to(outer_);
    }
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  Visit outer_;
};

/// In nanoseconds. Tests replace it.
extern int64_t (*read_clock)();

}  // namespace jiffy::profiler
