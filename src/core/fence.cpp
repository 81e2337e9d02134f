#include "core/fence.h"

#include <algorithm>

#include "core/thread_state.h"

namespace jiffy {

Fence::Fence(const char* write_refusal, const char* draw_refusal, uint64_t start)
    : write_refusal(write_refusal),
      draw_refusal(draw_refusal),
      start_(start),
      outer_(std::exchange(thread_state.fence, this)) {}

Fence::~Fence() { unlink_scope(thread_state.fence, this, &Fence::outer_); }

void Fence::rewind() {
  for (Generator& generator : generators_) {
    note_read("a generator's state");
    const GeneratorState first = generator.first.download();
    const GeneratorState now = download_state(generator.state);
    const GeneratorState furthest = generator.furthest.value_or(first);
    const bool is_further = now.key != furthest.key || now.position > furthest.position;
    generator.furthest = is_further ? now : furthest;
    upload_state(generator.state, first);
    storage_of(generator.state).epoch = generator.epoch;
  }
}

void Fence::wind_forward() {
  rewind();
  for (const Generator& generator : generators_) {
    if (generator.furthest) upload_state(generator.state, *generator.furthest);
  }
}

void Fence::before_write(const char* operation, const Array& target) {
  if (is_generator_state(target)) return before_generator_use(target, true);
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
    const auto is_it = [&](const Generator& known) { return known.state.block() == state.block(); };
    if (std::ranges::any_of(fence->generators_, is_it)) continue;
    fence->generators_.push_back({state, epoch, GeneratorSnapshot(state)});
  }
}

}  // namespace jiffy
