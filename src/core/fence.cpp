#include "core/fence.h"

#include <algorithm>

#include "core/elements.h"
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
    const GeneratorState::Saved now = generator.state().save();
    if (now.key != generator.furthest.key || now.position > generator.furthest.position) {
      generator.furthest = now;
    }
    generator.state().restore(generator.first);
    storage_of(generator.array).epoch = generator.epoch;
  }
}

void Fence::wind_forward() {
  rewind();
  for (const Generator& generator : generators_) generator.state().restore(generator.furthest);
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
    const GeneratorState::Saved now = elements_of<GeneratorState>(state)->save();
    fence->generators_.push_back({state, epoch, now, now});
  }
}

}  // namespace jiffy
