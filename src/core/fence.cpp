#include "core/fence.h"

#include <algorithm>
#include <cstring>

#include "core/thread_state.h"

namespace jiffy {

Fence::Fence(const char* write_refusal, const char* draw_refusal)
    : write_refusal(write_refusal),
      draw_refusal(draw_refusal),
      outer_(std::exchange(thread_state.fence, this)) {}

Fence::~Fence() {
  // It is the innermost, unless coroutines have interleaved theirs.
  for (Fence** link = &thread_state.fence; *link != nullptr; link = &(*link)->outer_) {
    if (*link != this) continue;
    *link = outer_;
    break;
  }
}

void Fence::rewind() {
  for (Generator& generator : generators_) {
    note_read("a generator's state");
    Generator::State now;
    std::memcpy(now.data(), bytes_of(generator.array), sizeof now);
    if (now[0] != generator.furthest[0] || now[1] > generator.furthest[1]) generator.furthest = now;
    std::memcpy(bytes_of(generator.array), generator.first.data(), sizeof now);
    storage_of(generator.array).epoch = generator.epoch;
  }
}

void Fence::wind_forward() {
  rewind();
  for (const Generator& generator : generators_) {
    std::memcpy(bytes_of(generator.array), generator.furthest.data(), sizeof generator.furthest);
  }
}

void Fence::before_write(const char* operation, const Array& target) {
  const Block& storage = storage_of(target);
  for (Fence* fence = thread_state.fence; fence != nullptr; fence = fence->outer_) {
    if (storage.epoch >= fence->start_ && storage.foreign == nullptr) continue;
    if (fence->write_refusal != nullptr)
      fail<TransformError>(operation, ": ", fence->write_refusal);
    fence->has_written_ = true;
  }
}

void Fence::before_generator_use(const Array& state, bool draws) {
  const uint64_t epoch = storage_of(state).epoch;
  for (Fence* fence = thread_state.fence; fence != nullptr; fence = fence->outer_) {
    if (epoch >= fence->first_start_) continue;
    if (draws && fence->draw_refusal != nullptr) fail<TransformError>(fence->draw_refusal);
    const auto is_it = [&](const Generator& known) { return known.array.block() == state.block(); };
    if (std::ranges::any_of(fence->generators_, is_it)) continue;
    Generator::State now;
    std::memcpy(now.data(), bytes_of(state), sizeof now);
    fence->generators_.push_back({state, epoch, now, now});
  }
}

}  // namespace jiffy
