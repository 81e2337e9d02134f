// Making a worker stand aside while other threads want its core.
//
// A worker that polls on a shared core takes time from threads with work to do, and one that is
// preempted in a task holds up its caller for a whole time slice.
#pragma once

#include <chrono>

namespace jiffy {

/// Compares the time that its thread has been awake with the time that it has run.
class CoreSharing {
 public:
  using Clock = std::chrono::steady_clock;

  CoreSharing() { restart(); }

  /// Sleeps if the thread has lately had to share its core, and for longer while that goes on.
  void rest_if_shared(Clock::time_point now) {
    if (now - start_ >= window) review(now);
  }

  /// Leaves out a time for which the thread chose to sleep.
  void skip(Clock::duration asleep) { start_ += asleep; }

 private:
  // About one of Linux's time slices.
  static constexpr std::chrono::milliseconds window{4};

  void restart();
  void review(Clock::time_point now);

  Clock::time_point start_;
  Clock::duration run_before_{};
  long preemptions_before_ = 0;
  Clock::duration rest_{};
};

}  // namespace jiffy
