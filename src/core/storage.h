// Making blocks: fresh arrays, views, and arrays over memory that something else owns.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <new>

#include "core/device.h"
#include "core/memory_pool.h"
#include "core/shape.h"
#include "jiffy/array.h"

namespace jiffy {
namespace detail {

/// Keeps another library's memory alive until it is destroyed.
class ForeignMemory : public pool::Pooled {
 public:
  virtual ~ForeignMemory() = default;

  /// The array that this memory's storage stands in for, if it does.
  virtual const Array* original() const { return nullptr; }

  ForeignMemory* next_to_free = nullptr;
};

}  // namespace detail

using detail::Block;
using detail::ForeignMemory;

inline constexpr int64_t max_itemsize = 16;

/// What an element's address must be a multiple of.
constexpr int64_t alignment_of(DType dtype) { return dtype == complex128 ? 8 : itemsize_of(dtype); }

/// Counts the transforms started so far, on any thread.
extern constinit std::atomic<uint64_t> current_epoch;

inline Block& storage_of(const Array& x) { return *x.block()->storage; }

/// The first element's address on its device, as a number to compare.
inline uintptr_t address_of(const Array& x) { return reinterpret_cast<uintptr_t>(x.block()->data); }

/// For a new storage.
inline void set_device(Block& storage, Device device) {
  storage.device = static_cast<uint8_t>(device);
  if (device != Device::host) storage.flags |= Block::off_host;
}

/// The array that is the whole of `x`'s storage.
inline Array storage_array(const Array& x) {
  detail::retain(&storage_of(x));
  return Array(&storage_of(x));
}

constexpr size_t header_bytes(int ndim) {
  const size_t bytes = sizeof(Block) + 2 * sizeof(int64_t) * static_cast<size_t>(ndim);
  return (bytes + pool::alignment - 1) / pool::alignment * pool::alignment;
}

/// A contiguous storage with room for `data_bytes` after its header. Nothing is checked.
[[gnu::always_inline]] inline Block* new_storage(DType dtype, Dims shape, size_t data_bytes,
                                                 bool* zeroed = nullptr) {
  const size_t header = header_bytes(shape.size());
  const uint8_t size_class = pool::class_of(header + data_bytes);
  auto* memory = static_cast<std::byte*>(pool::allocate(size_class, zeroed));
  auto* block = new (memory) Block{{1},
                                   dtype,
                                   static_cast<uint8_t>(shape.size()),
                                   Block::contiguous | Block::writable,
                                   size_class,
                                   memory + header,
                                   0,
                                   reinterpret_cast<Block*>(memory),
                                   nullptr,
                                   {nullptr},
                                   nullptr,
                                   current_epoch.load(std::memory_order_relaxed),
                                   {0},
                                   {false},
                                   0};
  int64_t* extents = block->shape();
  int64_t size = 1;
  for (int i = shape.size() - 1; i >= 0; --i) {
    extents[i] = shape[i];
    extents[shape.size() + i] = size;
    size *= shape[i];
  }
  block->size = size;
  return block;
}

/// The same, for a size that may well not fit. The error says what the memory was for.
Block* new_large_storage(const char* operation, DType dtype, Dims shape, size_t data_bytes,
                         bool* zeroed);

/// Fills in everything that follows from the shape and strides.
[[gnu::always_inline]] inline void set_view(Block* block, Dims shape, Dims strides, bool writable) {
  int64_t* extents = block->shape();
  int64_t size = 1;
  bool contiguous = true;
  for (int i = shape.size() - 1; i >= 0; --i) {
    extents[i] = shape[i];
    extents[shape.size() + i] = strides[i];
    contiguous &= shape[i] == 1 || strides[i] == size;
    size *= shape[i];
  }
  block->size = size;
  block->flags =
      (contiguous || size == 0 ? Block::contiguous : 0) | (writable ? Block::writable : 0);
}

/// A fresh array with unset elements. `*zeroed`, if given, is set when they happen to be zeros.
[[gnu::always_inline]] inline Array allocate(const char* operation, DType dtype, Dims shape,
                                             bool* zeroed = nullptr) {
  const int64_t bytes = checked_element_count(operation, shape, dtype) * itemsize_of(dtype);
  if (bytes >= 1 << 24) [[unlikely]] {
    return Array(new_large_storage(operation, dtype, shape, static_cast<size_t>(bytes), zeroed));
  }
  return Array(new_storage(dtype, shape, static_cast<size_t>(bytes), zeroed));
}

/// A view of `base`'s storage, starting `offset` elements from `base`'s first. The caller vouches
/// that it stays inside. Views only address memory: they are no ops, and need no transform rules.
Array make_view(const Array& base, int64_t offset, Dims shape, Dims strides, bool writable = true);

/// The same for all of a contiguous `base`, in another shape of the same size.
Array make_reshaped_view(const Array& base, Dims shape);

/// An array over memory that `owner` keeps alive. Strides count elements.
Array wrap_foreign(void* data, DType dtype, Dims shape, Dims strides, bool writable,
                   std::unique_ptr<ForeignMemory> owner, Device device = Device::host);

Shape contiguous_strides(Dims shape);

struct AddressRange {
  uintptr_t begin;
  uintptr_t end;
};

/// For an array that is not empty.
AddressRange address_range(const Array& x);
bool address_ranges_meet(const Array& a, const Array& b);

/// False only if two arrays certainly share no element.
inline bool may_overlap(const Array& a, const Array& b) {
  const Block& first = storage_of(a);
  const Block& second = storage_of(b);
  return (&first == &second || first.foreign != nullptr || second.foreign != nullptr) &&
         address_ranges_meet(a, b);
}

/// Whether two arrays are the same elements in the same arrangement.
inline bool same_elements(const Array& a, const Array& b) {
  return a.block() == b.block() || (address_of(a) == address_of(b) && a.dtype() == b.dtype() &&
                                    a.shape() == b.shape() && a.strides() == b.strides());
}

/// Whether several indices of `x` name one element, as in a broadcast view.
bool has_repeats(const Array& x);

}  // namespace jiffy
