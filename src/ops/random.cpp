// Random draws. A draw takes the next whole blocks of its generator's stream, so its elements can
// be computed in any order.
#include <pthread.h>
#include <sys/random.h>
#include <unistd.h>

#include <numbers>

#include "core/element.h"
#include "core/op.h"
#include "core/promotion.h"
#include "core/transform.h"
#include "jiffy/jiffy.h"
#include "kernels/table.h"
#include "ops/strided.h"

namespace jiffy::random {
namespace {

uint64_t fork_depth = 1;
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { ++fork_depth; });

// The elements of a generator's array.
struct State {
  uint64_t key;
  std::atomic<uint64_t> position;
  uint64_t keyed_at_fork_depth;  // 0 if the user chose the key

  void start(std::optional<uint64_t> seed, uint64_t start_position) {
    key = seed.value_or(0);
    if (!seed && getentropy(&key, sizeof key) != 0)
      fail<Error>("random: the system has no entropy");
    position = start_position;
    keyed_at_fork_depth = seed ? 0 : fork_depth;
  }
};

State& state_in(const Array& array) {
  State& state = *elements_of<State>(array);
  if (state.keyed_at_fork_depth != 0 && state.keyed_at_fork_depth != fork_depth) state.start({}, 0);
  return state;
}

// The state, for a use that is no op.
State& exposed(const Array& array, const char* operation) {
  note_read(operation);
  return state_in(array);
}

Array new_state(std::optional<uint64_t> seed, uint64_t position) {
  Array array = zeros({sizeof(State) / sizeof(uint64_t)}, uint64);
  (new (bytes_of(array)) State)->start(seed, position);
  return array;
}

constexpr int64_t tile_blocks = 128;
constexpr int64_t words_per_block = 4;

uint64_t wide_word(const uint32_t* words, int64_t i) {
  return words[2 * i] | uint64_t{words[2 * i + 1]} << 32;
}

// In [0, 1), from as many bits as the significand holds.
template <class T>
T unit_interval(const uint32_t* words, int64_t i) {
  if constexpr (std::is_same_v<T, float>) {
    return static_cast<float>(static_cast<int32_t>(words[i] >> 8)) * 0x1p-24F;
  } else {
    return static_cast<double>(static_cast<int64_t>(wide_word(words, i) >> 11)) * 0x1p-53;
  }
}

// In (0, 1], from all the bits, so that the normal's tails reach 6.7 and 9.4 deviations.
template <class T>
T positive_fraction(const uint32_t* words, int64_t i) {
  if constexpr (std::is_same_v<T, float>) {
    return (static_cast<float>(words[i]) + 0.5F) * 0x1p-32F;
  } else {
    return (static_cast<double>(wide_word(words, i)) + 0.5) * 0x1p-64;
  }
}

// Turns random words into `count` elements.
using Sampler = void (*)(void* out, const uint32_t* words, int64_t count, const Params& params);

template <class T>
void sample_uniform(void* out, const uint32_t* words, int64_t count, const Params& /*params*/) {
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(out)[i] = unit_interval<T>(words, i);
}

// Box and Muller's method: two uniforms give a radius and an angle, and so two normals.
template <class T>
void sample_normal(void* out, const uint32_t* words, int64_t count, const Params& /*params*/) {
  constexpr int64_t most_pairs = tile_blocks * words_per_block * sizeof(uint32_t) / sizeof(T) / 2;
  const int64_t pairs = (count + 1) / 2;
  T radii[most_pairs];
  T sines[most_pairs];
  T cosines[most_pairs];
  const auto map = [pairs](kernels::Elementwise function, T* to, const void* from) {
    kernels::elementwise_loop(function, dtype_of<T>)(to, &from, pairs, 0);
  };
  for (int64_t i = 0; i < pairs; ++i) {
    radii[i] = positive_fraction<T>(words, 2 * i);
    sines[i] = (unit_interval<T>(words, 2 * i + 1) * 2 - 1) * std::numbers::pi_v<T>;
  }
  map(kernels::Elementwise::log, radii, radii);
  for (int64_t i = 0; i < pairs; ++i) radii[i] *= -2;
  map(kernels::Elementwise::sqrt, radii, radii);
  map(kernels::Elementwise::cos, cosines, sines);
  map(kernels::Elementwise::sin, sines, sines);
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(out)[i] = radii[i / 2] * (i % 2 == 0 ? cosines : sines)[i / 2];
  }
}

