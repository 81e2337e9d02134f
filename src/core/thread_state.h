// What is going on in this thread, beyond what its arrays show.
#pragma once

#include <string>
#include <utility>

#include "core/primitive.h"

namespace jiffy {

class WriteBarrier;
class Transform;
class ReadDetector;
class Stager;
class DryRun;
class RowFilter;
namespace profiler {
class Timeline;
}
namespace compiler {
struct RegionCall;
}

/// Sees every op that runs on plain arrays, while `compile` records a function.
class Observer {
 public:
  /// Bracket the running of a call. There is no `finished` if it throws.
  virtual void starting(const Call& call, Outputs outputs, bool in_place) = 0;
  virtual void finished() = 0;

  /// `starting`, for a loop or a branch.
  virtual void starting_regions(const compiler::RegionCall& call, Outputs outputs) = 0;

  /// Whether a replay is still in prospect, and so control flow must be staged.
  virtual bool stages() const = 0;

  /// An array was made without an op.
  virtual void made(const Array& storage) = 0;

  /// An array's address is given out, and so it may be written without an op.
  virtual void lending(const Array& /*x*/) {}

  /// The function did something that replaying its ops would not do. In a dry run it throws.
  virtual void refuse(std::string reason) = 0;

  /// A storage with a lower epoch is older than the recording.
  virtual uint64_t level() const = 0;

  /// The epoch at which it began.
  const uint64_t start = ++current_epoch;

 protected:
  ~Observer() = default;
};

struct ThreadState {
  Transform* innermost;         // of those running; each knows the next one out
  WriteBarrier* write_barrier;  // likewise
  Observer* observer;
  ReadDetector* read_detector;   // the innermost that is armed (`core/read_detector.h`)
  profiler::Timeline* timeline;  // while a profile runs
  Stager* stager;                // This and the next two are core/control.h's.
  DryRun* dry_run;               // the innermost
  RowFilter* row_filter;         // likewise
  int backward_depth;            // how many backward passes are under way
  bool is_recomputing;           // what a checkpoint has dropped
  bool is_hooked;                // whether fast paths are barred, or there is a timeline
};

JIFFY_DIRECT_TLS extern constinit thread_local ThreadState thread_state;

/// Takes `scope` out of a thread's list, in which each knows the next one out. It is the innermost,
/// unless coroutines have interleaved their scopes.
template <class Scope>
void unlink_scope(Scope*& innermost, const Scope* scope, Scope* Scope::*outer) noexcept {
  Scope** link = &innermost;
  while (*link != nullptr && *link != scope) link = &((*link)->*outer);
  if (*link != nullptr) *link = scope->*outer;
}

inline bool is_observed() { return thread_state.observer != nullptr; }

/// Fast paths, which go round `apply`, must be skipped while this holds.
inline bool bars_fast_paths() {
  return is_observed() || thread_state.read_detector != nullptr ||
         thread_state.row_filter != nullptr;
}

/// Every kernel must be timed while this holds (`core/profiler.h`).
inline bool is_profiled() { return thread_state.timeline != nullptr; }

/// Either of the two, in one test.
inline bool is_hooked() { return thread_state.is_hooked; }

/// Must follow a change of what either of them asks about.
inline void update_hooks() { thread_state.is_hooked = bars_fast_paths() || is_profiled(); }

/// Returns the one before.
inline Observer* set_observer(Observer* observer) {
  Observer* before = std::exchange(thread_state.observer, observer);
  update_hooks();
  return before;
}

/// Must accompany the making of any array, other than by `apply`, that a program or an op will see.
inline void note_made(const Array& storage) {
  if (is_observed()) [[unlikely]] {
    storage_of(storage).flags |= Block::known;
    thread_state.observer->made(storage);
  }
}

/// Must accompany anything that lets the program see an array's elements.
inline void note_read(const char* operation) {
  if (is_observed()) [[unlikely]] {
    thread_state.observer->refuse(join({"it reads an array's values (", operation, ")"}));
  }
}

}  // namespace jiffy
