// Sharing the process with Python, while a program's loops run.
#pragma once

#include <chrono>

#include "core/gil.h"

namespace jiffy::compiler {

/// For one run of a program. If that turns out long it releases the GIL, and lets Ctrl-C end it.
class Pacer {
 public:
  /// How much work, in units of adding two elements, goes between two pauses.
  static constexpr int64_t interval = work_worth_unlocking;

  explicit Pacer(GilScope& scope) : scope_(scope) {}

  /// Says whether it paused.
  bool count(int64_t work) {
    if ((total_ += work) < next_pause_) return false;
    next_pause_ = total_ + interval;
    pause();
    return true;
  }

  int64_t total() const { return total_; }

  void pause() {
    using namespace std::chrono_literals;
    scope_.release();
    const auto now = std::chrono::steady_clock::now();
    if (last_check_ == decltype(now)()) last_check_ = now;
    // Getting the GIL back from a busy thread takes 5 ms.
    if (now - last_check_ < 40ms) return;
    scope_.check_interrupt();
    last_check_ = std::chrono::steady_clock::now();
  }

 private:
  GilScope& scope_;
  int64_t total_ = 0;
  int64_t next_pause_ = interval;
  std::chrono::steady_clock::time_point last_check_;
};

}  // namespace jiffy::compiler
