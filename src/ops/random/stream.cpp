// A generator's state, and the ops that advance it.
#include "ops/random/stream.h"

#include <pthread.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>

#include "core/batch.h"
#include "core/fence.h"
#include "core/op.h"
#include "core/parallel.h"
#include "core/transform.h"
#include "jiffy/creation.h"
#include "jiffy/random.h"
#include "ops/random/ticketed.h"
#include "ops/transfers.h"

namespace jiffy::random {
namespace {

uint64_t fork_depth = 1;
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { ++fork_depth; });

struct State : GeneratorState {
  void start(std::optional<uint64_t> seed, uint64_t start_position) {
    key = seed.value_or(0);
    if (!seed && getentropy(&key, sizeof key) != 0)
      fail<Error>("random: the system has no entropy");
    position = start_position;
    keyed_at_fork_depth = seed ? 0 : fork_depth;
  }

  Ticket advance(int64_t count) {
    return {key, position.fetch_add(count, std::memory_order_relaxed), 0};
  }
};

static_assert(sizeof(State) == sizeof(GeneratorState), "a Fence saves and restores only that");

State& state_in(const Array& array, bool draws = true) {
  State& state = *elements_of<State>(array);
  if (state.keyed_at_fork_depth != 0 && state.keyed_at_fork_depth != fork_depth) state.start({}, 0);
  if (thread_state.fence != nullptr) Fence::before_generator_use(array, draws);
  return state;
}

// The state, for a use that is no op.
State& exposed(const Array& array, const char* operation) {
  note_read(operation);
  return state_in(array, false);
}

Array new_state(std::optional<uint64_t> seed, uint64_t position) {
  State state;
  state.start(seed, position);
  return upload("random", &state, uint64, {sizeof(State) / sizeof(uint64_t)}, Device::host);
}

// The running transforms whose rows draw separately, innermost first, and how many each has.
struct Mappers {
  explicit Mappers(const Array& state) {
    // A generator seeded inside the function gives every row the same numbers, as in a loop.
    const uint64_t seeded_at =
        state_in(state).keyed_at_fork_depth == 0 ? storage_of(state).epoch : 0;
    for (Transform* at = thread_state.innermost; at != nullptr; at = at->enclosing()) {
      const std::optional<int64_t> count = at->rows_to_draw(seeded_at);
      if (!count) continue;
      transforms.push_back(at);
      rows = concatenated({*count}, rows);
    }
  }

  detail::SmallVector<Transform*, 4> transforms;
  Shape rows;  // outermost first
};

// Applies an op to the state once for all the rows. Its last parameter becomes the number of first
// axes that count them.
Array apply_to_rows(const Op& op, const Array& state, Dims shape, DType dtype, Params params) {
  if (thread_state.innermost == nullptr) return apply({op, {&state}, dtype, shape, params});
  const Mappers mappers(state);
  params[2] = mappers.rows.size();
  Array draws = apply({op, {&state}, dtype, concatenated(mappers.rows, shape), params});
  for (int i = mappers.transforms.size() - 1; i >= 0; --i) {
    draws = mappers.transforms[i]->trace_rows(std::move(draws));
  }
  return draws;
}

constexpr int64_t words_per_ticket = sizeof(Ticket) / sizeof(uint64_t);

// Its first parameter is the number of positions.
class ReserveOp final : public Op {
 public:
  constexpr ReserveOp() : Op("reserve_draws") {}

  bool updates_input(int /*i*/) const override { return true; }

  void run(const Call& call, const Array& out) const override {
    Ticket ticket = state_in(call.inputs[0]).advance(call.params[0]);
    for (int64_t row = 0; row * words_per_ticket < out.size(); ++row, ++ticket.row) {
      elements_of<Ticket>(out)[row] = ticket;
    }
  }
};

constexpr ReserveOp reserve_op;

}  // namespace

Array DrawOp::operator()(const Array& state, Dims shape, DType dtype, Params params) const {
  if (sampler_(dtype) == nullptr) fail<TypeError>(name, ": cannot draw dtype ", dtype);
  return apply_to_rows(*this, state, shape, dtype, params);
}

