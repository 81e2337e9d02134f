#include "core/memory_pool.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <utility>

#include "core/fail.h"
#include "core/out_of_memory.h"
#include "core/scratch.h"
#include "jiffy/runtime.h"

namespace jiffy::pool {

namespace {
constinit FreeList closed_lists[small_class_count] = {};
}

JIFFY_DIRECT_TLS constinit thread_local FreeList* free_lists = closed_lists;

namespace {

// A cache would hide a use after free from the sanitizer.
#ifdef JIFFY_NO_POOLS
constexpr bool caching = false;
#else
constexpr bool caching = true;
#endif

constexpr size_t bytes_per_free_list = size_t{2} << 20;
constexpr size_t large_cache_bytes = size_t{512} << 20;
constexpr int large_cache_slots = 64;
constexpr size_t page_multiple = 65536;  // of every size of page
constexpr size_t huge_page_threshold = size_t{4} << 20;

std::atomic<int64_t> reserved_bytes{0};
std::atomic<int64_t> system_allocations{0};

bool is_mapped(uint8_t size_class) { return caching && size_class >= small_class_count; }

void* take_from_system(uint8_t size_class) {
  const size_t bytes = class_bytes(size_class);
  void* memory = nullptr;
  if (is_mapped(size_class)) {
    memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
    if (bytes >= huge_page_threshold) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  } else {
    memory = std::aligned_alloc(alignment, bytes);
    if (memory == nullptr) return nullptr;
  }
  reserved_bytes += static_cast<int64_t>(bytes);
  ++system_allocations;
  return memory;
}

void unmap(void* memory, size_t bytes) {
  reserved_bytes -= static_cast<int64_t>(bytes);
  munmap(memory, bytes);
}

void free_unmapped(void* memory, uint8_t size_class) {
  reserved_bytes -= static_cast<int64_t>(class_bytes(size_class));
  std::free(memory);
}

// Python and other libraries cannot ask for what is cached, so under `ulimit -v` or `-d` the cache
// keeps to a small part of the limit.
size_t room_for_cache() {
  size_t room = large_cache_bytes;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) {
      room = std::min<size_t>(room, limit.rlim_cur / 32 / page_multiple * page_multiple);
    }
  }
  return room;
}

// Freed ranges of pages, oldest first. They are split and joined, so that a new size gets the
// memory that was last used and is still in the processor's cache. With a block kept for each
// size, indexing arrays of a few megabytes whose shapes never repeat took 1.5 times as long.
class LargeCache {
 public:
  void* take(size_t bytes) {
    const std::lock_guard lock(mutex);
    int chosen = -1;  // the newest if it is large enough, and otherwise the closest fit
    for (int i = count_ - 1; i >= 0; --i) {
      if (ranges_[i].bytes < bytes) continue;
      if (chosen < 0 || ranges_[i].bytes < ranges_[chosen].bytes) chosen = i;
      if (i == count_ - 1) break;
    }
    if (chosen < 0) return nullptr;
    std::byte* memory = ranges_[chosen].start;
    ranges_[chosen].start += bytes;
    shrink(chosen, bytes);
    return memory;
  }

  void put(void* memory, size_t bytes) {
    const size_t most = room.load(std::memory_order_relaxed);
    if (bytes > most) return unmap(memory, bytes);
    const std::lock_guard lock(mutex);
    Range freed{static_cast<std::byte*>(memory), bytes};
    for (int i = count_ - 1; i >= 0; --i) {
      const Range other = ranges_[i];
      if (other.end() != freed.start && freed.end() != other.start) continue;
      freed = {std::min(freed.start, other.start), freed.bytes + other.bytes};
      shrink(i, other.bytes);
    }
    if (count_ == large_cache_slots) drop_oldest(ranges_[0].bytes);
    ranges_[count_++] = freed;
    bytes_ += freed.bytes;
    while (bytes_ > most) drop_oldest(bytes_ - most);
  }

