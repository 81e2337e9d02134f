// The values that a tape saves.
#pragma once

#include "core/write_watcher.h"

namespace jiffy {

/// An array's elements as they were at one moment. They are copied only if they are about to be
/// overwritten, or at once if another library could overwrite them unseen.
class Snapshot final : public Watcher {
 public:
  /// `earlier`, if given, is a copied snapshot of the same elements. One that `waits` is in a
  /// staged body, where no other library runs, and `stop_waiting` must follow.
  Snapshot(const Array& x, Snapshot* previous, const Snapshot* earlier, bool waits);
  ~Snapshot() { stop_watching(); }

  const Array& value() const { return is_copied() ? copy_ : watched(); }
  bool is_copied() const { return copied_.load(std::memory_order_acquire); }

  /// Whether this thread's ops are those of a copy. No snapshot may then be made of their input.
  static bool is_copying();

  void copy_now();
  void stop_waiting();

  /// For one whose value is kept elsewhere, or not needed.
  void retire();
  bool is_retired() const { return is_retired_; }

  Snapshot* const previous;

 private:
  bool before_change(const Array* target) override;

  Array copy_;
  const uint64_t epoch_ = current_epoch.load(std::memory_order_relaxed);
  std::atomic<bool> copied_{false};
  bool is_retired_ = false;
};

}  // namespace jiffy
