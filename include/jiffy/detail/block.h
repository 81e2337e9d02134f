// The memory layout of an array. Not part of the API: it is here so that Array's accessors inline.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "jiffy/dtype.h"

namespace jiffy::detail {

struct Trace;
class Watcher;
class ForeignMemory;

/// One pooled allocation: this header, the shape, the strides and then, in an array that owns its
/// elements, the elements. A view is a header alone, and keeps its storage alive.
struct Block {
  enum Flags : uint8_t {
    contiguous = 1,
    writable = 2,
    off_host = 4,
    owns_device_memory = 8,
    generator_state = 16,  // This and the next are core/generator_state.h's.
    seeded = 32,
    known = 64,  // core/control.h
  };

  std::atomic<uint32_t> references;
  DType dtype;
  uint8_t ndim;
  uint8_t flags;
  uint8_t size_class;
  std::byte* data;
  int64_t size;
  Block* storage;  // Never a view, so chains of views stay flat. Points to itself in a storage.

  // The rest is the state that all views of a storage share. It is not set in a view.
  Trace* trace;                    // Set while the elements belong to a transform.
  std::atomic<Watcher*> watchers;  // Told before the elements change.
  ForeignMemory* foreign;          // Set when another library owns the elements.
  uint64_t epoch;                  // How many transforms had started when it was made.
  std::atomic<uint32_t> exports;   // How many borrowers outside Jiffy can write to it.
  std::atomic<bool> watchers_locked;
  uint8_t device;  // 0 is the host (core/device.h).
  bool is_marked =
      false;  // Set in the gradient of an unused argument (ops/training/unused_gradients.h).
  bool has_master = false;  // Set while float32 copies are kept for it (core/master_copies.h).

  int64_t* shape() { return reinterpret_cast<int64_t*>(this + 1); }
  int64_t* strides() { return shape() + ndim; }
};

// Up to three dimensions, the header takes two cache lines, and a small op reads little else.
static_assert(sizeof(Block) + sizeof(int64_t) * 2 * 3 <= 128);

void destroy(Block* block) noexcept;

inline void retain(Block* block) noexcept {
  block->references.fetch_add(1, std::memory_order_relaxed);
}

inline void release(Block* block) noexcept {
  // A sole owner races with nobody, so a temporary dies without a locked instruction.
  if (block->references.load(std::memory_order_acquire) == 1 ||
      block->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    destroy(block);
  }
}

}  // namespace jiffy::detail
