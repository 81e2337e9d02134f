// A generator's state, and the ops that advance it.
#include "ops/random/generator.h"

#include <algorithm>

#include "core/backend.h"
#include "core/generator_state.h"
#include "core/transform.h"
#include "core/write_barrier.h"
#include "ops/transfers.h"

namespace jiffy {

using primitives::Ticket;

// A ticket for no positions. It goes straight to the back end, since it is no part of the program.
GeneratorSnapshot::GeneratorSnapshot(const Array& state)
    : ticket_(allocate_on(device_of(state), "random", uint64, {Ticket::words})),
      keyed_at_fork_depth_(is_seeded(state) ? 0 : fork_depth) {
  run({primitives::advance_p, {&state}, uint64, ticket_.shape(), primitives::AdvanceParams{0}},
      {&ticket_, 1});
}

namespace random {

struct GeneratorAccess {
  static const Array& state_of(const Generator& generator) { return generator.state_; }
  static Generator with_state(Array state) { return Generator(std::move(state)); }
};

namespace {

Array new_state(const GeneratorState& words, Device device) {
  Array state = allocate_on(device, "random", uint64, {sizeof words / sizeof(uint64_t)});
  upload_state(state, words);
  note_made(state);
  return state;
}

void before_draw(const Array& state) {
  if (thread_state.write_barrier != nullptr) WriteBarrier::before_generator_use(state, true);
}

// For a use of the state that is no op.
void before_access(const char* operation, const Array& state) {
  note_read(operation);
  if (thread_state.write_barrier != nullptr) WriteBarrier::before_generator_use(state, false);
}

GeneratorState read(const Array& state) {
  before_access("a generator's state", state);
  return GeneratorSnapshot(state).download();
}

Generator generator_at(const GeneratorState& words, Device device) {
  return GeneratorAccess::with_state(new_state(words, device));
}

// The running transforms whose rows draw separately, innermost first, and how many each has.
struct Mappers {
  explicit Mappers(const Array& state) {
    // A generator seeded inside the function gives every row the same numbers, as in a loop.
    const uint64_t seeded_at = is_seeded(state) ? storage_of(state).epoch : 0;
    for (Transform* at = thread_state.innermost; at != nullptr; at = at->enclosing()) {
      const std::optional<int64_t> count = at->rows_to_draw(seeded_at);
      if (!count) continue;
      transforms.push_back(at);
      rows = concatenated({*count}, rows);
    }
  }

  // `draws` has a first axis for each.
  Array trace(Array draws) const {
    for (int i = transforms.size() - 1; i >= 0; --i) {
      draws = transforms[i]->trace_rows(std::move(draws));
    }
    return draws;
  }

  detail::SmallVector<Transform*, 4> transforms;
  Shape rows;  // outermost first
};

}  // namespace

Array draw_standard(const primitives::Draw& draw, const Array& state, Dims shape, DType dtype,
                    primitives::DrawParams params) {
  if (thread_state.innermost == nullptr) {
    if (thread_state.write_barrier != nullptr && std::ranges::count(shape, 0) == 0)
      before_draw(state);
    return draw.bind({&state}, dtype, shape, params);
  }
  before_draw(state);
  const Mappers mappers(state);
  params.row_axes = mappers.rows.size();
  return mappers.trace(draw.bind({&state}, dtype, concatenated(mappers.rows, shape), params));
}

Array reserve(const Array& state, int64_t count) {
  const auto tickets = [&](Dims shape) {
    return primitives::advance_p.bind({&state}, uint64, shape, {count});
  };
  before_draw(state);
  if (thread_state.innermost == nullptr) return tickets({Ticket::words});
  const Mappers mappers(state);
  return mappers.trace(tickets(concatenated(mappers.rows, {Ticket::words})));
}

Generator::Generator() : state_(new_state(GeneratorState::start({}, 0), Device::host)) {}

Generator::Generator(uint64_t seed, uint64_t position)
    : state_(new_state(GeneratorState::start(seed, position), Device::host)) {}

void Generator::reseed(std::optional<uint64_t> seed, uint64_t position) const {
  before_access("random.seed", state_);
  upload_state(state_, GeneratorState::start(seed, position));
  storage_of(state_).epoch = current_epoch;  // It is as if newly made, to vmap too.
}

uint64_t Generator::seed() const { return read(state_).key; }
uint64_t Generator::position() const { return read(state_).position; }

// A child takes its position from the block too, so two overlap only if 128 bits nearly agree.
std::vector<Generator> Generator::spawn(int64_t count) const {
  if (count < 0 || count > INT32_MAX) {
    fail<ValueError>("spawn: the number of children must be from 0 to 2**31 - 1, got ", count);
  }
  before_draw(state_);
  if (!Mappers(state_).transforms.empty()) {
    fail<TransformError>(
        "spawn: under vmap all the rows would share the children. Draw from the generator itself, "
        "which gives each row a stream of its own");
  }
  note_read("spawn");
  const Downloaded<uint64_t> words("spawn",
                                   primitives::words_p.bind({&state_}, uint64, {count, 2}));
  std::vector<Generator> children;
  children.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    const GeneratorState start = GeneratorState::start(words[2 * i], words[2 * i + 1]);
    children.push_back(generator_at(start, device_of(state_)));
  }
  return children;
}

}  // namespace random

Device device_of(const random::Generator& generator) {
  return device_of(random::GeneratorAccess::state_of(generator));
}

random::Generator to_device(const random::Generator& generator, Device device) {
  if (device_of(generator) == device) return generator;
  const Array& state = random::GeneratorAccess::state_of(generator);
  return random::generator_at(random::read(state), device);
}

}  // namespace jiffy
