// Memory for many small objects that all die together.
#pragma once

#include <algorithm>
#include <cstddef>
#include <new>
#include <utility>

#include "core/memory_pool.h"

namespace jiffy {

/// It runs no destructors.
class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  ~Arena() {
    while (chunk_ != nullptr) {
      Chunk* finished = std::exchange(chunk_, chunk_->previous);
      pool::release(finished, finished->size_class);
    }
  }

  template <class T>
  T* allocate(size_t count = 1) {
    static_assert(alignof(T) == alignof(Chunk));
    const size_t bytes = count * sizeof(T);
    if (bytes > room_) add_chunk(bytes);
    room_ -= bytes;
    return reinterpret_cast<T*>(std::exchange(next_, next_ + bytes));
  }

  template <class T, class... Arguments>
  T* make(Arguments&&... arguments) {
    return new (allocate<T>()) T{std::forward<Arguments>(arguments)...};
  }

 private:
  struct Chunk {
    Chunk* previous;
    uint8_t size_class;
  };

  static constexpr size_t chunk_bytes = size_t{16} * 1024;

  void add_chunk(size_t bytes) {
    const uint8_t size_class = pool::class_of(std::max(chunk_bytes, bytes + sizeof(Chunk)));
    chunk_ = new (pool::allocate(size_class)) Chunk{chunk_, size_class};
    next_ = reinterpret_cast<std::byte*>(chunk_ + 1);
    room_ = pool::class_bytes(size_class) - sizeof(Chunk);
  }

  Chunk* chunk_ = nullptr;
  std::byte* next_ = nullptr;
  size_t room_ = 0;
};

}  // namespace jiffy
