// Memory that grows, for what the steps of a loop keep for its gradient.
#pragma once

#include "core/storage.h"

namespace jiffy {

/// An array of one byte stands for it, so that a recording holds it and orders its uses as it does
/// any captured array's. That array's address is this struct's, whose fields machine code reads.
struct ByteStack {
  static Array make_handle();

  /// What a handle, or a placeholder that points where one does, stands for.
  static ByteStack& of(const Array& handle);
  static bool is_handle(const Array& x);

  /// Keeps what is there.
  void reserve(int64_t bytes);
  void clear() noexcept;

  std::byte* memory = nullptr;
  int64_t capacity = 0;
};

}  // namespace jiffy
