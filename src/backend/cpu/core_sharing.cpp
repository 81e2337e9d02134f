#include "backend/cpu/core_sharing.h"

#include <sys/resource.h>

#include <algorithm>
#include <ctime>
#include <thread>

namespace jiffy {
namespace {

// The first loses little to a passing disturbance. At the last, the window in which a worker looks
// whether its core is free again costs the other threads a few percent.
constexpr std::chrono::milliseconds shortest_rest{1};
constexpr std::chrono::milliseconds longest_rest{128};

std::chrono::nanoseconds time_run() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

long preemptions() {
  rusage usage{};
#ifdef RUSAGE_THREAD
  getrusage(RUSAGE_THREAD, &usage);
#endif
  return usage.ru_nivcsw;
}

}  // namespace

void CoreSharing::restart() {
  run_before_ = time_run();
  preemptions_before_ = preemptions();
  start_ = Clock::now();
}

void CoreSharing::review(Clock::time_point now) {
  // Time is also lost to a hypervisor or a disk, which resting would not help.
  if (3 * (time_run() - run_before_) < 2 * (now - start_) && preemptions() > preemptions_before_) {
    rest_ = std::clamp<Clock::duration>(4 * rest_, shortest_rest, longest_rest);
    std::this_thread::sleep_for(rest_);
  } else {
    rest_ /= 2;
  }
  restart();
}

}  // namespace jiffy
