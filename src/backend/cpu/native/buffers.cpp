#include "backend/cpu/native/buffers.h"

#include <algorithm>
#include <numeric>

namespace jiffy::cpu::native {
namespace {

// A load of more is not moved out of a loop. Its values would only be spilled.
constexpr int64_t most_hoisted_elements = 16;

Shape inserted(Dims dims, int axis, int64_t value) {
  return concatenated(dims.slice(0, axis), {value}, dims.slice(axis, dims.size()));
}

Shape removed(Dims dims, int axis) {
  return concatenated(dims.slice(0, axis), dims.slice(axis + 1, dims.size()));
}

std::vector<int64_t> all_offsets(const Buffer& buffer) {
  std::vector<int64_t> offsets(buffer.highest + 1);
  std::iota(offsets.begin(), offsets.end(), 0);
  return offsets;
}

// A fault in the lowering then leaves the unit to replay.
std::vector<int64_t> checked_offsets(const Ref& ref) {
  std::vector<int64_t> offsets = ref.offsets();
  const auto is_outside = [&](int64_t x) {
    return x < ref.buffer->lowest || x > ref.buffer->highest;
  };
  if (std::ranges::any_of(offsets, is_outside)) throw std::logic_error("a view leaves its storage");
  return offsets;
}

}  // namespace

std::vector<int64_t> Ref::offsets() const {
  std::vector<int64_t> all = {offset};
  for (int axis = 0; axis < shape.size(); ++axis) {
    std::vector<int64_t> longer;
    for (const int64_t start : all) {
      for (int64_t i = 0; i < shape[axis]; ++i) longer.push_back(start + i * strides[axis]);
    }
    all = std::move(longer);
  }
  return all;
}

Ref Ref::broadcast_to(Dims wider) const {
  Ref result{buffer, offset, wider, {}, bytes};
  for (int axis = shape.size() - wider.size(); axis < shape.size(); ++axis) {
    result.strides.push_back(axis >= 0 && shape[axis] != 1 ? strides[axis] : 0);
  }
  return result;
}

Ref Ref::sliced(int axis, int64_t first, int64_t count) const {
  Ref result = *this;
  result.offset += first * strides[axis];
  result.shape[axis] = count;
  return result;
}

Ref Ref::permuted(Dims order) const {
  Ref result = *this;
  for (int axis = 0; axis < order.size(); ++axis) {
    result.shape[axis] = shape[order[axis]];
    result.strides[axis] = strides[order[axis]];
  }
  return result;
}

Ref Ref::without_axis(int axis) const {
  return {buffer, offset, removed(shape, axis), removed(strides, axis), bytes};
}

Ref Ref::with_axis(int axis, int64_t extent) const {
  return {buffer, offset, inserted(shape, axis, extent), inserted(strides, axis, 0), bytes};
}

void merge_axes(Refs& refs) {
  for (int axis = refs[0].shape.size() - 1; axis > 0; --axis) {
    const int64_t extent = refs[0].shape[axis];
    const auto follows = [&](const Ref& x) {
      return extent == 1 || x.shape[axis - 1] == 1 ||
             x.strides[axis - 1] == extent * x.strides[axis];
    };
    if (!std::ranges::all_of(refs, follows)) continue;
    for (Ref& x : refs) {
      x.shape[axis - 1] *= extent;
      if (extent != 1) x.strides[axis - 1] = x.strides[axis];
      x = x.without_axis(axis);
    }
  }
}

Elements Buffers::read(const Ref& ref) {
  Buffer& buffer = *ref.buffer;
  const std::vector<int64_t> offsets = checked_offsets(ref);
  if (offsets.empty()) return {};
  if (!buffer.lanes.empty() && !ref.bytes) return picked(buffer.lanes, offsets);
  flush(buffer);
  const auto [lowest, highest] = std::ranges::minmax(offsets);
  Place place{buffer.address(), buffer.dtype, lowest, highest, buffer.stamp, buffer.is_lasting};
  if (ref.bytes) {
    place.address = out_.advance(place.address, ref.bytes);
  } else if (buffer.suits_registers) {
    place.lowest = buffer.lowest;
    place.highest = buffer.highest;
  }
  if (ref.bytes || !buffer.suits_registers || buffer.highest >= most_hoisted_elements) {
    place.stamp.depth = INT32_MAX;
  }
  return packer_.in_memory(place, offsets);
}

void Buffers::write(const Ref& ref, const Elements& elements) {
  Buffer& buffer = *ref.buffer;
  const std::vector<int64_t> offsets = checked_offsets(ref);
  if (offsets.empty()) return;
  const bool stays = buffer.suits_registers && !ref.bytes &&
                     (!buffer.lanes.empty() || std::ssize(offsets) == buffer.highest + 1);
  if (!stays) {
    flush(buffer);
    packer_.store(elements,
                  ref.bytes ? out_.advance(buffer.address(), ref.bytes) : buffer.address(),
                  offsets);
    return forget(buffer);
  }
  const Elements values = packer_.loaded(elements);
  buffer.lanes.resize(buffer.highest + 1);
  for (size_t i = 0; i < offsets.size(); ++i) buffer.lanes[offsets[i]] = values[i];
  buffer.is_in_memory = buffer.writes_through;
  if (buffer.writes_through) packer_.store(values, buffer.address(), offsets);
  buffer.stamp = out_.stamp();
}

void Buffers::flush(Buffer& buffer) {
  if (std::exchange(buffer.is_in_memory, true)) return;
  packer_.store(buffer.lanes, buffer.address(), all_offsets(buffer));
  buffer.stamp = out_.stamp();
}

void Buffers::forget(Buffer& buffer) {
  buffer.lanes.clear();
  buffer.is_in_memory = true;
  buffer.stamp = out_.stamp();
}

Ref Buffers::advanced(Ref ref, Reg steps, int64_t stride) {
  if (stride == 0 || (out_.bits_of(steps) == 0 && !cuts_tiles)) return ref;
  const Reg bytes =
      out_.compute(Opcode::multiply, steps, out_.integer(stride * itemsize_of(ref.buffer->dtype)));
  ref.bytes = ref.bytes ? out_.compute(Opcode::add, ref.bytes, bytes) : bytes;
  return ref;
}

Reg Buffers::for_each_tile(const Refs& refs, int written, int axes, int64_t most,
                           const TileCode& code) {
  if (!cuts_tiles) return code(refs);
  return tiles_from(refs, written, 0, axes, std::max<int64_t>(most, 1), code);
}

Reg Buffers::tiles_from(const Refs& refs, int written, int axis, int axes, int64_t most,
                        const TileCode& code) {
  const Dims shape = refs[0].shape;
  if (element_count(shape.slice(axis, axes)) <= most) return code(refs);
  const int64_t step = std::max<int64_t>(most / element_count(shape.slice(axis + 1, axes)), 1);
  const int64_t steps = shape[axis] / step;
  const auto part = [&](int64_t first, int64_t count, Reg index) {
    Refs tiles;
    for (const Ref& ref : refs) {
      const Ref tile = ref.sliced(axis, first, count);
      tiles.push_back(index ? advanced(tile, index, step * ref.strides[axis]) : tile);
    }
    return tiles_from(tiles, written, axis + 1, axes, most, code);
  };
  if (shape[axis] == 1) return part(0, 1, {});

  const auto forget_written = [&] {
    for (int i = 0; i < written; ++i) forget(*refs[i].buffer);
  };
  for (const Ref& ref : refs) flush(*ref.buffer);
  // A write in the loop must reach memory, whatever its offsets.
  std::vector<bool> suited;
  for (int i = 0; i < written; ++i)
    suited.push_back(std::exchange(refs[i].buffer->suits_registers, false));
  bool has_condition = false;
  const Regs last = out_.repeat(
      {out_.integer(0), out_.truth(false)},
      [&](const Regs& now) {
        return out_.bits_of(now[0]) ? out_.truth(true)
                                    : out_.compute(Opcode::not_equal, now[0], out_.integer(steps));
      },
      [&](const Regs& now) {
        forget_written();
        const Reg condition = part(0, step, now[0]);
        has_condition = bool(condition);
        return Regs{out_.compute(Opcode::add, now[0], 1), out_.either(now[1], condition)};
      });
  forget_written();
  Reg condition = has_condition ? last[1] : Reg();
  if (const int64_t rest = shape[axis] % step; rest > 0) {
    condition = out_.either(condition, part(steps * step, rest, {}));
  }
  for (int i = written; i-- > 0;) refs[i].buffer->suits_registers = suited[i];
  return condition;
}

}  // namespace jiffy::cpu::native
