#include "core/storage.h"

#include <utility>

#include "core/backend.h"
#include "core/element_access.h"
#include "core/master_copies.h"
#include "core/transform.h"

namespace jiffy {

constinit std::atomic<uint64_t> current_epoch{0};

namespace {

// Foreign memory may itself be a view of one of our arrays, and so on without end. Owners freed
// while another is being freed wait their turn, so that such a chain does not exhaust the stack.
// The list runs through the owners, since freeing must work when no memory is left.
[[gnu::noinline]] void release_foreign(ForeignMemory* owner) noexcept {
  thread_local ForeignMemory* waiting = nullptr;
  thread_local bool is_freeing = false;
  owner->next_to_free = std::exchange(waiting, owner);
  if (std::exchange(is_freeing, true)) return;
  while (waiting != nullptr) {
    owner = waiting;
    waiting = owner->next_to_free;
    delete owner;
  }
  is_freeing = false;
}

[[gnu::noinline]] void destroy_with_references(Block* block) noexcept {
  if (block->storage != block) {
    detail::release(block->storage);
  } else {
    delete block->trace;
    if ((block->flags & Block::owns_device_memory) != 0) {
      backend_of(Device{block->device})
          .release(block->data, static_cast<size_t>(block->size * itemsize_of(block->dtype)));
    }
    if (block->has_master) drop_masters(*block);
    if (block->foreign != nullptr) release_foreign(block->foreign);
  }
  pool::release(block, block->size_class);
}

}  // namespace

void detail::destroy(Block* block) noexcept {
  if (block->storage != block || block->trace != nullptr || block->foreign != nullptr ||
      block->has_master || (block->flags & Block::owns_device_memory) != 0) {
    return destroy_with_references(block);
  }
  pool::release(block, block->size_class);
}

Block* new_large_storage(const char* operation, DType dtype, Dims shape, size_t data_bytes,
                         bool* zeroed) {
  try {
    return new_storage(dtype, shape, data_bytes, zeroed);
  } catch (const MemoryError&) {
    fail<MemoryError>(operation, ": cannot allocate ", data_bytes, " bytes for an array of shape ",
                      shape, " and dtype ", dtype);
  }
}

Array make_view(const Array& base, int64_t offset, Dims shape, Dims strides, bool writable) {
  const uint8_t size_class = pool::class_of(header_bytes(shape.size()));
  auto* block = static_cast<Block*>(pool::allocate(size_class));
  std::construct_at(&block->references, 1);
  block->dtype = base.dtype();
  block->size_class = size_class;
  block->ndim = static_cast<uint8_t>(shape.size());
  set_view(block, shape, strides, writable && base.is_writable());
  block->flags |= base.block()->flags & Block::off_host;
  block->data = bytes_of(base) + (block->size == 0 ? 0 : offset * base.itemsize());
  block->storage = &storage_of(base);
  detail::retain(block->storage);
  return Array(block);
}

Array make_reshaped_view(const Array& base, Dims shape) {
  Block* block = new_storage(base.dtype(), shape, 0);
  block->flags = base.block()->flags;
  block->data = bytes_of(base);
  block->storage = &storage_of(base);
  detail::retain(block->storage);
  return Array(block);
}

Array wrap_foreign(void* data, DType dtype, Dims shape, Dims strides, bool writable,
                   std::unique_ptr<ForeignMemory> owner, Device device) {
  checked_element_count("asarray", shape, dtype);
  Array result(new_storage(dtype, shape, 0));
  Block* block = result.block();
  set_view(block, shape, strides, writable);
  set_device(*block, device);
  if (has_repeats(result)) block->flags &= ~Block::writable;
  if (block->size != 0) block->data = static_cast<std::byte*>(data);
  block->foreign = owner.release();
  return result;
}

Shape contiguous_strides(Dims shape) {
  Shape strides = shape;
  int64_t step = 1;
  for (int i = shape.size() - 1; i >= 0; --i) {
    strides[i] = step;
    step *= shape[i];
  }
  return strides;
}

AddressRange address_range(const Array& x) {
  const Reach reach(x.shape(), x.strides());
  return {address_of(x) + reach.lowest * x.itemsize(),
          address_of(x) + (reach.highest + 1) * x.itemsize()};
}

bool address_ranges_meet(const Array& a, const Array& b) {
  if (a.size() == 0 || b.size() == 0) return false;
  const AddressRange p = address_range(a);
  const AddressRange q = address_range(b);
  return p.begin < q.end && q.begin < p.end;
}

bool has_repeats(const Array& x) {
  if (x.is_contiguous()) return false;
  for (int i = 0; i < x.ndim(); ++i) {
    if (x.strides()[i] == 0 && x.shape()[i] > 1) return true;
  }
  return false;
}

}  // namespace jiffy