// Scales a 128-bit fraction by the range. Nothing is rejected, and the bias is under 2^-64. The
// parameters are the lowest value, and the distance from it to the highest.
template <class T>
void sample_integers(void* out, const uint32_t* words, int64_t count, const Params& params) {
  using Wide = unsigned __int128;
  const Wide range = Wide{static_cast<uint64_t>(params[1])} + 1;
  for (int64_t i = 0; i < count; ++i) {
    const Wide carry = range * wide_word(words, 2 * i) >> 64;
    const auto step = static_cast<uint64_t>((range * wide_word(words, 2 * i + 1) + carry) >> 64);
    static_cast<T*>(out)[i] = static_cast<T>(static_cast<uint64_t>(params[0]) + step);
  }
}

// Its one input is the generator's state, which it advances. Its last parameter is how many of the
// first axes count rows under `vmap`. Row i takes the same blocks as the others, from stream i.
class DrawOp final : public Op {
 public:
  constexpr DrawOp(const char* name, Sampler (*sampler)(DType)) : Op(name), sampler_(sampler) {}

  Array operator()(const Array& state, Dims shape, DType dtype, Params params = {}) const {
    check_dtype(dtype);
    if (thread_state.innermost == nullptr) return apply({*this, {&state}, dtype, shape, params});
    // A generator seeded inside the function gives every row the same numbers, as in a loop.
    const uint64_t seeded_at =
        state_in(state).keyed_at_fork_depth == 0 ? storage_of(state).epoch : 0;
    detail::SmallVector<Transform*, 4> mappers;
    Shape all_rows = shape;
    for (Transform* at = thread_state.innermost; at != nullptr; at = at->enclosing()) {
      const std::optional<int64_t> rows = at->rows_to_draw(seeded_at);
      if (!rows) continue;
      mappers.push_back(at);
      all_rows = concatenated({*rows}, all_rows);
    }
    params[2] = mappers.size();
    Array draws = apply({*this, {&state}, dtype, all_rows, params});
    for (int i = mappers.size() - 1; i >= 0; --i) draws = mappers[i]->trace_rows(std::move(draws));
    return draws;
  }

  bool updates_input(int /*i*/) const override { return true; }

  void check_dtype(DType dtype) const {
    if (sampler_(dtype) == nullptr) fail<TypeError>(name, ": cannot draw dtype ", dtype);
  }

  void run(const Call& call, const Array& out) const override {
    const int64_t per_block = out.dtype() == float32 ? 4 : out.dtype() == float64 ? 2 : 1;
    const int64_t rows = element_count(out.shape().slice(0, static_cast<int>(call.params[2])));
    const int64_t size = rows == 1 ? out.size() : out.size() / rows;
    const int64_t blocks = (size + per_block - 1) / per_block;
    State& state = state_in(call.inputs[0]);
    const uint64_t key = state.key;
    const uint64_t start = state.position.fetch_add(blocks, std::memory_order_relaxed);
    const Sampler sample = sampler_(out.dtype());
    const int64_t tiles = (blocks + tile_blocks - 1) / tile_blocks;
    parallel_ranges(rows * tiles, 32 * tile_blocks / std::min(blocks, tile_blocks),
                    [&](int64_t tile, int64_t end) {
                      uint32_t words[tile_blocks * words_per_block];
                      for (; tile < end; ++tile) {
                        const int64_t row = tile / tiles;
                        const int64_t block = tile % tiles * tile_blocks;
                        const int64_t count = std::min(tile_blocks, blocks - block);
                        kernels::table.philox(words, count, key, start + block, row);
                        const int64_t first = block * per_block;
                        sample(bytes_of(out) + (row * size + first) * out.itemsize(), words,
                               std::min(count * per_block, size - first), call.params);
                      }
                    });
  }

 private:
  Sampler (*sampler_)(DType);  // null for a dtype that cannot be drawn
};

constexpr DrawOp uniform_op("random", [](DType dtype) -> Sampler {
  return dtype == float32   ? sample_uniform<float>
         : dtype == float64 ? sample_uniform<double>
                            : nullptr;
});

constexpr DrawOp normal_op("normal", [](DType dtype) -> Sampler {
  return dtype == float32   ? sample_normal<float>
         : dtype == float64 ? sample_normal<double>
                            : nullptr;
});

constexpr DrawOp integers_op("integers", [](DType dtype) {
  return visit_real_dtype(dtype, []<class T>() -> Sampler {
    if constexpr (std::is_integral_v<T>) return sample_integers<T>;
    return nullptr;
  });
});

// Throws unless a bool array is true throughout. It is an op so that checking a
// parameter does not read a traced value.
template <class Exception>
class Requirement final : public Op {
 public:
  constexpr Requirement(const char* name, const char* message) : Op(name), message_(message) {}

  void operator()(const Array& holds) const { apply({*this, {&holds}, bool_, {}}); }

