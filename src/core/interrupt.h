// Letting Python end a long loop of ours, as on Ctrl-C.
#pragma once

#include <cstdint>
#include <exception>

namespace jiffy {

/// Stands for an exception that the front's language holds. Only that front may catch it.
struct FrontError : std::exception {};

/// `check` throws if Python wants the work to end. It is called with the GIL held.
void set_interrupt_check(void (*check)()) noexcept;

/// Asks Python, which may run any code of its own. So it belongs between ops, never in a plan.
void check_interrupt();

/// For a loop whose steps are too short to ask at each.
class InterruptPoll {
 public:
  /// Counts work that costs about as much as making so many Python numbers.
  void count(int64_t work = 1) {
    if ((left_ -= work) > 0) [[likely]] {
      return;
    }
    left_ = interval;
    check_interrupt();
  }

 private:
  static constexpr int64_t interval = 4096;

  int64_t left_ = interval;
};

}  // namespace jiffy
