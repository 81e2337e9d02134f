#include "core/master_copies.h"

#include <pthread.h>

#include <mutex>
#include <unordered_map>

namespace jiffy {
namespace {

struct Master {
  uintptr_t address;
  Shape strides;
  Array values;
};

struct Table {
  std::mutex mutex;
  std::unordered_multimap<const Block*, Master> masters;  // by storage
};

// Never destroyed, since arrays may outlive any static object.
Table& table() {
  static auto* const instance = new Table;
  return *instance;
}

const int fork_handler = pthread_atfork(
    [] { table().mutex.lock(); }, [] { table().mutex.unlock(); }, [] { table().mutex.unlock(); });

// A recorded call must update the same master as a plain one.
Block& owner_of(const Array& x) {
  Block& storage = storage_of(x);
  const Array* original = storage.foreign != nullptr ? storage.foreign->original() : nullptr;
  return original != nullptr ? storage_of(*original) : storage;
}

}  // namespace

Array find_master(const Array& x) {
  const Block& owner = owner_of(x);
  if (!owner.has_master) return {};
  const std::lock_guard lock(table().mutex);
  for (auto [at, end] = table().masters.equal_range(&owner); at != end; ++at) {
    const auto& [address, strides, values] = at->second;
    if (address == address_of(x) && values.shape() == x.shape() && x.strides() == strides)
      return values;
  }
  return {};
}

void attach_master(const Array& x, Array master) {
  Block& owner = owner_of(x);
  const std::lock_guard lock(table().mutex);
  table().masters.emplace(&owner, Master{address_of(x), x.strides(), std::move(master)});
  owner.has_master = true;
}

// A master is float32, and so has none of its own to drop while the lock is held.
void drop_masters(const Block& storage) noexcept {
  const std::lock_guard lock(table().mutex);
  table().masters.erase(&storage);
}

}  // namespace jiffy