  void clear() {
    const std::lock_guard lock(mutex);
    while (count_ > 0) drop_oldest(bytes_);
  }

  std::mutex mutex;
  std::atomic<size_t> room{large_cache_bytes};

 private:
  struct Range {
    std::byte* end() const { return start + bytes; }
    std::byte* start;
    size_t bytes;
  };

  void shrink(int position, size_t bytes) {
    bytes_ -= bytes;
    ranges_[position].bytes -= bytes;
    if (ranges_[position].bytes > 0) return;
    for (--count_; position < count_; ++position) ranges_[position] = ranges_[position + 1];
  }

  void drop_oldest(size_t most) {
    const size_t bytes = std::min(most, ranges_[0].bytes);
    unmap(ranges_[0].end() - bytes, bytes);
    shrink(0, bytes);
  }

  Range ranges_[large_cache_slots] = {};
  int count_ = 0;
  size_t bytes_ = 0;
};

// So every range is a whole number of pages.
static_assert(class_bytes(small_class_count) % page_multiple == 0);

constinit LargeCache large_cache;
const int fork_handler =
    pthread_atfork([] { large_cache.mutex.lock(); }, [] { large_cache.mutex.unlock(); },
                   [] { large_cache.mutex.unlock(); });

void empty_free_lists() {
  for (int i = 0; i < small_class_count; ++i) {
    for (FreeList& list = free_lists[i]; list.head != nullptr; ++list.room) {
      free_unmapped(std::exchange(list.head, list.head->next), i);
    }
  }
}

void close_free_lists(void* /*lists*/) {
  empty_free_lists();
  std::free(std::exchange(free_lists, closed_lists));
}

// Until this succeeds, the thread caches nothing. A key closes the lists when the thread ends: a
// `thread_local` destructor would end the process if there were no memory to register it.
void open_free_lists() {
  static pthread_key_t key;
  static const bool has_key = pthread_key_create(&key, close_free_lists) == 0;
  if (!has_key || !prepare_to_throw()) return;
  auto* lists = static_cast<FreeList*>(std::malloc(sizeof closed_lists));
  if (lists == nullptr || pthread_setspecific(key, lists) != 0) return std::free(lists);
  for (int i = 0; i < small_class_count; ++i) {
    lists[i] = {nullptr, static_cast<int64_t>(bytes_per_free_list / class_bytes(i))};
  }
  free_lists = lists;
}

}  // namespace

void* allocate_uncached(uint8_t size_class, bool* zeroed) {
  if (is_mapped(size_class)) {
    if (void* memory = large_cache.take(class_bytes(size_class))) return memory;
    if (zeroed != nullptr) *zeroed = true;
    large_cache.room.store(room_for_cache(), std::memory_order_relaxed);
  }
  if (caching && free_lists == closed_lists) open_free_lists();
  if (void* memory = take_from_system(size_class)) return memory;
  give_back_cached_memory();
  if (void* memory = take_from_system(size_class)) return memory;
  fail<MemoryError>("cannot allocate a block of ", class_bytes(size_class), " bytes");
}

void release_uncached(void* memory, uint8_t size_class) noexcept {
  if (is_mapped(size_class)) return large_cache.put(memory, class_bytes(size_class));
  free_unmapped(memory, size_class);
}

}  // namespace jiffy::pool

namespace jiffy {

Scratch::Scratch(size_t bytes) : size_class_(pool::class_of(bytes)) {
  memory_ = pool::allocate(size_class_);
}

Scratch::~Scratch() { pool::release(memory_, size_class_); }

void give_back_cached_memory() noexcept {
  pool::large_cache.clear();
  pool::empty_free_lists();
}

bool prepare_to_throw() noexcept {
  void* volatile room = std::malloc(1024);
  if (room == nullptr) return false;
  std::free(room);
  [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
  return true;
}

MemoryStats memory_stats() { return {pool::reserved_bytes, pool::system_allocations}; }

}  // namespace jiffy
