// Loops and branches as the transforms and the compiler see them.
//
// Eagerly they are plain C++ loops and branches. Under `compile` they are *staged*: each body is
// run once, *dry*, which records its ops and runs none, and then the whole runs from the recording.
// A dry run has no effects, so one that meets an obstacle is dropped, and the plain form takes
// over.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "core/thread_state.h"

namespace jiffy {

class DryRun;

/// A loop or a branch to stage. Each running transform turns it into another, on the arrays that
/// its tracers consist of.
struct Control {
  using Body = std::function<std::vector<Array>(const std::vector<Array>& carry)>;
  using Lower = std::function<std::vector<Array>(const Control&)>;

  bool is_loop() const { return !selector.defined(); }

  DryRun& attempt;

  /// A branch's: a plain 0-d bool or int64, which is the number of the body to run.
  Array selector;

  /// A loop's. Its one body maps it to the next, for as long as its first array, a plain 0-d bool,
  /// is true.
  std::vector<Array> carry;

  /// They may use and write any older array. A branch's that is null gives zeros.
  std::vector<Body> bodies;
};

/// The compiler's side. A thread has one while it is inside a compiled function.
class Stager : public std::enable_shared_from_this<Stager> {
 public:
  virtual ~Stager() = default;

  /// Records and runs control flow on plain arrays.
  virtual std::vector<Array> stage(const Control& control) = 0;

  /// For a loop that no recording is waiting for: whether an attempt is likely to pay.
  virtual bool is_worth_trying() = 0;

  /// How an attempt at a loop ended: with the reason why it stays a plain one, or with none.
  virtual void note_loop(const std::string& obstacle) = 0;
};

/// One attempt to stage. The functions that end it throw, and leave the cause here, since the
/// exception may pass through the program's own code.
class DryRun {
 public:
  /// While it lives, the ops that this thread's observer is told of are not run.
  class Scope {
   public:
    explicit Scope(DryRun& attempt);
    ~Scope() { thread_state.dry_run = attempt_.outer_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    DryRun& attempt_;
  };

  [[noreturn]] void abandon(std::string reason);

  /// The same for a loop whose step changes the carry's types. A later step may not.
  [[noreturn]] void postpone();

  /// Must precede a change of the library's own state, other than by an op, that is as old as
  /// `epoch`. In a dry run that began later, it throws, and `change` is made before the next try.
  static void before_change(uint64_t epoch, const std::function<void()>& change);

  /// Whether what has this epoch was made by another branch than the one that is being run.
  static bool is_of_other_branch(uint64_t epoch);

  /// Tells this thread's dry runs. A write to a tracer is one to its value too.
  static void note_write(const Array& target);
  bool has_written(const Array& x) const { return written_.contains(&storage_of(x)); }

  /// Throws if it, or one that it is inside, has been ended.
  void check() const;
  bool has_ended() const;

  /// What has a lower epoch is older.
  const uint64_t start = ++current_epoch;

  std::string obstacle;
  std::function<void()> remedy;
  bool is_postponed = false;

  /// Set once the real run begins, whose errors are the program's.
  bool is_committed = false;

 private:
  DryRun* const outer_ = thread_state.dry_run;
  uint64_t body_start_ = start;
  std::unordered_set<const Block*> written_;  // the older storages
};

inline bool is_dry() { return thread_state.dry_run != nullptr; }

/// Whether a recording or an audit is under way that must see both sides of a branch.
inline bool must_stage() {
  return thread_state.stager != nullptr && is_observed() && thread_state.observer->stages();
}

/// Whether an array is the same at each replay of what is being recorded. A dry run computes those.
inline bool is_known(const Array& x) {
  const Block& storage = storage_of(x);
  return (storage.flags & Block::known) != 0 && storage.trace == nullptr &&
         storage.epoch >= thread_state.observer->start;
}

/// For an array that is written, or that stops being a constant.
inline void forget_value(const Array& x) {
  Block& storage = storage_of(x);
  if ((storage.flags & Block::known) != 0) storage.flags &= ~Block::known;
}

/// Takes over the writes to older arrays, while only some rows of a `vmap` count.
class RowFilter {
 public:
  /// False if the write is an ordinary one.
  virtual bool try_write(const Call& call, const Array& target) = 0;

 protected:
  ~RowFilter() = default;
};

/// Gives a variable another value while it lives.
template <class T>
class Override {
 public:
  Override(T& variable, std::type_identity_t<T> value)
      : variable_(variable), before_(std::exchange(variable, std::move(value))) {}
  ~Override() { variable_ = std::move(before_); }
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;

 private:
  T& variable_;
  T before_;
};

}  // namespace jiffy
