#include "core/write_barrier.h"

#include <algorithm>

#include "core/thread_state.h"

namespace jiffy {

WriteBarrier::WriteBarrier(const char* write_refusal, const char* draw_refusal, uint64_t start)
    : write_refusal(write_refusal),
      draw_refusal(draw_refusal),
      start_(start),
      outer_(std::exchange(thread_state.write_barrier, this)) {}

WriteBarrier::~WriteBarrier() {
  unlink_scope(thread_state.write_barrier, this, &WriteBarrier::outer_);
}

void WriteBarrier::rewind() {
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

void WriteBarrier::wind_forward() {
  rewind();
  for (const Generator& generator : generators_) {
    if (generator.furthest) upload_state(generator.state, *generator.furthest);
  }
}

void WriteBarrier::before_write(const char* operation, const Array& target) {
  if (is_generator_state(target)) return before_generator_use(target, true);
  const Block& storage = storage_of(target);
  for (WriteBarrier* write_barrier = thread_state.write_barrier; write_barrier != nullptr;
       write_barrier = write_barrier->outer_) {
    if (storage.epoch >= write_barrier->start_ && storage.foreign == nullptr) continue;
    if (write_barrier->write_refusal != nullptr)
      fail<TransformError>(operation, ": ", write_barrier->write_refusal);
    write_barrier->has_written_ = true;
  }
}

void WriteBarrier::before_generator_use(const Array& state, bool draws) {
  const uint64_t epoch = storage_of(state).epoch;
  for (WriteBarrier* write_barrier = thread_state.write_barrier; write_barrier != nullptr;
       write_barrier = write_barrier->outer_) {
    if (epoch >= write_barrier->first_start_) continue;
    if (draws && write_barrier->draw_refusal != nullptr)
      fail<TransformError>(write_barrier->draw_refusal);
    const auto is_it = [&](const Generator& known) { return known.state.block() == state.block(); };
    if (std::ranges::any_of(write_barrier->generators_, is_it)) continue;
    write_barrier->generators_.push_back({state, epoch, GeneratorSnapshot(state)});
  }
}

}  // namespace jiffy
