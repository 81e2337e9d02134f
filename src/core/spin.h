// Busy waiting, for waits that are expected to last well under a microsecond or two.
#pragma once

#include <thread>

namespace jiffy {

inline void cpu_pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Polls `done`, and gives up the core if that takes long: the thread awaited may need it.
template <class Condition>
void spin_until(const Condition& done) {
  for (int polls = 0; !done();) {
    if (polls < 2000) {
      ++polls;
      cpu_pause();
    } else {
      std::this_thread::yield();
    }
  }
}

}  // namespace jiffy
