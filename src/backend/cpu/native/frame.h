// What machine code is given when it is called.
#pragma once

#include <cstddef>
#include <cstdint>

namespace jiffy::cpu::native {

/// No exception may pass through machine code. So each function here returns a status, and the code
/// returns at once with any but 0.
struct Frame {
  using Function = int (*)(Frame* frame, const int64_t* task);

  static constexpr int failed = 1;

  /// The code met what it cannot do. Where it computes only some rows, it then starts again on all.
  static constexpr int gave_up = 2;

  const void* const* addresses;
  const int64_t* extents;
  uint64_t fork_depth;

  /// Runs the plan of the node with this number.
  int (*run_node)(Frame*, int64_t number);

  /// Comes after each `Pacer::interval` of work.
  int (*pause)(Frame*);

  /// Runs a function, which calls none of these, for each task, on several threads.
  int (*share)(Frame*, Function, int64_t tasks);

  /// The same for one that may pause or give up. It first gives `room` so many bytes.
  int (*split)(Frame*, Function, int64_t tasks, int64_t bytes);
  std::byte* room;

  /// Takes a `ByteStack`.
  int (*grow)(Frame*, void* stack, int64_t bytes);

  /// Takes a `GeneratorState` that `is_inherited`.
  int (*rekey)(Frame*, void* state);
};

}  // namespace jiffy::cpu::native
