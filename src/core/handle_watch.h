// Noticing that a C++ variable has let go of an array: it was assigned anew, moved from or
// destroyed.
//
// Nothing lists the handles to a storage. But while it is watched, each new one reports itself, so
// a handle that ends without having done so was there before.
#pragma once

#include <atomic>
#include <unordered_set>
#include <vector>

#include "jiffy/array.h"

namespace jiffy {

class HandleWatch {
 public:
  /// Watches the handles that exist now, to these storages or to any view of them.
  explicit HandleWatch(std::vector<Array> storages);
  ~HandleWatch();
  HandleWatch(const HandleWatch&) = delete;
  HandleWatch& operator=(const HandleWatch&) = delete;

  /// For a handle that is known to be no variable of the function's.
  void ignore(const Array& handle);

  /// Until this is called, a handle may be destroyed unnoticed, as a caller's temporaries are.
  void include_destruction();

  bool is_intact() const { return is_intact_.load(std::memory_order_acquire); }

 private:
  friend void detail::report_handle(const Array* handle, const detail::Block* block,
                                    detail::HandleEvent event) noexcept;

  std::vector<Array> storages_;
  std::unordered_set<const Array*> newer_;
  bool includes_destruction_ = false;
  std::atomic<bool> is_intact_{true};
};

}  // namespace jiffy