int64_t DrawOp::work(const Call& /*call*/, const Array& out) const {
  return std::min(out.size(), work_worth_unlocking) * 16;
}

void DrawOp::run(const Call& call, const Array& out) const {
  const int64_t per_block = out.dtype() == float32 ? 4 : out.dtype() == float64 ? 2 : 1;
  const int64_t rows = element_count(out.shape().slice(0, static_cast<int>(call.params[2])));
  const int64_t size = rows == 1 ? out.size() : out.size() / rows;
  const int64_t blocks = (size + per_block - 1) / per_block;
  const Ticket start = state_in(call.inputs[0]).advance(blocks);
  const Sampler sample = sampler_(out.dtype());
  const int64_t tiles = (blocks + tile_blocks - 1) / tile_blocks;
  parallel_ranges(rows * tiles, 32 * tile_blocks / std::min(blocks, tile_blocks),
                  [&](int64_t tile, int64_t end) {
                    uint32_t words[tile_blocks * words_per_block];
                    for (; tile < end; ++tile) {
                      const int64_t row = tile / tiles;
                      const int64_t block = tile % tiles * tile_blocks;
                      const int64_t count = std::min(tile_blocks, blocks - block);
                      kernels::table.philox(words, count, start.key, start.position + block, row);
                      const int64_t first = block * per_block;
                      sample(bytes_of(out) + (row * size + first) * out.itemsize(), words,
                             std::min(count * per_block, size - first), call.params);
                    }
                  });
}

Array reserve(const Array& state, int64_t count) {
  return apply_to_rows(reserve_op, state, {words_per_ticket}, uint64, {count});
}

int64_t TicketedOp::work(const Call& /*call*/, const Array& out) const {
  return std::min(out.size(), work_worth_unlocking) * 64;
}

// Rows that share a ticket get the same bits, whatever their parameters.
Array TicketedOp::batch(const Batch& batch) const {
  detail::SmallVector<Array, 4> inputs = {batch.expanded(0)};
  for (int i = 1; i < batch.inputs.size(); ++i) {
    inputs.push_back(batch.aligned(i, batch.row.shape.size()));
  }
  return batch.apply(inputs, batch.row.params);
}

void Bits::next_round() {
  ticket_.row += uint64_t{1} << 32;
  uint32_t block[words_per_block];
  kernels::table.philox(block, 1, ticket_.key, ticket_.position, ticket_.row);
  words_[0] = wide_word(block, 0);
  words_[1] = wide_word(block, 1);
  used_ = 0;
}

Generator::Generator() : state_(new_state({}, 0)) {}
Generator::Generator(uint64_t seed, uint64_t position) : state_(new_state(seed, position)) {}

void Generator::reseed(std::optional<uint64_t> seed, uint64_t position) const {
  exposed(state_, "random.seed").start(seed, position);
  storage_of(state_).epoch = current_epoch;  // It is as if newly made, to vmap too.
}
uint64_t Generator::seed() const { return exposed(state_, "a generator's state").key; }
uint64_t Generator::position() const { return exposed(state_, "a generator's state").position; }

// A child takes its position from the block too, so two overlap only if 128 bits nearly agree.
std::vector<Generator> Generator::spawn(int64_t count) const {
  if (count < 0 || count > INT32_MAX) {
    fail<ValueError>("spawn: the number of children must be from 0 to 2**31 - 1, got ", count);
  }
  if (!Mappers(state_).transforms.empty()) {
    fail<TransformError>(
        "spawn: under vmap all the rows would share the children. Draw from the generator itself, "
        "which gives each row a stream of its own");
  }
  std::vector<Generator> children;
  children.reserve(count);
  for_each_element(exposed(state_, "spawn").advance(count), 0, count, [&](int64_t, Bits& bits) {
    const uint64_t key = bits.word();
    children.emplace_back(key, bits.word());
  });
  return children;
}

}  // namespace jiffy::random
