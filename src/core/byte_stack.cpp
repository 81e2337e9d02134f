#include "core/byte_stack.h"

#include <algorithm>
#include <cstring>

namespace jiffy {
namespace {

constexpr int64_t least_capacity = 4096;

struct Owner final : ForeignMemory {
  ~Owner() override { stack.clear(); }
  ByteStack stack;
};

}  // namespace

Array ByteStack::make_handle() {
  auto owner = std::make_unique<Owner>();
  void* address = &owner->stack;
  return wrap_foreign(address, uint8, {1}, {1}, true, std::move(owner));
}

ByteStack& ByteStack::of(const Array& handle) {
  return *reinterpret_cast<ByteStack*>(handle.block()->data);
}

bool ByteStack::is_handle(const Array& x) {
  return dynamic_cast<const Owner*>(storage_of(x).foreign) != nullptr;
}

void ByteStack::reserve(int64_t bytes) {
  if (bytes <= capacity) return;
  const uint8_t size_class = pool::class_of(std::max({bytes, 2 * capacity, least_capacity}));
  auto* larger = static_cast<std::byte*>(pool::allocate(size_class));
  if (capacity > 0) std::memcpy(larger, memory, capacity);
  clear();
  memory = larger;
  capacity = static_cast<int64_t>(pool::class_bytes(size_class));
}

void ByteStack::clear() noexcept {
  if (capacity > 0) pool::release(memory, pool::class_of(capacity));
  *this = {};
}

}  // namespace jiffy
