#include "core/handle_watch.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <unordered_map>

namespace jiffy {
namespace {

using detail::Block;

struct Registry {
  // How many watched storages have each hash, so that most handles need no lock.
  std::atomic<int>& count_for(const Block* storage) {
    return counts[(reinterpret_cast<uintptr_t>(storage) * 0x9E3779B97F4A7C15) >> 52];
  }

  std::mutex mutex;
  std::unordered_multimap<const Block*, HandleWatch*> watches;
  std::array<std::atomic<int>, 4096> counts = {};
};

// Never destroyed, since a static Array may end after it.
Registry& registry() {
  static auto* const only = [] {
    const auto unlock = [] { registry().mutex.unlock(); };
    pthread_atfork([] { registry().mutex.lock(); }, unlock, unlock);
    return new Registry;
  }();
  return *only;
}

}  // namespace

constinit std::atomic<int> detail::watched_storages{0};

void detail::report_handle(const Array* handle, const Block* block, HandleEvent event) noexcept {
  Registry& all = registry();
  if (block == nullptr || all.count_for(block->storage).load(std::memory_order_relaxed) == 0)
    return;
  const std::lock_guard lock(all.mutex);
  for (auto [at, end] = all.watches.equal_range(block->storage); at != end; ++at) {
    HandleWatch& watch = *at->second;
    try {
      if (event == HandleEvent::takes) watch.newer_.insert(handle);
    } catch (const std::bad_alloc&) {  // Its end will then break the watch, which is safe.
      continue;
    }
    if (event == HandleEvent::takes || watch.newer_.erase(handle) != 0) continue;
    if (event == HandleEvent::gives_up || watch.includes_destruction_)
      watch.is_intact_.store(false, std::memory_order_release);
  }
}

void detail::report_swap(const Array* a, const Block* in_a, const Array* b,
                         const Block* in_b) noexcept {
  if (in_a == in_b) return;
  report_handle(a, in_a, HandleEvent::gives_up);
  report_handle(b, in_b, HandleEvent::gives_up);
  report_handle(a, in_b, HandleEvent::takes);
  report_handle(b, in_a, HandleEvent::takes);
}

HandleWatch::HandleWatch(std::vector<Array> storages) : storages_(std::move(storages)) {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  for (const Array& storage : storages_) {
    all.watches.emplace(storage.block(), this);
    ++all.count_for(storage.block());
    ++detail::watched_storages;
  }
}

HandleWatch::~HandleWatch() {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  for (const Array& storage : storages_) {
    const auto [first, end] = all.watches.equal_range(storage.block());
    all.watches.erase(std::find_if(first, end, [&](const auto& x) { return x.second == this; }));
    --all.count_for(storage.block());
    --detail::watched_storages;
  }
}

void HandleWatch::include_destruction() {
  const std::lock_guard lock(registry().mutex);
  includes_destruction_ = true;
}

void HandleWatch::ignore(const Array& handle) {
  const std::lock_guard lock(registry().mutex);
  newer_.insert(&handle);
}

}  // namespace jiffy
