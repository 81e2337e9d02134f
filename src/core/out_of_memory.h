// Getting by when the system has no more memory to give.
#pragma once

namespace jiffy {

/// Frees the large buffers that are cached, and the small ones that this thread has cached.
void give_back_cached_memory() noexcept;

/// The C++ runtime allocates at a thread's first `throw`, and ends the process if it cannot. This
/// has it do so now, or returns false if there is no memory even for that.
bool prepare_to_throw() noexcept;

}  // namespace jiffy
