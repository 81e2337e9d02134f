#include "core/write_watcher.h"

#include "core/control.h"
#include "core/gil.h"
#include "core/spin.h"

namespace jiffy {
namespace {

class WatchersLock {
 public:
  explicit WatchersLock(Block& storage) : locked_(storage.watchers_locked) {
    spin_until([&] { return !locked_.exchange(true, std::memory_order_acquire); });
  }
  ~WatchersLock() { locked_.store(false, std::memory_order_release); }
  WatchersLock(const WatchersLock&) = delete;
  WatchersLock& operator=(const WatchersLock&) = delete;

 private:
  std::atomic<bool>& locked_;
};

}  // namespace

void Watcher::start_watching() noexcept {
  Block& storage = storage_of(watched_);
  const WatchersLock lock(storage);
  next_ = storage.watchers.load(std::memory_order_relaxed);
  if (next_ != nullptr) next_->previous_ = this;
  storage.watchers.store(this, std::memory_order_relaxed);
  linked_ = true;
}

void Watcher::let_go() noexcept {
  stop_watching();
  watched_ = Array();
}

void Watcher::stop_watching() noexcept {
  if (!watched_.defined()) return;
  Block& storage = storage_of(watched_);
  const WatchersLock lock(storage);
  if (linked_) unlink(storage);
}

void Watcher::unlink(Block& storage) noexcept {
  if (next_ != nullptr) next_->previous_ = previous_;
  if (previous_ != nullptr) {
    previous_->next_ = next_;
  } else {
    storage.watchers.store(next_, std::memory_order_relaxed);
  }
  linked_ = false;
}

void Watcher::notify(Block& storage, const Array* target) {
  // A thread that took the GIL meanwhile could wait for ours, and we for its.
  const GilScope keep_gil(false);
  if (storage.is_marked && is_dry() && storage.epoch < thread_state.dry_run->start) {
    thread_state.dry_run->abandon("it writes to the gradient of an unused parameter");
  }
  const WatchersLock lock(storage);
  for (Watcher* watcher = storage.watchers.load(std::memory_order_relaxed); watcher != nullptr;
       watcher = watcher->next_) {
    if (!watcher->before_change(target)) watcher->unlink(storage);
  }
  if (target != nullptr) storage.is_marked = false;
}

void begin_export(const Array& x) {
  if (is_watched(x)) Watcher::notify(storage_of(x), nullptr);
  if (is_observed()) thread_state.observer->lending(x);
  ++storage_of(x).exports;
}

void end_export(const Array& x) noexcept { --storage_of(x).exports; }

}  // namespace jiffy
