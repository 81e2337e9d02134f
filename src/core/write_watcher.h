// Being told before a storage's elements change.
#pragma once

#include "core/storage.h"
#include "core/thread_state.h"
#include "core/write_barrier.h"

namespace jiffy {
namespace detail {

/// A member of a storage's list of watchers. `grad` uses one to copy a saved value just before it
/// is overwritten, and another to refuse writes to a differentiated argument.
class Watcher {
 public:
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  const Array& watched() const { return watched_; }

  /// Calls `before_change` on all the watchers of a storage.
  static void notify(Block& storage, const Array* target);

 protected:
  explicit Watcher(Array watched) : watched_(std::move(watched)) {}
  ~Watcher() = default;

  /// Another thread may call `before_change` between these two, so the most derived class starts
  /// last in its constructor and stops first in its destructor.
  void start_watching() noexcept;
  void stop_watching() noexcept;

  /// Stops for good, and no longer keeps the array alive.
  void let_go() noexcept;

  /// `target` is about to be written, or is null when the storage is being lent to another
  /// library. Returns whether to go on watching, or throws to prevent the change.
  virtual bool before_change(const Array* target) = 0;

 private:
  void unlink(Block& storage) noexcept;

  Array watched_;
  Watcher* previous_ = nullptr;
  Watcher* next_ = nullptr;
  bool linked_ = false;
};

}  // namespace detail

using detail::Watcher;

/// Whether a write must be announced: to a watcher, or to end the mark of an unused gradient.
inline bool is_watched(const Array& x) {
  const Block& storage = storage_of(x);
  return storage.watchers.load(std::memory_order_relaxed) != nullptr || storage.is_marked;
}

/// Must precede every write to an array that a program can reach.
inline void before_write(const char* operation, const Array& target) {
  if (!target.is_writable()) [[unlikely]] {
    fail<ValueError>(operation, ": the destination of shape ", target.shape(),
                     " is read-only (a broadcast view, or read-only memory); write to a copy");
  }
  if (thread_state.write_barrier != nullptr) [[unlikely]] {
    WriteBarrier::before_write(operation, target);
  }
  if (is_watched(target)) [[unlikely]] {
    Watcher::notify(storage_of(target), &target);
  }
}

/// Whether code outside Jiffy, which tells no watcher, can write to the storage.
inline bool is_shared(const Block& storage) {
  return storage.foreign != nullptr || storage.exports.load(std::memory_order_relaxed) != 0;
}

/// Bracket the loan of an array's memory to another library.
void begin_export(const Array& x);
void end_export(const Array& x) noexcept;

}  // namespace jiffy
