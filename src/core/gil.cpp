// The hooks by which Python lends its lock, and hears of Ctrl-C.
#include "core/gil.h"

#include <utility>

#include "core/interrupt.h"

namespace jiffy {
namespace {

Gil the_gil;
void (*interrupt_check)() = nullptr;
thread_local bool is_in_scope = false;

}  // namespace

void set_gil(Gil gil) noexcept { the_gil = gil; }

GilScope::GilScope(bool release) noexcept : outermost_(!std::exchange(is_in_scope, true)) {
  if (outermost_ && release && the_gil.release != nullptr) token_ = the_gil.release();
}

GilScope::~GilScope() {
  if (outermost_) is_in_scope = false;
  if (token_ != nullptr) the_gil.acquire(token_);
}

void GilScope::release() noexcept {
  if (outermost_ && token_ == nullptr && the_gil.release != nullptr) token_ = the_gil.release();
}

void GilScope::check_interrupt() {
  if (!outermost_ || interrupt_check == nullptr) return;
  const bool was_released = token_ != nullptr;
  if (was_released) the_gil.acquire(std::exchange(token_, nullptr));
  is_in_scope = false;
  interrupt_check();
  is_in_scope = true;
  if (was_released) release();
}

void set_interrupt_check(void (*check)()) noexcept { interrupt_check = check; }

// In a scope the GIL is either released, or kept so that no Python runs.
void check_interrupt() {
  if (interrupt_check != nullptr && !is_in_scope) interrupt_check();
}

}  // namespace jiffy
