// Where every array's memory comes from.
//
// Sizes are rounded up to a class. Small classes are cached per thread, with no lock. Large ones
// share one bounded cache, because the page faults of fresh memory cost more than most kernels.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace jiffy::pool {

inline constexpr size_t alignment = 64;

/// Classes step by 64 bytes up to 1 KiB, and then by a quarter of each doubling.
constexpr uint8_t class_of(size_t bytes) {
  if (bytes <= 1024) return static_cast<uint8_t>(bytes == 0 ? 0 : (bytes - 1) / 64);
  const int doubling = static_cast<int>(std::bit_width(bytes - 1)) - 1;
  const int quarter = static_cast<int>(((bytes - 1) >> (doubling - 2)) & 3);
  return static_cast<uint8_t>(16 + (doubling - 10) * 4 + quarter);
}

constexpr size_t class_bytes(uint8_t size_class) {
  if (size_class < 16) return (size_t{size_class} + 1) * 64;
  const int step = size_class - 16;
  return static_cast<size_t>(5 + step % 4) << (8 + step / 4);
}

inline constexpr int small_class_count = class_of(size_t{256} * 1024) + 1;

struct FreeBlock {
  FreeBlock* next;
};

struct FreeList {
  FreeBlock* head;
  int64_t room;  // how many more blocks it may hold
};

// In a shared library, the default way to reach a thread-local is a call, twice for each op. glibc
// sets aside about a kilobyte for libraries that ask for a direct load instead, and all of ours
// take a few words. So the lists themselves are on the heap.
#if defined(__GLIBC__) && defined(__x86_64__)
#define JIFFY_DIRECT_TLS [[gnu::tls_model("initial-exec")]]
#else
#define JIFFY_DIRECT_TLS
#endif

/// The thread's lists. Before its first allocation and after its exit, a set with no room.
JIFFY_DIRECT_TLS extern constinit thread_local FreeList* free_lists;

/// The slow paths. `*zeroed`, if given, is set when the memory is known to hold only zeros.
void* allocate_uncached(uint8_t size_class, bool* zeroed);
void release_uncached(void* memory, uint8_t size_class) noexcept;

/// Throws MemoryError when the system has none.
[[gnu::always_inline]] inline void* allocate(uint8_t size_class, bool* zeroed = nullptr) {
  if (size_class < small_class_count) [[likely]] {
    FreeList& list = free_lists[size_class];
    if (FreeBlock* block = list.head) [[likely]] {
      list.head = block->next;
      ++list.room;
      return block;
    }
  }
  return allocate_uncached(size_class, zeroed);
}

/// Any thread may release what another allocated.
[[gnu::always_inline]] inline void release(void* memory, uint8_t size_class) noexcept {
  if (size_class < small_class_count) [[likely]] {
    FreeList& list = free_lists[size_class];
    if (list.room > 0) [[likely]] {
      auto* block = static_cast<FreeBlock*>(memory);
      block->next = list.head;
      list.head = block;
      --list.room;
      return;
    }
  }
  release_uncached(memory, size_class);
}

/// A base class whose `new` and `delete` use the pools.
struct Pooled {
  static void* operator new(size_t bytes) { return allocate(class_of(bytes)); }  // NOLINT
  static void operator delete(void* memory, size_t bytes) { release(memory, class_of(bytes)); }
};

}  // namespace jiffy::pool
