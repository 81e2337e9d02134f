// Temporary memory for a kernel.
#pragma once

#include <cstddef>
#include <cstdint>

namespace jiffy {

/// An uninitialised, 64-byte aligned buffer from the pools, so a warm one costs no system call.
/// Its members are not inline because every instruction set's kernels use them.
class Scratch {
 public:
  explicit Scratch(size_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  template <class T>
  [[gnu::always_inline]] T* as() const {
    return static_cast<T*>(memory_);
  }

 private:
  void* memory_;
  uint8_t size_class_;
};

}  // namespace jiffy
