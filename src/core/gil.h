// Releasing Python's global interpreter lock round long work. In a C++ program there is none.
#pragma once

#include <cstdint>

namespace jiffy {

/// About 30 us of the cheapest work. Below that, holding the GIL delays another thread less than
/// getting it back, which can take a whole switch interval, would delay this one.
inline constexpr int64_t work_worth_unlocking = int64_t{1} << 18;

struct Gil {
  void* (*release)() = nullptr;
  void (*acquire)(void* token) = nullptr;
};
void set_gil(Gil gil) noexcept;

/// Releases the GIL for a scope, unless an enclosing scope has decided already. `GilScope(false)`
/// therefore keeps it through everything nested in it.
class GilScope {
 public:
  explicit GilScope(bool release) noexcept;
  ~GilScope();
  GilScope(const GilScope&) = delete;
  GilScope& operator=(const GilScope&) = delete;

  /// For work that has turned out to be long.
  void release() noexcept;

  /// `check_interrupt`, with the GIL for as long as that takes.
  void check_interrupt();

 private:
  void* token_ = nullptr;
  bool outermost_;
};

}  // namespace jiffy
