// A listing made ready to run: fused, with a place planned for every result.
#pragma once

#include "core/profiler.h"
#include "transforms/compile/fusion.h"

namespace jiffy::compiler {

/// Only one thread may run it at a time.
class Program {
 public:
  explicit Program(Listing listing);

  /// False if it would write memory that it also reaches by another name, which its plan does not
  /// allow for.
  bool accepts(std::span<const Array> arguments) const;

  /// False if an op failed before anything was written. The plain function can then take the call,
  /// with its own handlers and traceback.
  bool try_run(std::span<const Array> arguments, std::vector<Array>& results);

  std::string describe() const;

 private:
  // One op, or a fused chain of them.
  struct Step {
    int first;  // instruction
    int end;
    std::optional<FusedChain> chain;
    std::vector<Array> arrays;  // For one op, headers for its inputs and then its output.
    Inputs::List inputs;
    int64_t bytes = 0;  // of the results that reach memory
  };

  struct Extent {
    AddressRange range;
    bool is_updated;
  };
  static uintptr_t begin_of(const Extent& extent) { return extent.range.begin; }

  void form_steps();
  void plan_memory();
  void make_headers();
  void run_step(const Step& step) const;
  void run_steps_profiled(const Step*& step) const;
  profiler::Work work_of(const Step& step, std::string& name) const;
  const Array& external(int buffer, std::span<const Array> arguments) const;

  Listing listing_;
  std::vector<Step> steps_;
  std::vector<std::byte*> bases_;                      // each buffer's address in this run
  std::vector<std::pair<int, int64_t>> arena_places_;  // buffers, and their offsets in the arena
  std::vector<int> returned_;  // temporaries that are made anew for each run
  std::vector<int> updated_;   // the arguments and captured arrays that it writes
  std::vector<bool> is_argument_updated_;
  std::vector<bool> is_argument_used_;
  std::vector<Extent> captured_;  // in order of address
  int64_t arena_bytes_ = 0;
  int64_t work_ = 0;
  int first_write_ = INT32_MAX;  // the first instruction that changes an array
};

}  // namespace jiffy::compiler