  bool may_fail(DType /*result*/) const override { return true; }

  void run(const Call& call, const Array& /*out*/) const override {
    Array spare;
    const auto* flags = elements_of<const uint8_t>(dense(call.inputs[0], bool_, spare));
    const auto* end = flags + call.inputs[0].size();
    if (std::find(flags, end, 0) != end) fail<Exception>(name, ": ", message_);
  }

 private:
  const char* message_;
};

constexpr Requirement<OverflowError> require_finite_width("uniform", "high - low is not finite");
constexpr Requirement<ValueError> require_ordered_bounds("uniform", "high is less than low");
constexpr Requirement<ValueError> require_valid_scale("normal", "the scale is negative");

// The shape of a draw with two parameters. Checked first, so that a refusal draws nothing.
Shape draw_shape(const char* operation, const Operand& a, const Operand& b, Dims size) {
  Shape shape = a.shape();
  if (!broadcast_with(shape, b.shape())) {
    fail<ValueError>(operation, ": cannot broadcast shapes ", a.shape(), " and ", b.shape());
  }
  if (size.empty()) return shape;
  if (!broadcasts_to(shape, size)) {
    fail<ValueError>(operation, ": parameters of shape ", shape, " do not fit size ", size);
  }
  return size;
}

__int128 whole_number(const Scalar& value) {
  if (is_floating(value.dtype())) {
    fail<TypeError>("integers: the bounds must be integers, got ", value.as<double>());
  }
  if (value.fits<int64_t>()) return value.as<int64_t>();
  if (value.fits<uint64_t>()) return value.as<uint64_t>();
  return __int128{value.as<double>() < 0 ? -1 : 1} * (__int128{1} << 65);  // out of any bounds
}

bool holds(DType dtype, __int128 value) {
  if (dtype == bool_) return value == 0 || value == 1;
  if (value < 0) return value >= INT64_MIN && fits(static_cast<int64_t>(value), dtype);
  return value <= UINT64_MAX && fits(static_cast<uint64_t>(value), dtype);
}

}  // namespace

Generator::Generator() : state_(new_state({}, 0)) {}
Generator::Generator(uint64_t seed, uint64_t position) : state_(new_state(seed, position)) {}

void Generator::reseed(std::optional<uint64_t> seed) const {
  exposed(state_, "random.seed").start(seed, 0);
  storage_of(state_).epoch = current_epoch;  // It is as if newly made, to vmap too.
}
uint64_t Generator::seed() const { return exposed(state_, "a generator's state").key; }
uint64_t Generator::position() const { return exposed(state_, "a generator's state").position; }

Array Generator::random(Dims shape, DType dtype) const { return uniform_op(state_, shape, dtype); }

Array Generator::standard_normal(Dims shape, DType dtype) const {
  return normal_op(state_, shape, dtype);
}

Array Generator::uniform(const Operand& low, const Operand& high, Dims shape, DType dtype) const {
  const Shape size = draw_shape("uniform", low, high, shape);
  uniform_op.check_dtype(dtype);
  const Array lowest = full(low.shape(), low, dtype);
  const Array highest = full(high.shape(), high, dtype);
  const Array width = highest - lowest;
  require_finite_width(isfinite(width));
  require_ordered_bounds(width >= 0);
  const Array draws = lowest + random(size, dtype) * width;
  return where(draws < highest, draws, lowest);  // Rounding can reach the excluded end.
}

Array Generator::normal(const Operand& mean, const Operand& deviation, Dims shape,
                        DType dtype) const {
  const Shape size = draw_shape("normal", mean, deviation, shape);
  if (deviation.is_array() || deviation.scalar().as<double>() < 0) {
    require_valid_scale(~less(deviation, 0));
  }
  const Array noise = standard_normal(size, dtype);
  return astype(add(multiply(noise, deviation), mean), dtype, false);
}

Array Generator::integers(const Operand& low, const Operand& high, Dims shape, DType dtype,
                          bool endpoint) const {
  const __int128 lowest = whole_number(low.scalar());
  const __int128 highest = whole_number(high.scalar()) - (endpoint ? 0 : 1);
  if (lowest > highest || !holds(dtype, lowest) || !holds(dtype, highest)) {
    fail<ValueError>("integers: the range from ", static_cast<double>(lowest), " to ",
                     static_cast<double>(highest), " inclusive is ",
                     lowest > highest ? "empty" : join({"out of bounds for ", dtype}));
  }
  return integers_op(state_, shape, dtype,
                     {static_cast<int64_t>(lowest), static_cast<int64_t>(highest - lowest)});
}

}  // namespace jiffy::random
