// A few uniform or normal numbers, as random/standard.cpp draws them.
#include <numbers>

#include "backend/cpu/kernels/philox.h"
#include "backend/cpu/native/lowering.h"
#include "core/generator_state.h"
#include "primitives/random.h"

namespace jiffy::cpu::native {
namespace {

using primitives::Distribution;

constexpr int64_t most_blocks = 16;

// The four words of a block in each lane, each in the low half of a uint64.
std::array<Reg, 4> philox(Emitter& out, Reg key, Reg positions, Reg rows) {
  const int lanes = out.type_of(positions).lanes;
  const auto word = [&](uint64_t value) { return out.constant(uint64, value, lanes); };
  const auto low = [&](Reg x) { return out.compute(Opcode::bit_and, x, 0xffffffff); };
  const auto high = [&](Reg x) { return out.compute(Opcode::shift_right, x, 32); };
  const auto mixed = [&](Reg product, Reg other, Reg half, uint32_t step) {
    const Reg round_key = low(out.compute(Opcode::add, half, step));
    return out.compute(Opcode::bit_xor, high(product),
                       out.compute(Opcode::bit_xor, other, out.splat(round_key, lanes)));
  };
  std::array<Reg, 4> words = {low(positions), high(positions), rows, word(0)};
  for (uint32_t round = 0; round < kernels::philox_rounds; ++round) {
    const auto& [a, b, c, d] = words;
    const Reg first = out.compute(Opcode::multiply, low(a), word(kernels::philox_multipliers[0]));
    const Reg second = out.compute(Opcode::multiply, low(c), word(kernels::philox_multipliers[1]));
    words = {mixed(second, b, low(key), round * kernels::philox_key_steps[0]), low(second),
             mixed(first, d, high(key), round * kernels::philox_key_steps[1]), low(first)};
  }
  return words;
}

// For each number of each row, its uint32 or uint64.
Elements draw_words(Lowering& to, const Node& node, int64_t rows, int64_t blocks, bool is_wide) {
  Emitter& out = to.out;
  const Ref state = to.ref(node.inputs()[0]);
  const auto field = [&](size_t offset) {
    return out.advance(state.buffer->address(),
                       state.offset * int64_t{sizeof(uint64_t)} + static_cast<int64_t>(offset));
  };
  // A forked child must take a key of its own.
  const Reg depth =
      out.load({uint64}, field(offsetof(GeneratorState, keyed_at_fork_depth)), out.stamp());
  const Reg is_inherited = out.compute(
      Opcode::bit_and, out.compute(Opcode::not_equal, depth, 0),
      out.compute(Opcode::not_equal, depth, to.frame_field(offsetof(Frame, fork_depth), {uint64})));
  const Emitter::Arm arms[] = {
      [] { return Regs(); },
      [&] { return to.call_frame(offsetof(Frame, rekey), {field(0)}), Regs(); }};
  out.choose(is_inherited, arms, Emitter::Odds::rare);
  const Reg key = out.load({uint64}, field(offsetof(GeneratorState, key)), out.stamp());
  const Reg start =
      out.fetch_and_add(field(offsetof(GeneratorState, position)), out.constant(uint64, blocks));
  to.buffers.forget(*state.buffer);

  Elements words;
  const int64_t count = rows * blocks;
  const int64_t lanes = count <= 2 ? 1 : to.packer.lanes_of(uint64);
  for (int64_t first = 0; first < count; first += lanes) {
    std::vector<uint64_t> places;
    std::vector<uint64_t> owners;
    for (int64_t i = first; i < std::min(first + lanes, count); ++i) {
      places.push_back(i % blocks);
      owners.push_back(i / blocks);
    }
    const Reg offsets = out.constants(uint64, places);
    const auto [a, b, c, d] = philox(
        out, key, out.compute(Opcode::add, out.splat(start, out.type_of(offsets).lanes), offsets),
        out.constants(uint64, owners));
    const auto joined = [&](Reg low, Reg high) {
      return out.compute(Opcode::bit_or, low, out.compute(Opcode::shift_left, high, 32));
    };
    const auto narrowed = [&](Reg x) { return out.convert(x, uint32); };
    const Regs parts = is_wide ? Regs{joined(a, b), joined(c, d)}
                               : Regs{narrowed(a), narrowed(b), narrowed(c), narrowed(d)};
    for (int64_t lane = 0; lane < std::ssize(places); ++lane) {
      for (const Reg part : parts) words.push_back({part, lane});
    }
  }
  return words;
}

}  // namespace

bool lower_draw(Lowering& to, const Node& node) {
  const Distribution distribution =
      static_cast<const primitives::Draw&>(*node.primitive).distribution;
  const View& result = node.outputs()[0];
  if ((distribution != Distribution::uniform && distribution != Distribution::normal) ||
      to.is_split())
    return false;
  const DType dtype = result.dtype();
  const bool is_wide = dtype == float64;
  const int64_t rows =
      element_count(result.shape().slice(0, node.params.as<primitives::DrawParams>().row_axes));
  const int64_t size = result.size() / rows;
  const int64_t per_block = is_wide ? 2 : 4;
  const int64_t blocks = divide_up(size, per_block);
  if (rows * blocks > most_blocks) return false;

  Emitter& out = to.out;
  Packer& packer = to.packer;
  const Elements words = draw_words(to, node, rows, blocks, is_wide);
  const auto every = [&](int64_t first, int64_t step, int64_t count) {
    Elements some;
    for (int64_t i = 0; i < rows * count; ++i)
      some.push_back(words[i / count * blocks * per_block + first + i % count * step]);
    return some;
  };
  const auto in_unit_interval = [&](Reg word) {
    const Reg top = out.convert(out.compute(Opcode::shift_right, word, is_wide ? 11 : 8),
                                is_wide ? int64 : int32);
    return out.compute(Opcode::multiply, out.convert(top, dtype), is_wide ? 0x1p-53 : 0x1p-24);
  };
  if (distribution == Distribution::uniform) {
    to.buffers.write(to.ref(result), packer.map({every(0, 1, size)}, [&](std::span<const Reg> x) {
      return in_unit_interval(x[0]);
    }));
    return true;
  }
  const int64_t pairs = divide_up(size, 2);
  const Elements fractions = packer.map({every(0, 2, pairs)}, [&](std::span<const Reg> x) {
    return out.compute(Opcode::multiply, out.compute(Opcode::add, out.convert(x[0], dtype), 0.5),
                       is_wide ? 0x1p-64 : 0x1p-32);
  });
  const Elements angles = packer.map({every(1, 2, pairs)}, [&](std::span<const Reg> x) {
    const Reg turn =
        out.compute(Opcode::subtract, out.compute(Opcode::multiply, in_unit_interval(x[0]), 2), 1);
    return out.compute(Opcode::multiply, turn, std::numbers::pi);
  });
  const Elements radii = packer.map(
      {to.apply(ElementwiseFunction::log, dtype, {fractions})}, [&](std::span<const Reg> x) {
        return out.compute(Opcode::square_root, out.compute(Opcode::multiply, x[0], -2));
      });
  const auto along = [&](ElementwiseFunction function) {
    return packer.map(Opcode::multiply, radii, to.apply(function, dtype, {angles}));
  };
  const Elements sides[] = {along(ElementwiseFunction::cos),
                            size > 1 ? along(ElementwiseFunction::sin) : Elements()};
  Elements normals;
  for (int64_t i = 0; i < result.size(); ++i)
    normals.push_back(sides[i % size % 2][i / size * pairs + i % size / 2]);
  to.buffers.write(to.ref(result), normals);
  return true;
}

}  // namespace jiffy::cpu::native
